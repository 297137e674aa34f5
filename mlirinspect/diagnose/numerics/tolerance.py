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
_MOST_ATOL_GROWTH = 100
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
        """`precision` is the default of the coarsest arithmetic that led to the value."""
        if not is_inexact(expected.dtype):
            return cls(0.0, 0.0)
        base = max(default_for(expected.dtype), precision)
        # A sum of large terms that comes out near zero still has their rounding.
        sizes = _finite_sizes(expected)
        typical = float(np.median(sizes)) if sizes.size else 1.0
        return cls(base, float(f"{base * min(max(typical, 1), _MOST_ATOL_GROWTH):.2g}"))

    @classmethod
    def to_scale(cls, expected: Array) -> "Tolerance":
        """As the default, but tiny values get no free pass."""
        default = cls.default(expected)
        largest = float(_finite_sizes(expected).max(initial=0))
        return cls(default.rtol, default.atol * min(largest, 1))

    def error(self, expected: Array, actual: Array) -> float:
        """Of the worst element, in multiples of the tolerance."""
        if (expected.shape, expected.dtype) != (actual.shape, actual.dtype):
            return WORST_ERROR
        if np.array_equal(expected, actual):
            return 0.0
        return float(self._errors(expected, _distances(expected, actual)).max())

    def compare(self, name: str, expected: Array, actual: Array) -> Comparison:
        types = describe(expected), describe(actual)
        if types[0] != types[1]:
            problem = "dtype" if expected.shape == actual.shape else "shape"
            return Comparison(name, *types, problem, expected.size, expected.size)
        distances = _distances(expected, actual)
        errors = self._errors(expected, distances)
        wrong, sizes = errors > 1, np.abs(_widened(expected))
        finite = np.isfinite(distances)
        relative = finite & (sizes > 0)
        samples = [
            Sample(index, str(expected[index]), str(actual[index]), not wrong.flat[position])
            for position in _worst(errors, distances)
            for index in [tuple(map(int, np.unravel_index(position, expected.shape)))]
        ]
        return Comparison(
            name,
            *types,
            _problem(_widened(expected)[wrong], _widened(actual)[wrong]),
            expected.size,
            int(wrong.sum()),
            float(distances[finite].max(initial=0)),
            min(float((distances[relative] / sizes[relative]).max(initial=0)), 1e300),
            self.rtol,
            self.atol,
            tuple(samples),
        )

    def _errors(self, expected: Array, distances: Array) -> Array:
        with np.errstate(all="ignore"):
            errors = distances / (self.atol + self.rtol * np.abs(_widened(expected)))
        errors = np.minimum(np.nan_to_num(errors, nan=WORST_ERROR), WORST_ERROR)
        return np.where(distances == 0, 0.0, errors)


def _widened(array: Array) -> Array:
    return array.astype(complex if array.dtype.kind == "c" else float).reshape(-1)


def _finite_sizes(array: Array) -> Array:
    sizes: Array = np.abs(_widened(array))
    return sizes[np.isfinite(sizes)]


def _distances(expected: Array, actual: Array) -> Array:
    """Flat. NaN equals NaN, and a NaN or infinity on one side only is infinitely far."""
    left, right = _widened(expected), _widened(actual)
    with np.errstate(all="ignore"):
        distances = np.nan_to_num(np.abs(left - right), nan=np.inf, posinf=np.inf)
        same = (expected == actual).reshape(-1) | (np.isnan(left) & np.isnan(right))
    # Large integers that differ may be equal as floats.
    return np.where(same, 0.0, distances if is_inexact(expected.dtype) else distances.clip(1))


def _worst(errors: Array, distances: Array) -> Any:
    if errors.size > _SAMPLES:
        [candidates] = np.nonzero(errors >= np.partition(errors, -_SAMPLES)[-_SAMPLES])
    else:
        candidates = np.arange(errors.size)
    return candidates[np.lexsort((-distances[candidates], -errors[candidates]))[:_SAMPLES]]


def _problem(expected: Array, actual: Array) -> str | None:
    """Given the elements that are wrong."""
    if not expected.size:
        return None
    if np.isnan(expected).any() or np.isnan(actual).any():
        return "nan"
    return "infinity" if np.isinf(expected).any() or np.isinf(actual).any() else "values"
