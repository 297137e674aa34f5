"""The ops that turn floats into levels and back."""

from typing import Any

import torch
from torch import Tensor

from mlirinspect.workarounds.rewrites.common import fill_unless, name_of, require
from mlirinspect.workarounds.rewrites.pointwise.integers import as_signed
from mlirinspect.workarounds.rewrites.registry import Rank, rewrite

_NAN_IS_OPEN = "The level of NaN is open, as in PyTorch."


@rewrite("quantize_per_tensor.default", rank=Rank.AROUND_THE_OP, takes="op", note=_NAN_IS_OPEN)
def quantize_through_int8(op: Any, x: Tensor, scale: float, zero: int, *target: Any) -> Tensor:
    """The same op to int8, with all levels 128 lower, and an addition that brings them back."""
    require(len(target) == 3 and target[-1] == torch.uint8, "a result of plain uint8")
    low, high, _ = target
    levels = op(x, scale, zero - 128, low - 128, high - 128, torch.int8)
    return (levels.to(torch.int32) + 128).to(torch.uint8)


@rewrite("quantize_per_tensor.default quantize_per_tensor.tensor", note=_NAN_IS_OPEN)
def quantize_by_one_scale(x: Tensor, scale: Any, zero: Any, *target: Any) -> Tensor:
    """A rounding and a clamp."""
    require(len(target) == 3, "a result of plain integers, as `quantized_decomposed` gives")
    low, high, dtype = target
    require(max(-low, high) <= 2**24, "levels that float32 holds")
    level = (x.float() * _one_float(1 / scale)).round() + _one_float(zero)
    return level.clamp(low, high).to(torch.int32).to(dtype)


@rewrite("dequantize_per_tensor")
def dequantize_by_one_scale(
    x: Tensor, scale: Any, zero: Any, *_: Any, out_dtype: Any = None
) -> Tensor:
    """`(x - zero_point) * scale`."""
    dtype = out_dtype or torch.float32
    return ((as_signed(x).to(dtype) - _one_float(zero)) * _one_float(scale)).to(dtype)


def _one_float(x: Any) -> Any:
    return x.reshape(()).float() if isinstance(x, Tensor) else x


@rewrite(
    "choose_qparams.tensor choose_qparams_symmetric.tensor",
    takes="op",
    note="With NaN or -inf among the elements the zero point is open, as in PyTorch.",
)
def scale_by_extremes(
    op: Any, x: Tensor, low: int, high: int, least_scale: float, dtype: torch.dtype
) -> tuple[Tensor, Tensor]:
    """Arithmetic on the least and the greatest element."""
    require(x.dtype == torch.float32, "float32")
    least, most = x.amin().clamp(max=0).reshape(1), x.amax().clamp(min=0).reshape(1)
    if "symmetric" in name_of(op):
        scale = (torch.maximum(-least, most) / ((high - low) / 2)).clamp(min=least_scale)
        return scale.double(), torch.full((1,), 128 if dtype == torch.uint8 else 0)
    scale = ((most - least) / (high - low)).clamp(min=least_scale)
    return scale.double(), (low - (least / scale).round()).clamp(low, high).long()


@rewrite("fake_quantize_per_channel_affine_cachemask")
def fake_quantize_by_arithmetic(
    x: Tensor, scales: Tensor, zeros: Tensor, axis: int, low: int, high: int
) -> tuple[Tensor, Tensor]:
    """A rounding and a clamp."""
    require(x.dtype == torch.float32 and not zeros.is_floating_point(), "whole zero points")
    level = (x.movedim(axis, -1) * (1 / scales)).round() + zeros.float()
    # PyTorch takes the level through int64, where x86 gives the least value for what does not fit.
    level = fill_unless(level.abs() < 2.0**63, level, low - 1)
    result = (level.clamp(low, high) - zeros.float()) * scales
    return result.movedim(-1, axis), ((low <= level) & (level <= high)).movedim(-1, axis)


@rewrite("quantize_per_channel", note=_NAN_IS_OPEN)
def quantize_by_arithmetic(
    x: Tensor, scales: Tensor, zeros: Tensor, axis: int, *target: Any
) -> Tensor:
    """A rounding and a clamp."""
    require(len(target) == 3, "a result of plain integers, as `quantized_decomposed` gives")
    low, high, dtype = target
    level = (x.movedim(axis, -1).float() * (1 / scales)).round() + zeros.float()
    return level.clamp(low, high).movedim(-1, axis).to(torch.int32).to(dtype)


@rewrite("dequantize_per_channel")
def dequantize_by_arithmetic(
    x: Tensor, scales: Tensor, zeros: Tensor | None, axis: int, *_: Any, out_dtype: Any = None
) -> Tensor:
    """`(x - zero_point) * scale`."""
    moved = as_signed(x).movedim(axis, -1).float()
    shifted = moved if zeros is None else moved - zeros.float()
    return (shifted * scales.float()).movedim(-1, axis).to(out_dtype or torch.float32)
