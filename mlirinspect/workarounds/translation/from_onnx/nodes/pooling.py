"""Pooling with other pads before than after, which the conversion gives to ops that take none."""

import math
from functools import reduce
from typing import Any

import torch
from torch import Tensor

from mlirinspect.workarounds.rewrites.common import require
from mlirinspect.workarounds.translation.from_onnx.nodes.registry import Node, own_node
from mlirinspect.workarounds.translation.known import as_traced


@own_node("AveragePool LpPool MaxPool")
def pooling_by_slices(node: Node, x: Any) -> Tensor:
    """A strided slice of the padded input for each place in the window, combined axis by axis."""
    x, kind = as_traced(x), node.proto.op_type
    require(not any(node.proto.output[1:]), "no result of indices")
    if kind == "MaxPool":
        least = -math.inf if x.is_floating_point() else torch.iinfo(x.dtype).min
        return _combined(node, x, torch.maximum, least, least)
    if kind == "LpPool":
        power = node.get("p", 2)
        return _combined(node, x.abs() ** power, torch.add, 0, 0) ** (1 / power)
    ones = torch.ones(1, 1, *x.shape[2:], dtype=x.dtype)
    counts = _combined(node, ones, torch.add, node.get("count_include_pad", 0), 0)
    return _combined(node, x, torch.add, 0, 0) / counts


def _combined(node: Node, x: Tensor, combine: Any, in_pads: float, beyond: float) -> Tensor:
    """With `ceil_mode`, the last window may reach `beyond` the pads, if it starts before them."""
    kernel = node.get("kernel_shape")
    pads = node.pads(x.shape[2:], kernel)
    strides, dilations = (node.get(name, [1] * len(kernel)) for name in ("strides", "dilations"))
    for axis, (width, stride, dilation) in enumerate(zip(kernel, strides, dilations, strict=True)):
        (before, after), size = pads[axis :: len(kernel)], int(x.shape[axis + 2])
        room = size + before + after - (width - 1) * dilation - 1
        count = room // stride + 1
        count += bool(node.get("ceil_mode") and room % stride and count * stride < size + before)
        x = _padded(x, axis + 2, before, after, in_pads)
        x = _padded(x, axis + 2, 0, max((count - 1) * stride - room, 0), beyond)
        starts = range(0, width * dilation, dilation)
        span = (count - 1) * stride + 1
        x = reduce(
            combine, [torch.ops.aten.slice(x, axis + 2, n, n + span, stride) for n in starts]
        )
    return x


def _padded(x: Tensor, axis: int, before: int, after: int, value: float) -> Tensor:
    widths = [0, 0] * (x.dim() - axis - 1) + [before, after]
    return torch.nn.functional.pad(x, widths, value=value) if before or after else x
