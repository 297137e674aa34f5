"""How far an array is from the one expected, and whether that is too far."""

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
"""What a pipeline for a target without 64 bits may return. It is compared by value."""
# Below its smallest normal number a type loses digits. bfloat16 has that of float32.
_LEAST_SCALE = {_DEFAULTS["float16"]: 2.0**-14, _DEFAULTS["float64"]: 2.0**-1022}
_MOST_GROWTH = 100
_SAMPLES = 8


def default_for(dtype: DType | None) -> float:
    return _DEFAULTS.get(dtype.name, 0.0) if dtype is not None else 0.0


@dataclass(frozen=True)
class Tolerance:
    """An element matches if it is within `atol + rtol * abs(expected)`."""

    rtol: float
    atol: float

    @classmethod
    def default(cls, expected: Array, precision: float = 0.0) -> "Tolerance":
        """At the value's own scale. `precision` is the default of coarser arithmetic before it."""
        if not is_inexact(expected.dtype):
            return cls(0.0, 0.0)
        rtol = max(default_for(expected.dtype), precision)
        least = _LEAST_SCALE.get(rtol, 2.0**-126)
        scale = max(_typical(expected), least)
        return cls(rtol, float(f"{rtol * scale:.2g}"))

    @property
    def at_unit_scale(self) -> "Tolerance":
        """For values inside a model, where a small error is harmless unless an op magnifies it."""
        return Tolerance(self.rtol, max(self.atol, self.rtol))

    def error(self, expected: Array, actual: Array) -> float:
        """Of the worst element, in multiples of the tolerance."""
        if not are_comparable(expected, actual):
            return WORST_ERROR
        if np.array_equal(expected, actual):
            return 0.0
        return float(self.errors(expected, distances(expected, actual)).max())

    def compare(self, name: str, expected: Array, actual: Array) -> Comparison:
        types = describe(expected), describe(actual)
        if not are_comparable(expected, actual):
            problem = "dtype" if expected.shape == actual.shape else "shape"
            return Comparison(name, *types, problem, expected.size, expected.size)
        apart = distances(expected, actual)
        errors = self.errors(expected, apart)
        wrong, sizes = errors > 1, np.abs(_widened(expected))
        finite = np.isfinite(apart)
        relative = finite & (sizes > 0)
        samples = [
            Sample(index, str(expected[index]), str(actual[index]), not wrong.flat[position])
            for position in _worst(errors, apart)
            for index in [tuple(map(int, np.unravel_index(position, expected.shape)))]
        ]
        return Comparison(
            name,
            *types,
            _problem(_widened(expected)[wrong], _widened(actual)[wrong]),
            expected.size,
            int(wrong.sum()),
            float(apart[finite].max(initial=0)),
            min(float((apart[relative] / sizes[relative]).max(initial=0)), 1e300),
            self.rtol,
            self.atol,
            tuple(samples),
        )

    def errors(self, expected: Array, apart: Array) -> Array:
        """The `distances` of the elements, in multiples of the tolerance."""
        with np.errstate(all="ignore"):
            errors = apart / (self.atol + self.rtol * np.abs(_widened(expected)))
        errors = np.minimum(np.nan_to_num(errors, nan=WORST_ERROR), WORST_ERROR)
        return np.where(apart == 0, 0.0, errors)


def error_of(expected: Array, actual: Array) -> float:
    """In multiples of the default tolerance."""
    return Tolerance.default(expected, default_for(actual.dtype)).error(expected, actual)


def are_comparable(expected: Array, actual: Array) -> bool:
    dtypes = expected.dtype.name, NARROWED.get(expected.dtype.name)
    return expected.shape == actual.shape and actual.dtype.name in dtypes


def largest(array: Array) -> float:
    """Of the finite magnitudes."""
    return float(_finite_sizes(array).max(initial=0))


def distances(expected: Array, actual: Array) -> Array:
    """Flat. NaN equals NaN, and a NaN or infinity on one side only is infinitely far."""
    left, right = _widened(expected), _widened(actual)
    with np.errstate(all="ignore"):
        apart = np.nan_to_num(np.abs(left - right), nan=np.inf, posinf=np.inf)
        same = (expected == actual).reshape(-1) | (np.isnan(left) & np.isnan(right))
    # Large integers that differ may be equal as floats.
    return np.where(same, 0.0, apart if is_inexact(expected.dtype) else apart.clip(1))


def _typical(array: Array) -> float:
    """The median of the distinct magnitudes, so that padding counts only once.

    Where a mask was added, most of them are huge. So it is large only if nearly all of them are.
    """
    sizes = np.unique(_finite_sizes(array))
    sizes = sizes[sizes > 0]
    if not sizes.size:
        return 0.0
    median, first_percentile = sizes[(sizes.size - 1) // 2], sizes[sizes.size // 100]
    return float(min(median, _MOST_GROWTH * max(first_percentile, 1)))


def _widened(array: Array) -> Array:
    return array.astype(complex if array.dtype.kind == "c" else float).reshape(-1)


def _finite_sizes(array: Array) -> Array:
    sizes: Array = np.abs(_widened(array))
    return sizes[np.isfinite(sizes)]


def _worst(errors: Array, apart: Array) -> Any:
    if errors.size > _SAMPLES:
        [candidates] = np.nonzero(errors >= np.partition(errors, -_SAMPLES)[-_SAMPLES])
    else:
        candidates = np.arange(errors.size)
    return candidates[np.lexsort((-apart[candidates], -errors[candidates]))[:_SAMPLES]]


def _problem(expected: Array, actual: Array) -> str | None:
    """Given the elements that are wrong."""
    if not expected.size:
        return None
    if np.isnan(expected).any() or np.isnan(actual).any():
        return "nan"
    return "infinity" if np.isinf(expected).any() or np.isinf(actual).any() else "values"
