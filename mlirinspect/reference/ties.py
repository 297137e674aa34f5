"""Lets a reference round its ties as the compiled model did.

A quantiser turns a float into a level. Where the float lies halfway between two levels, its last
bit decides, and a right compiler may go either way. That one step changes the sums of the next
layer, whose levels then move in turn, so the outputs of a quantised network can differ by several
steps all over. A tolerance wide enough for that would also hide a wrong zero point.

So the reference is shown the compiled model's levels. At each quantiser it takes the compiled
level wherever its own operand, moved by a hundredth of a step, gives that level too. The result is
one that the reference could have given itself, whatever it was shown, and the outputs are held to
it as tightly as those of any model. If the compiler makes level 8 of 7.4999, the reference follows.
If it makes 8 of 7.4, the reference keeps its 7, and the outputs differ.
"""

from collections.abc import Callable, Sequence

import numpy as np

from mlirinspect.ir.arrays import Array

_OF_A_STEP = 0.01
_SAMPLE = 1024


class TieBreaker:
    def __init__(self, shown: Sequence[Array]) -> None:
        """`shown` has the compiled model's levels in any order, and may have other arrays too."""
        self._shown = shown
        self.followed = 0
        """This many levels were rounded the other way."""

    def __call__(self, x: Array, step: float, quantise: Callable[[Array], Array]) -> Array:
        """Return the operand, with those elements moved whose level should be the other one."""
        own = quantise(x)
        if (theirs := self._counterpart(own)) is None:
            return x
        own, is_half, chosen = own.astype(float), x.itemsize == 2, x
        with np.errstate(all="ignore"):
            room = _OF_A_STEP * step + np.abs(x) * (2.0**-7 if is_half else 1e-5)
            for sign in (-1, 1):
                moved = np.asarray(x + sign * room).astype(x.dtype)
                is_nearer = np.abs(quantise(moved) - theirs) < np.abs(own - theirs)
                chosen = np.where(is_nearer & np.isfinite(x), moved, chosen)
        self.followed += int((chosen != x)[np.isfinite(x)].sum())
        return chosen

    def _counterpart(self, own: Array) -> Array | None:
        """Find the levels of the same quantiser, which are those that differ least from its own."""

        def as_own(other: Array, stride: int = 1) -> Array:
            # A workaround may have moved unsigned levels down by 128.
            is_lower = (own.dtype.name, other.dtype.name) == ("uint8", "int8")
            return np.asarray(other.reshape(-1)[::stride].astype(float) + 128 * is_lower)

        def distance(other: Array, stride: int) -> float:
            return float(np.nansum(np.abs(as_own(other, stride) - own.reshape(-1)[::stride])))

        alike = [each for each in self._shown if each.shape == own.shape]
        for stride in (own.size // _SAMPLE + 1, 1):
            distances = [distance(each, stride) for each in alike]
            alike = [
                x for x, apart in zip(alike, distances, strict=True) if apart == min(distances)
            ]
        return as_own(alike[0]).reshape(own.shape) if alike else None
