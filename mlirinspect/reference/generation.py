"""Generates inputs that the reference accepts, to find those on which compiled code is wrong.

Nothing says what a model's inputs mean, so each is first drawn from all that its type holds. If
the reference refuses that, each integer input is filled with one value after another, and a
bisection finds the ends of what is accepted. An index into 5 rows is refused at 5 and at -6, and
so is drawn from -5 to 4; a divisor is drawn from anything but 0. Where a draw is still refused, as
a random matrix is by `cholesky`, the inputs that cause it stay as they are in the example.
"""

import contextlib
import copy
import math
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mlirinspect.errors import InputError, did_you_mean
from mlirinspect.ir.arrays import Array, is_inexact
from mlirinspect.pytorch.model import CannotEvaluate
from mlirinspect.records.values import Range, Tried
from mlirinspect.reference import draws
from mlirinspect.reference.base import Outputs, Reference, Shapes
from mlirinspect.reference.draws import Dice, Domain, DrawKind
from mlirinspect.reference.inputs import Arrays

_ENOUGH_ELEMENTS = 32
"""A model with fewer elements than this in its inputs gets several draws of each kind."""
_MOST_DRAWS = 4


@dataclass(frozen=True)
class InputSet:
    name: str
    inputs: Arrays
    expected: Outputs
    is_generated: bool = True
    ranges: dict[str, Range] = field(default_factory=dict)
    """The finite values of the inputs that were drawn lie within these."""

    def tried(self, *, matches: bool, unstable: int) -> Tried:
        shapes = {name: each.shape for name, each in self.inputs.items()}
        return Tried(self.name, self.is_generated, matches, self.ranges, shapes, unstable)


def generated_inputs(reference: Reference, ranges: Mapping[str, Range]) -> Iterator[InputSet]:
    generator = InputGenerator(reference, ranges)
    yield from generator.of_every_kind()
    for shapes in reference.other_shapes:
        yield from generator.resized(shapes).at_random("other sizes")


def check_ranges(ranges: Mapping[str, Range], reference: Reference) -> None:
    names = [name for name in reference.example if name not in reference.scalars]
    for name, (low, high) in ranges.items():
        if name not in names:
            hint = did_you_mean(name, names) or f"The model's tensors are: {', '.join(names)}."
            raise InputError(f"--range has '{name}', which is no input tensor of the model", hint)
        dtype = reference.example[name].dtype
        with np.errstate(all="ignore"):
            ends = np.array([low, high], float).astype(dtype)
        if not (np.isfinite(ends).all() if is_inexact(dtype) else ends.tolist() == [low, high]):
            message = f"--range {name}={low}:{high} does not suit the input, which is {dtype}"
            raise InputError(message, "Give two values that its type can hold.")


