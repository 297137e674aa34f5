"""Makes ONNX nodes round differently, as `pytorch.modes.rounding` does for PyTorch's ops."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from mlirinspect.ir.arrays import Array
from mlirinspect.ir.model import Op
from mlirinspect.records.values import Rounding
from mlirinspect.reference.evaluators.onnx_ops import node_type

# fmt: off
_ACCURATE_AT_UNIT_SCALE = {
    "Celu", "Elu", "Erf", "GRU", "Gelu", "HardSigmoid", "HardSwish", "LSTM", "LogSoftmax", "Mish",
    "RNN", "Selu", "Sigmoid", "Softplus", "Tanh",
}
"""ONNX Runtime approximates these, so that even a tiny result is off as one near 1 would be."""
# fmt: on
_STEPS_AT_UNIT_SCALE = 8


class OnnxJitter:
    def __init__(self, rounding: Rounding) -> None:
        self._rounding, self._chance = rounding, np.random.default_rng(rounding.seed)

    def apply(
        self,
        evaluate: Callable[[Op, Mapping[int, Any]], dict[int, Any]],
        op: Op,
        values: Mapping[int, Any],
    ) -> dict[int, Any]:
        """Evaluate one node with operands that are a little off. Values are keyed by their ids."""
        operands = {each.id: self._nudged(values[each.id]) for each in op.operands}
        if (node := node_type(op)) == "QuantizeLinear" and self._rounding.break_ties:
            x, scale = (each.id for each in op.operands[:2])
            operands[x] = self._rounding.break_ties(
                operands[x],
                float(np.abs(operands[scale]).min()),
                lambda moved: evaluate(op, operands | {x: moved})[op.results[0].id],
            )
        results = evaluate(op, operands)
        if self._rounding.is_thorough and node in _ACCURATE_AT_UNIT_SCALE:
            return {key: self._approximated(each) for key, each in results.items()}
        if self._rounding.is_thorough and node in ("Cast", "CastLike"):
            cast = operands[op.operands[0].id]
            return {key: self._left_open(cast, each) for key, each in results.items()}
        return results

    def _nudged(self, value: Any) -> Any:
        """Move floats by some steps in their last place, but for those with few digits."""
        if not _is_float(value):
            return value
        is_half = value.itemsize == 2
        with np.errstate(all="ignore"):
            nudged = (value * (1 + self._errors(value, self._rounding.most_steps(is_half)))).astype(
                value.dtype
            )
            has_few_digits = np.frexp(value)[0] * (8 if is_half else 256) % 1 == 0
        return np.where(has_few_digits | np.isinf(nudged), value, nudged)

    def _approximated(self, value: Any) -> Any:
        if not _is_float(value):
            return value
        steps = 1 if value.itemsize == 2 else _STEPS_AT_UNIT_SCALE
        return np.asarray(value + self._errors(value, steps), value.dtype)

    def _left_open(self, cast: Any, result: Any) -> Any:
        """A float that an integer type cannot hold becomes what the machine likes."""
        if not (_is_float(cast) and result.dtype.kind in "iu"):
            return result
        info, wide = np.iinfo(result.dtype), cast.astype(float)
        return np.where((wide > info.min - 1.0) & (wide < info.max + 1.0), result, ~result)

    def _errors(self, value: Array, most: int) -> Array:
        errors: Array = (
            self._chance.integers(-most, most + 1, value.shape) * np.finfo(value.dtype).eps
        )
        return errors


def _is_float(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind == "f"
