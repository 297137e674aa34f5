"""How far an array is from the one expected, and whether that is too far for its size."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mlirinspect.ir.arrays import Array, DType, describe, is_inexact
from mlirinspect.records.values import WORST_ERROR, Comparison, Sample

# Both rtol and atol. Other dtypes must be equal.
_DEFAULTS = {
    "bfloat16": 4e-2,
    "float16": 5e-3,
    "float32": 1e-5,
    "complex64": 1e-5,
    "float64": 1e-10,
    "complex128": 1e-10,
}
NARROWED = {"int64": "int32", "uint64": "uint32", "float64": "float32"}
"""A pipeline for a target without 64 bits returns these types, which are compared by value."""
# Below its smallest normal number a type loses digits. bfloat16 has that of float32.
_LEAST_SCALE = {_DEFAULTS["float16"]: 2.0**-14, _DEFAULTS["float64"]: 2.0**-1022}
_MOST_GROWTH = 100
_SAMPLES = 8
_ENOUGH_FOR_A_MEDIAN = 2**16


def default_for(dtype: DType | None) -> float:
    return _DEFAULTS.get(dtype.name, 0.0) if dtype is not None else 0.0


@dataclass(frozen=True)
class Tolerance:
    """An element matches if it is within `atol + rtol * abs(expected)`."""

    rtol: float
    atol: float

    @classmethod
    def default(cls, expected: Array, precision: float = 0.0) -> "Tolerance":
        """Take the value's own scale. `precision` is that of coarser arithmetic before it."""
        if not is_inexact(expected.dtype):
            return cls(0.0, 0.0)
        rtol = max(default_for(expected.dtype), precision)
        scale = max(_typical(expected), least_scale(rtol))
        return cls(rtol, float(f"{rtol * scale:.2g}"))

    @property
    def at_unit_scale(self) -> "Tolerance":
        """Inside a model, a small error is harmless unless an op magnifies it."""
        return Tolerance(self.rtol, max(self.atol, self.rtol))

    def error(self, expected: Array, actual: Array) -> float:
        """Measure the worst element, in multiples of the tolerance."""
        if not are_comparable(expected, actual):
            return WORST_ERROR
        if np.array_equal(expected, actual):
            return 0.0
        return float(
            in_multiples(distances(expected, actual), self.limits(magnitudes(expected))).max()
        )

    def limits(self, sizes: Array) -> Array:
        with np.errstate(all="ignore"):
            # An expected infinity or NaN must be met exactly.
            return np.where(sizes < np.inf, self.atol + self.rtol * sizes, 0)

    def compare(
        self, name: str, expected: Array, actual: Array, limits: Array | None = None
    ) -> Comparison:
        """Flat `limits` hold each element to a tolerance of its own, in place of this one."""
        types = describe(expected), describe(actual)
        if not are_comparable(expected, actual):
            problem = "dtype" if expected.shape == actual.shape else "shape"
            return Comparison(name, *types, problem, expected.size, expected.size)
        apart, sizes = distances(expected, actual), magnitudes(expected)
        errors = in_multiples(apart, self.limits(sizes) if limits is None else limits)
        [wrong], worst, atol = np.nonzero(errors > 1), _worst(errors, apart), self.atol
        if wrong.size and limits is not None and np.isfinite(sizes[worst[0]]):
            atol = float(f"{max(limits[worst[0]] - self.rtol * sizes[worst[0]], 0):.2g}")
        with np.errstate(all="ignore"):
            relative = apart / sizes
        samples = [
            Sample(index, str(expected[index]), str(actual[index]), bool(errors[position] <= 1))
            for position in worst
            for index in [tuple(map(int, np.unravel_index(position, expected.shape)))]
        ]
        return Comparison(
            name,
            *types,
            _problem(np.concatenate([sizes[wrong], magnitudes(actual.flat[wrong])])),
            expected.size,
            wrong.size,
            largest(apart),
            largest(relative),
            self.rtol,
            atol,
            tuple(samples),
        )


