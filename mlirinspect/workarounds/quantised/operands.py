"""Reads an operand of a product as `(levels - zero) * scale`, through the ops that only move it."""

import operator
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, fx

from mlirinspect.workarounds.rewrites.common import Matched, name_of

# fmt: off
_RESHAPES = {"reshape", "view", "_unsafe_view"}
_CONSTANT_PADS = {"constant_pad_nd", "pad"}
_MOVES = {
    "alias", "chunk", "clone", "contiguous", "detach", "expand", "flatten", "flip", "index",
    "index_select", "mT", "narrow", "numpy_T", "permute", "select", "slice", "split",
    "split_with_sizes", "squeeze", "t", "transpose", "unbind", "unflatten", "unsqueeze", *_RESHAPES,
}
# fmt: on


class Quantised(NamedTuple):
    """In a node's arguments this holds nodes. The rule for that node gets their values."""

    levels: Any
    moves: Sequence[Matched]
    """These calls, each without its first argument, lead from the levels to the operand."""
    scale: Any
    zero: Any
    channels: tuple[int, int, Sequence[int]] | None = None
    """The operand has the scales from the first to before the second of these, in this shape."""


def dequantisation_of(node: Any) -> tuple[fx.Node, list[fx.Node]] | None:
    """Find the call that makes an operand from 8-bit levels, and the moves that follow it."""
    moves: list[fx.Node] = []
    while isinstance(node, fx.Node) and _only_moves(node):
        moves.insert(0, node)
        node = node.args[0]
    if name_of(getattr(node, "target", None)) not in (
        "dequantize_per_tensor",
        "dequantize_per_channel",
    ):
        return None
    return (node, moves) if node.args[0].meta["val"].dtype in (torch.int8, torch.uint8) else None


def _only_moves(node: fx.Node) -> bool:
    if name_of(node.target) in _CONSTANT_PADS:
        # The value is the last argument, if it is given at all.
        return not node.kwargs and all(isinstance(x, str) or not x for x in node.args[2:])
    return node.target is operator.getitem or name_of(node.target) in _MOVES


def quantised_operand(node: fx.Node, summed: Collection[int]) -> Quantised | None:
    """Return None unless one scale holds for all terms of a sum over these dimensions."""
    if not (found := dequantisation_of(node)):
        return None
    source, steps = found
    levels, scale, zero, axis = source.args[:4]
    moves = [Matched(each.target, each.args[1:], each.kwargs) for each in steps]
    zero, channels = _as_one_number(zero), None
    if any(name_of(each.op) in _CONSTANT_PADS for each in moves) and not isinstance(zero, int):
        return None
    if name_of(source.target) == "dequantize_per_channel":
        channels = _channels_after(moves, levels.meta["val"].shape, axis, summed)
        if not channels:
            return None
    if (weight := _known(levels)) is not None and weight.dtype == torch.uint8:
        levels = weight
    return Quantised(levels, moves, scale, zero, channels)


def _known(node: Any) -> Any:
    """Return the value of a weight that is loaded and never changes."""
    meta = getattr(node, "meta", {})
    is_known = type(meta.get("frozen")) in (Tensor, torch.nn.Parameter) and not meta["is_state"]
    return meta["frozen"] if is_known else None


def _as_one_number(zero: Any) -> Any:
    """Symmetric weights have a zero point for each channel, but the same for all."""
    values = _known(zero)
    if values is not None and not values.is_floating_point() and values.unique().numel() == 1:
        return int(values.unique())
    return 0 if zero is None else zero


def _channels_after(
    moves: Sequence[Matched], shape: Sequence[int], axis: int, summed: Collection[int]
) -> tuple[int, int, list[int]] | None:
    """Move the number of each element's channel as the levels are moved, and see where it lands."""
    sizes: list[Any] = [size for size in shape if not isinstance(size, int)]
    fx.map_arg(moves, sizes.append)
    if sizes:
        return None
    numbers = torch.arange(shape[axis], dtype=torch.int32)
    numbers = numbers.reshape(-1, *[1] * (len(shape) - 1 - axis % len(shape))).expand(shape)
    numbers = moved(numbers, moves, -1)
    for dim in range(numbers.dim()):
        if (numbers == (first := numbers.narrow(dim, 0, 1))).all():
            numbers = first
    start = int(numbers.flatten()[0])
    stop = start + numbers.numel()
    is_in_order = start >= 0 and numbers.flatten().tolist() == list(range(start, stop))
    is_constant = all(numbers.shape[dim] == 1 for dim in summed)
    return (start, stop, list(numbers.shape)) if is_in_order and is_constant else None


def moved(x: Tensor, moves: Sequence[Matched], padding: Any) -> Tensor:
    """Repeat the moves on a tensor of other strides, in which `padding` stands for 0."""
    for op, args, kwargs in moves:
        if name_of(op) in _RESHAPES and not isinstance(args[0], torch.dtype):
            x = x.reshape(args[0])
        elif name_of(op) in _CONSTANT_PADS and not {"reflect", "replicate", "circular"} & {
            *args[1:]
        }:
            x = torch.nn.functional.pad(x, args[0], value=padding)
        else:
            x = op(x, *args, **kwargs)
    return x
