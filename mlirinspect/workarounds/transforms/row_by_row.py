"""Ops on selected rows that select none themselves.

One that treats each row by itself is done on all rows, and one that combines rows leaves out those
that do not count. So `x[mask].exp().sum()` becomes `where(mask, x.exp(), 0).sum()`.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, fx
from torch.fx.node import map_aggregate

from mlirinspect.workarounds.rewrites.common import (
    declaration_of,
    extreme,
    name_of,
    require,
    tensors_in,
)
from mlirinspect.workarounds.transforms.nodes import harmless_operands
from mlirinspect.workarounds.transforms.rows import Rows, aligned_rows, open_axes, rows_in
from mlirinspect.workarounds.transforms.scalars import with_numbers_in_tensors

# fmt: off
_BY_ROW = {
    "addmm", "alias", "bmm", "cat", "clone", "cumsum", "embedding", "empty_like", "flip",
    "full_like", "index", "index_select", "_log_softmax", "mm", "ones_like", "select", "slice",
    "_softmax", "sort", "split", "split_with_sizes", "stack", "_to_copy", "topk", "unbind",
    "zeros_like",
}
_MOVING_AXES = {"permute", "squeeze", "t", "transpose", "unsqueeze"}
# fmt: on
_GIVEN_A_SHAPE = {"expand", "_unsafe_view", "view"}


def row_by_row(node: fx.Node, *args: Any, **kwargs: Any) -> Any:
    if not rows_in(args):
        return with_numbers_in_tensors(node.target, *args, **kwargs)
    name, wanted, tags = name_of(node.target), tensors_in(node.meta["val"])[0], node.target.tags
    is_pointwise = torch.Tag.pointwise in tags or name == "where"
    is_known = name in _BY_ROW | _MOVING_AXES | _GIVEN_A_SHAPE
    require(is_pointwise or is_known or torch.Tag.reduction in tags, _across_rows(node))
    if not (is_pointwise or open_axes(wanted)):
        return _reduced_rows(node, *args, **kwargs)
    lengths = []
    if is_pointwise:
        back = (first := rows_in(args)[0]).axis - first.values.dim()
        lengths = [x.shape[back] for x in tensors_in(args) if x.dim() >= -back]
    args = aligned_rows(args, [each for each in lengths if each != 1])
    first = rows_in(args)[0]
    axes = open_axes(wanted) or [wanted.dim() + first.axis - first.values.dim()]
    is_by_row = len(axes) == 1 and (is_pointwise or _spares_rows(node, args, kwargs))
    require(is_by_row, _across_rows(node))
    result = _on_all_values(node, args, kwargs, axes[0], len(first.kept))
    return map_aggregate(result, lambda each: first.holding(each, axes[0]))


def _on_all_values(node: fx.Node, args: Sequence[Any], kwargs: Any, axis: int, length: int) -> Any:
    """A row that does not count may hold anything, such as a divisor of 0."""

    def values(place: int, operand: Any) -> Any:
        if isinstance(operand, list | tuple):
            return [values(place, each) for each in operand]
        if not isinstance(operand, Rows):
            return operand
        return operand.filled(harmless[place]) if place in harmless else operand.values

    name, harmless = name_of(node.target), harmless_operands(node.target)
    plain = [values(*each) for each in enumerate(args)]
    if name not in _GIVEN_A_SHAPE:
        return node.target(*plain, **kwargs)
    shape = list(node.meta["val"].shape)
    shape[axis] = length
    return plain[0].expand(shape) if name == "expand" else plain[0].reshape(shape)


def _spares_rows(node: fx.Node, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    """Tell whether the result has the operands' rows, each made from that row alone."""
    name = name_of(node.target)
    given = tensors_in([each.meta.get("val") for each in node.all_input_nodes])
    both = (*given, *tensors_in(node.meta["val"]))
    if len({str(x.shape[axis]) for x in both for axis in open_axes(x)}) > 1:
        return False
    if name in _GIVEN_A_SHAPE - {"expand"}:
        return len({math.prod(x.shape[: open_axes(x)[0]]) for x in both}) == 1
    if name in _MOVING_AXES | _GIVEN_A_SHAPE or not (operands := rows_in(args[0])):
        return True
    if name in ("embedding", "index"):
        return not rows_in(args[1])
    dims = _argument_named(node, ("dim", "dims"), args, kwargs)
    dims, rank = [dims] if isinstance(dims, int) else dims or (), operands[0].values.dim()
    return name == "stack" or operands[0].axis not in [each % rank for each in dims]


def _reduced_rows(node: fx.Node, x: Any, *args: Any, **kwargs: Any) -> Tensor:
    name, wanted = name_of(node.target), node.meta["val"]
    require(isinstance(x, Rows) and isinstance(wanted, Tensor), _across_rows(node))
    if name == "mean":
        wide = torch.promote_types(wanted.dtype, torch.float32)
        dims = _argument_named(node, ("dim",), (x, *args), kwargs)
        count = x.mask().expand(x.values.shape).sum(dims).to(wide)
        return (x.filled(0).to(wide).sum(dims) / count).to(wanted.dtype).reshape(wanted.shape)
    lowest, highest = (extreme(x.values.dtype, highest=each) for each in (False, True))
    neutral: dict[str, float] = {"sum": 0, "any": 0, "prod": 1, "all": 1}
    neutral |= {"amax": lowest, "max": lowest, "amin": highest, "min": highest}
    require(name in neutral, _across_rows(node))
    return node.target(x.filled(neutral[name]), *args, **kwargs)


def _argument_named(node: fx.Node, names: Sequence[str], args: Sequence[Any], kwargs: Any) -> Any:
    for place, each in enumerate(declaration_of(node.target).arguments):
        if each.name in names:
            return (*args[place:], kwargs.get(each.name, each.default_value))[0]
    return None


def _across_rows(node: fx.Node) -> str:
    return f"no {name_of(node.target)} across selected rows"
