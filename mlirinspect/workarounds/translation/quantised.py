"""Quantised tensors in a trace. PyTorch cannot trace its own, so each is a record of its parts."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

importlib.import_module("torch.ao.quantization.fx._decomposed")  # It registers these ops.
_OPS = torch.ops.quantized_decomposed
_STORED_AS = {12: torch.int8, 13: torch.uint8, 14: torch.int32}
"""The dialect names qint8, quint8 and qint32 by these numbers."""


@dataclass(frozen=True)
class Quantised:
    integers: Tensor
    scale: Any
    zero_point: Any
    axis: int | None = None
    """With an axis, the scale and the zero point are vectors along it."""

    @classmethod
    def of(
        cls, x: Tensor, scale: Any, zero_point: Any, axis: int | None, dtype: Any
    ) -> "Quantised":
        op = _OPS.quantize_per_tensor if axis is None else _OPS.quantize_per_channel
        return cls(op(x, *_parameters(scale, zero_point, axis, dtype)), scale, zero_point, axis)

    def as_floats(self) -> Tensor:
        op = _OPS.dequantize_per_tensor if self.axis is None else _OPS.dequantize_per_channel
        parameters = _parameters(self.scale, self.zero_point, self.axis, self.integers.dtype)
        return op(self.integers, *parameters)


def _parameters(scale: Any, zero_point: Any, axis: int | None, dtype: Any) -> list[Any]:
    limits = torch.iinfo(dtype)
    return [scale, zero_point, *[axis] * (axis is not None), limits.min, limits.max, dtype]


ON_QUANTISED: dict[str, Callable[..., Any]] = {
    "torch.aten._make_per_tensor_quantized_tensor": Quantised,
    "torch.aten._make_per_channel_quantized_tensor": Quantised,
    "torch.aten.quantize_per_tensor": lambda x, scale, zero_point, dtype: Quantised.of(
        x, scale, zero_point, None, _STORED_AS[dtype]
    ),
    "torch.aten.quantize_per_channel": lambda x, scale, zero_point, axis, dtype: Quantised.of(
        x, scale, zero_point, axis, _STORED_AS[dtype]
    ),
    "torch.aten.int_repr": lambda x: x.integers,
    "torch.aten.dequantize.self": Quantised.as_floats,
    "torch.aten.dequantize.tensor": Quantised.as_floats,
}
