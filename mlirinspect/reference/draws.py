"""Seeded values of several kinds, for one input of a model."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mlirinspect.ir.arrays import Array, DType, is_inexact
from mlirinspect.records.values import Range

LARGEST_INTEGER = 2**24
"""Up to here, every integer is a float32 too, which is how many compilers divide them."""
_TIES = (0.0, 1.0, -1.0, 0.0, 0.5, -2.5, -0.0, 1.0, 1.5, -0.5, 3.0, 2.0)


@dataclass(frozen=True)
class Domain:
    """The values that one input may take."""

    low: float
    high: float
    has_zero: bool = True

    @classmethod
    def of(cls, dtype: DType, given: Range | None = None) -> "Domain":
        if given:
            return cls(*given)
        if dtype.kind in "iu":
            info = np.iinfo(dtype)
            return cls(max(info.min, -LARGEST_INTEGER), min(info.max, LARGEST_INTEGER))
        return cls(-np.inf, np.inf) if is_inexact(dtype) else cls(0, 1)


class Dice:
    """Each method draws one array of the example's size, flat."""

    def __init__(self, example: Array, domain: Domain, seed: Sequence[int]) -> None:
        self._example, self._domain, self._count = example, domain, example.size
        self._chance = np.random.default_rng(seed)
        self.decades = 2 if example.dtype.name == "float16" else 6
        """The square of a magnitude within this many powers of ten still fits the type."""

    def draw(self, kind: "DrawKind") -> Array:
        example, domain = self._example, self._domain
        if is_inexact(example.dtype):
            # A pipeline may narrow the input, which must not change it.
            values = self._within(kind.floats(self)).astype(np.float32)
            if example.dtype.kind == "c":
                values = values + 1j * kind.floats(self).astype(np.float32)
        else:
            values = self._within(kind.integers(self)).astype(np.int64)
            if not domain.has_zero:
                values[values == 0] = 1 if domain.high > 0 else -1
        # The model may count on the example's strides.
        drawn = np.empty_like(example)
        drawn[...] = values.reshape(example.shape)
        return drawn

    def normal(self, scale: float = 1) -> Array:
        return self._chance.normal(0, scale, self._count)

    def fractions(self) -> Array:
        return 1 - self._chance.random(self._count)

    def anywhere(self) -> Array:
        low, high = self._domain.low, self._domain.high
        if is_inexact(self._example.dtype):
            return self._chance.uniform(low, high, self._count)
        return self._chance.integers(int(low), int(high), self._count, endpoint=True)

    def among(self, *values: float) -> Array:
        """Each of the values is there if there is room, and the ends of the domain are too."""
        low, high = self._domain.low, self._domain.high
        kept = [n for n in (low, high, *values) if low <= n <= high and math.isfinite(n)]
        return self._chance.permutation(np.resize(self._chance.permutation(kept), self._count))

    def magnitudes(self, least: float, most: float) -> Array:
        """Each power of ten between these is as likely as any other, with either sign."""
        sizes = 10 ** self._chance.uniform(least, most, self._count)
        return sizes * (self._chance.choice([-1, 1], self._count) if self._domain.low < 0 else 1)

    def integer_magnitudes(self) -> Array:
        furthest = max(-self._domain.low, self._domain.high, 1)
        return np.trunc(self.magnitudes(-0.3, np.log10(furthest)))

    def with_non_finite(self) -> Array:
        """Whatever infinities and NaN the example has, they turn up in other places."""
        values, example = self.normal(), self._example.real.astype(float)
        special = np.unique(example[~np.isfinite(example)])
        places = self._chance.permutation(self._count)[: special.size * (1 + self._count // 64)]
        values[places] = np.resize(special, places.size)
        return values

    def _within(self, values: Array) -> Array:
        outside = np.isfinite(values) & ((values < self._domain.low) | (values > self._domain.high))
        return np.where(outside, self.anywhere(), values) if outside.any() else values


class DrawKind(NamedTuple):
    name: str
    floats: Callable[[Dice], Array]
    integers: Callable[[Dice], Array]


RANDOM = DrawKind("random values", Dice.normal, Dice.anywhere)
FOR_ANY_INPUTS = (
    RANDOM,
    DrawKind(
        "ties and zeros", lambda dice: dice.among(*_TIES), lambda dice: dice.among(-1, 0, 0, 1, 2)
    ),
    DrawKind(
        "mixed magnitudes",
        lambda dice: dice.magnitudes(-dice.decades, dice.decades),
        Dice.integer_magnitudes,
    ),
)
FOR_FLOATS = (
    DrawKind("small values", lambda dice: dice.normal(0.2**dice.decades), Dice.integer_magnitudes),
    # Where a root or a logarithm comes first, one negative number makes all of a result NaN.
    DrawKind("positive fractions", Dice.fractions, lambda dice: np.abs(dice.integer_magnitudes())),
)
FOR_UNBOUNDED_FLOATS = (
    DrawKind("large values", lambda dice: dice.normal(5 * dice.decades), Dice.anywhere),
)
FOR_NON_FINITE = (DrawKind("non-finite values", Dice.with_non_finite, Dice.anywhere),)
