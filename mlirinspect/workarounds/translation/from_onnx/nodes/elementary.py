"""Nodes of a line or two, which the conversion gives another meaning than ONNX does."""

from typing import Any

import torch
from torch import Tensor

from mlirinspect.workarounds.translation.from_onnx.nodes.registry import Node, own_node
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
