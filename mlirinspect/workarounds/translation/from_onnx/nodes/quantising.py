"""Nodes on quantised integers, in the form that PyTorch's own quantisation gives."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from mlirinspect.workarounds.rewrites.common import require
from mlirinspect.workarounds.translation.from_onnx.nodes.elementary import convolution
from mlirinspect.workarounds.translation.from_onnx.nodes.registry import Node, constant, own_node
from mlirinspect.workarounds.translation.known import as_traced
from mlirinspect.workarounds.translation.quantised import Quantised


@own_node("QuantizeLinear")
def quantised(node: Node, x: Any, scale: Any, zero_point: Any = None) -> Tensor:
    """PyTorch's op that quantises."""
    require(not node.get("block_size"), "one scale for the tensor or for each channel")
    return _quantised(node.get("axis", 1), as_traced(x), scale, zero_point)


@own_node("DequantizeLinear")
def dequantised(node: Node, x: Any, scale: Any, zero_point: Any = None) -> Tensor:
    """PyTorch's op that dequantises."""
    require(not node.get("block_size"), "one scale for the tensor or for each channel")
    return _dequantised(node.get("axis", 1), x, scale, zero_point)


@own_node("DynamicQuantizeLinear")
def quantised_by_its_range(_: Node, x: Any) -> tuple[Tensor, Tensor, Tensor]:
    """Arithmetic on the least and the greatest value."""
    x = as_traced(x)
    low, high = x.amin().clamp(max=0), x.amax().clamp(min=0)
    scale = torch.where(high == low, 1.0, (high - low) / 255)
    zero_point = (-low / scale).clamp(0, 255).round()
    levels = ((x / scale).round() + zero_point).clamp(0, 255)
    return levels.to(torch.uint8), scale, zero_point.to(torch.uint8)


@own_node("QLinearMatMul")
def product_between_quantisers(_: Node, *operands: Any) -> Tensor:
    """A matrix product between ops that dequantise and quantise."""
    product = _dequantised(-2, *operands[:3]) @ _dequantised(-1, *operands[3:6])
    return _quantised(-2, product, *operands[6:])


@own_node("QLinearConv")
def convolution_between_quantisers(node: Node, *operands: Any) -> Tensor:
    """A convolution between ops that dequantise and quantise."""
    x, weight = _dequantised(1, *operands[:3]), _dequantised(0, *operands[3:6])
    bias = operands[8] if len(operands) > 8 else None
    if bias is not None:
        bias = _dequantised(0, bias, constant(operands[1], "scale") * operands[4], None)
    return _quantised(1, convolution(node, x, weight, bias), *operands[6:8])


@own_node("MatMulInteger")
def product_of_integers(_: Node, a: Any, b: Any, a_zero: Any = None, b_zero: Any = None) -> Tensor:
    """A matrix product of 32-bit integers."""
    return _centred(a, a_zero, trailing=1) @ _centred(b, b_zero, trailing=0)


@own_node("ConvInteger")
def convolution_of_integers(
    node: Node, x: Any, weight: Any, x_zero: Any = None, weight_zero: Any = None
) -> Tensor:
    """A convolution of 32-bit integers."""
    weight = _centred(weight, weight_zero, trailing=weight.ndim - 1)
    return convolution(node, _centred(x, x_zero, trailing=0), weight, None)


def _centred(x: Any, zero_point: Any, trailing: int) -> Tensor:
    """A vector of zero points runs along the axis that has `trailing` axes after it."""
    x = as_traced(x).to(torch.int32)
    if zero_point is None:
        return x
    return x - as_traced(zero_point).to(torch.int32).reshape(-1, *[1] * trailing)


def _quantised(axis: int, x: Tensor, scale: Any, zero_point: Any) -> Tensor:
    dtype = torch.uint8 if zero_point is None else as_traced(zero_point).dtype
    return Quantised.of(x, *_parameters(scale, zero_point, axis % max(x.dim(), 1)), dtype).integers


def _dequantised(axis: int, x: Any, scale: Any, zero_point: Any) -> Tensor:
    x = as_traced(x)
    return Quantised(x, *_parameters(scale, zero_point, axis % max(x.dim(), 1))).as_floats()


def _parameters(scale: Any, zero_point: Any, axis: int) -> tuple[Any, Any, int | None]:
    if isinstance(scale, np.ndarray) and scale.size == 1:
        return (
            scale.item(),
            0 if zero_point is None else constant(zero_point, "zero point").item(),
            None,
        )
    scale = as_traced(scale)
    require(scale.dim() == 1, "a constant scale")
    zeros = torch.zeros_like(scale) if zero_point is None else as_traced(zero_point)
    return scale, zeros.to(torch.int64).expand(scale.shape), axis