def least_scale(rtol: float) -> float:
    return _LEAST_SCALE.get(rtol, 2.0**-126)


def in_multiples(apart: Array, limits: Array) -> Array:
    """An infinite limit excuses anything, and an infinite distance is beyond any other."""
    with np.errstate(all="ignore"):
        errors: Array = np.fmin(apart / limits, WORST_ERROR)
    errors[(apart == 0) | (limits == np.inf)] = 0
    return errors


def error_of(expected: Array, actual: Array) -> float:
    """Measure the worst element, in multiples of the default tolerance."""
    return Tolerance.default(expected, default_for(actual.dtype)).error(expected, actual)


def are_comparable(expected: Array, actual: Array) -> bool:
    dtypes = expected.dtype.name, NARROWED.get(expected.dtype.name)
    return expected.shape == actual.shape and actual.dtype.name in dtypes


def magnitudes(array: Array) -> Array:
    sizes: Array = np.abs(_as_floats(array))
    return sizes


def largest(sizes: Array) -> float:
    """Return the largest of the finite sizes, or 0 if there is none."""
    return float(sizes.max(initial=0, where=np.isfinite(sizes)))


def distances(expected: Array, actual: Array) -> Array:
    """Measure how far apart the elements are, as a flat array.

    NaN equals NaN, and a NaN or an infinity on only one side is infinitely far.
    """
    left, right = _as_floats(expected), _as_floats(actual)
    with np.errstate(all="ignore"):
        apart: Array = np.abs(left - right)
    if not is_inexact(expected.dtype):
        # Large integers that differ may be equal as floats.
        return np.where((expected == actual).reshape(-1), 0.0, apart.clip(1))
    [odd] = np.nonzero(np.isnan(apart))
    left, right = left[odd], right[odd]
    apart[odd] = np.where((left == right) | (np.isnan(left) & np.isnan(right)), 0, np.inf)
    return apart


def _typical(array: Array) -> float:
    """Take the median of the distinct magnitudes, so that padding counts only once.

    Where a mask was added, most of them are huge. So it is large only if nearly all of them are.
    """
    sizes = magnitudes(array)
    sizes = sizes[(sizes > 0) & (sizes < np.inf)]
    if sizes.size > _ENOUGH_FOR_A_MEDIAN:
        sizes = sizes[np.random.default_rng(0).integers(sizes.size, size=_ENOUGH_FOR_A_MEDIAN)]
    if not (sizes := np.unique(sizes)).size:
        return 0.0
    median, first_percentile = float(sizes[(sizes.size - 1) // 2]), float(sizes[sizes.size // 100])
    return min(median, _MOST_GROWTH * max(first_percentile, 1))


def _as_floats(array: Array) -> Array:
    """A model's large outputs are float32, which is quicker to compare as it is."""
    if array.dtype == np.float32 and array.size > _ENOUGH_FOR_A_MEDIAN:
        return array.reshape(-1)
    return array.astype(complex if array.dtype.kind == "c" else float, copy=False).reshape(-1)


def _worst(errors: Array, apart: Array) -> Any:
    if errors.size <= _SAMPLES:
        candidates = np.arange(errors.size)
    else:
        # The worst of a sample shows how bad the worst of all are at least.
        sample = np.sort(errors[:: errors.size // _ENOUGH_FOR_A_MEDIAN + 1])
        [candidates] = np.nonzero(errors > sample[-_SAMPLES])
        ties = np.flatnonzero(errors == sample[-_SAMPLES])[:_ENOUGH_FOR_A_MEDIAN]
        candidates = np.concatenate([candidates, ties])
    return candidates[np.lexsort((-apart[candidates], -errors[candidates]))[:_SAMPLES]]


def _problem(sizes_of_the_wrong: Array) -> str | None:
    if not sizes_of_the_wrong.size:
        return None
    if np.isnan(sizes_of_the_wrong).any():
        return "nan"
    return "infinity" if np.isinf(sizes_of_the_wrong).any() else "values"
