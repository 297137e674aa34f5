"""Nodes of a line or two, which the conversion gives another meaning than ONNX does."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from mlirinspect.workarounds.translation.from_onnx.nodes.registry import Node, constant, own_node
from mlirinspect.workarounds.translation.known import as_traced


@own_node("Hardmax")
def hardmax_by_argmax(node: Node, x: Any) -> Tensor:
    """A comparison of each position with the argmax."""
    x, is_old = as_traced(x), node.opset < 13
    axis = node.get("axis", 1 if is_old else -1)
    rows = x.flatten(axis) if is_old else x.movedim(axis, -1)
    hits = (torch.arange(rows.shape[-1]) == rows.argmax(-1, keepdim=True)).to(x.dtype)
    return hits.reshape(x.shape) if is_old else hits.movedim(-1, axis)


@own_node("Div")
def division_that_truncates(_: Node, a: Any, b: Any) -> Tensor:
    """PyTorch's division, which for integers stays in integers."""
    a, b = as_traced([a, b])
    return torch.div(a, b, rounding_mode=None if a.is_floating_point() else "trunc")


@own_node("Conv")
def convolution(node: Node, x: Any, weight: Any, bias: Any = None) -> Tensor:
    """PyTorch's convolution, after the pads that it cannot add itself."""
    x, weight, bias = as_traced([x, weight, bias])
    rank, pads = x.dim() - 2, node.pads(x.shape[2:], weight.shape[2:])
    if pads[:rank] != pads[rank:]:
        last_first = [each for axis in reversed(range(rank)) for each in pads[axis::rank]]
        x, pads = torch.nn.functional.pad(x, last_first), [0] * rank
    strides, dilations = (node.get(name, [1] * rank) for name in ("strides", "dilations"))
    settings = strides, pads[:rank], dilations, False, [0] * rank, node.get("group", 1)
    return torch.convolution(x, weight, bias, *settings)


@own_node("Pad")
def padding_by_gathers(node: Node, x: Any, *settings: Any) -> Tensor:
    """A gather along each axis that it pads, or PyTorch's padding with a constant."""
    pads, value, axes = [*settings, None, None, None][:3]
    x, mode = as_traced(x), node.get("mode", "constant")
    pads = node.get("pads") or constant(pads, "amount").tolist()
    axes = range(x.dim()) if axes is None else constant(axes, "list of axes").tolist()
    value = node.get("value", 0) if value is None else constant(value, "value").item()
    for axis, before, after in zip(axes, pads, pads[len(axes) :], strict=False):
        if mode == "constant" and (before or after):
            widths = [0, 0] * (x.dim() - axis % x.dim() - 1) + [before, after]
            x = torch.nn.functional.pad(x, widths, value=value)
        elif before or after:
            kept = np.arange(max(-before, 0), int(x.shape[axis]) + min(after, 0))
            x = x.index_select(axis, as_traced(np.pad(kept, (max(before, 0), max(after, 0)), mode)))
    return x


@own_node("OneHot")
def one_hot_by_comparison(node: Node, indices: Any, depth: Any, values: Any) -> Tensor:
    """A comparison of each index with every position."""
    size, (off, on) = int(constant(depth, "depth").item()), as_traced(values)
    indices = as_traced(indices).to(torch.int64).unsqueeze(-1)
    hits = torch.where(indices < 0, indices + size, indices) == torch.arange(size)
    return torch.where(hits, on, off).movedim(-1, node.get("axis", -1))


@own_node("ScatterElements")
def scatter_along_an_axis(node: Node, *operands: Any) -> Tensor:
    """PyTorch's scatter."""
    (x, indices, updates), axis = as_traced(operands), node.get("axis", 0)
    indices = torch.where(indices < 0, indices + x.shape[axis], indices).to(torch.int64)
    reductions = {"add": "sum", "mul": "prod", "max": "amax", "min": "amin"}
    if how := reductions.get(node.get("reduction")):
        return x.scatter_reduce(axis, indices, updates, how)
    return x.scatter(axis, indices, updates)


@own_node("RMSNormalization")
def root_mean_square_norm(node: Node, x: Any, scale: Any) -> Tensor:
    """A product with the reciprocal root of the mean square."""
    x, scale = as_traced([x, scale])
    axes = list(range(node.get("axis", -1) % x.dim(), x.dim()))
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    mean = (wide * wide).mean(axes, keepdim=True)
    return (wide * torch.rsqrt(mean + node.get("epsilon", 1e-5))).to(x.dtype) * scale