class InputGenerator:
    def __init__(self, reference: Reference, ranges: Mapping[str, Range]) -> None:
        """`ranges` are the user's, and go before those that the source knows."""
        known = {**dict.fromkeys(reference.scalars), **reference.ranges, **ranges}
        self._reference, self._example = reference, reference.example
        self.domains = {
            name: Domain.of(array.dtype, known.get(name))
            for name, array in reference.example.items()
            if array.size and known.get(name, True)
        }
        self._has_probed = False
        self._kept: Mapping[str, Any] = {}

    def resized(self, shapes: Shapes, kept: Mapping[str, Any] | None = None) -> "InputGenerator":
        """Go on at other shapes. `kept` indexes the elements that stay as in the example."""
        other = copy.copy(self)
        other._example, other._kept = resized(self._example, shapes), kept or {}
        # What was refused stays so, and a smaller tensor may take fewer indices.
        other.domains, other._has_probed = dict(self.domains), False
        return other

    def of_every_kind(self, title: str = "") -> Iterator[InputSet]:
        # Other shapes add to the example's draws, so a small one needs no more of them.
        examples = self._example, self._reference.example
        count = max(sum(each[name].size for name in self.domains) for each in examples)
        for turn in range(min(math.ceil(_ENOUGH_ELEMENTS / count), _MOST_DRAWS) if count else 1):
            for number, kind in enumerate(self.kinds if count else [draws.RANDOM]):
                yield from self._draw(title or kind.name, kind, (turn, number))

    def at_random(self, title: str) -> Iterator[InputSet]:
        return self._draw(title, draws.RANDOM, (_MOST_DRAWS, 0))

    @property
    def kinds(self) -> Sequence[DrawKind]:
        floats = [name for name in self.domains if is_inexact(self._example[name].dtype)]
        return (
            *draws.FOR_ANY_INPUTS,
            *draws.FOR_FLOATS * bool(floats),
            *draws.FOR_UNBOUNDED_FLOATS * any(self.domains[name].high == np.inf for name in floats),
            *draws.FOR_NON_FINITE
            * any(not np.isfinite(self._example[name]).all() for name in floats),
        )

    def _draw(self, title: str, kind: DrawKind, seed: Sequence[int]) -> Iterator[InputSet]:
        """Yield one set, or none if the reference accepts nothing new."""
        expected = self._outputs(drawn := self._drawn(kind, seed))
        if not (expected or self._has_probed):
            self._narrow_domains()
            expected = self._outputs(drawn := self._drawn(kind, seed))
        if not expected:
            drawn, expected = self._accepted_part(drawn)
        if expected and (drawn or self._example is not self._reference.example):
            ranges = {name: _range_of(each) for name, each in drawn.items()}
            yield InputSet(title, self._example | drawn, expected, ranges=ranges)

    def _drawn(self, kind: DrawKind, seed: Sequence[int]) -> Arrays:
        drawn = {
            name: Dice(self._example[name], domain, (*seed, number)).draw(kind)
            for number, (name, domain) in enumerate(self.domains.items())
        }
        for name in drawn.keys() & self._kept.keys():
            drawn[name][self._kept[name]] = self._example[name][self._kept[name]]
        return drawn

    def _outputs(self, changed: Arrays) -> Outputs | None:
        with contextlib.suppress(CannotEvaluate):
            return self._reference.on(self._example | changed)
        return None

    def _accepted_part(self, drawn: Arrays) -> tuple[Arrays, Outputs | None]:
        kept, expected = dict[str, Array](), None
        for name, array in drawn.items():
            if outputs := self._outputs(kept | {name: array}):
                kept[name], expected = array, outputs
        return kept, expected

    def _narrow_domains(self) -> None:
        self._has_probed = True
        for name, domain in self.domains.items():
            if self._example[name].dtype.kind in "iu":
                self.domains[name] = self._accepted_domain(name, domain)

    def _accepted_domain(self, name: str, domain: Domain) -> Domain:
        example, low, high = self._example[name], int(domain.low), int(domain.high)

        def accepts(value: int) -> bool:
            return bool(self._outputs({name: np.full_like(example, value)}))

        starts = dict.fromkeys(
            min(max(n, low), high) for n in (0, 1, int(example.min()), int(example.max()))
        )
        if (start := next(filter(accepts, starts), None)) is None:
            return domain
        # The search starts from 0 if it can, so that any other start shows a hole there.
        has_zero = start == 0
        ends = (_furthest(start, end, lambda n: accepts(n or start)) for end in (low, high))
        return Domain(next(ends), next(ends), has_zero)


def _furthest(start: int, end: int, accepts: Callable[[int], bool]) -> int:
    """Find the last accepted value on the way from `start`, which is accepted, to `end`."""
    way = range(start, end + 1) if start < end else range(start, end - 1, -1)
    if start == end or accepts(end):
        return end
    # Many inputs cannot be negative, which one trial shows.
    if not accepts(way[1]):
        return start
    return way[bisect_left(way, True, 2, len(way) - 1, key=lambda n: not accepts(n)) - 1]


def resized(example: Arrays, shapes: Shapes) -> Arrays:
    """Give the example these shapes, by cutting each dimension short or by repeating it."""
    return {
        name: array[
            np.ix_(
                *(np.arange(new) % old for new, old in zip(shapes[name], array.shape, strict=True))
            )
        ]
        if array.size and array.ndim and name in shapes
        else array
        for name, array in example.items()
    }


def _range_of(array: Array) -> Range:
    if not is_inexact(array.dtype):
        return int(array.min()), int(array.max())
    values = array.real.astype(float)
    finite = values[np.isfinite(values)]
    low, high = (
        float(f"{end:.3g}") for end in ((finite.min(), finite.max()) if finite.size else (0, 0))
    )
    return low, high
