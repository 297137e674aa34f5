"""Ops on a tensor whose size depends on values, done on all the rows that it could have.

`x[mask]` stays `x`, with the mask beside it to say which rows count. An op that treats each row by
itself is done on all rows, and one that combines rows leaves out those that do not count. So
`y[mask] = mlp(x[mask])` becomes `where(mask, mlp(x), y)`, and `x[mask].sum()` becomes
`where(mask, x, 0).sum()`. Rows are moved together only where they meet those of another mask.
"""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, fx
from torch.fx.experimental.symbolic_shapes import has_free_unbacked_symbols
from torch.fx.node import map_aggregate

from mlirinspect.workarounds.rewrites.common import (
    declaration_of,
    extreme,
    fill_unless,
    name_of,
    padded,
    require,
    tensors_in,
)
from mlirinspect.workarounds.transforms.nodes import harmless_operands

_WHOLE = "all rows"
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


class Rows:
    """A tensor of which, along one axis, only some rows count."""

    def __init__(self, values: Tensor, axis: int, kept: Tensor, origin: Hashable) -> None:
        """Two of these have the same `kept` if they have the same `origin`."""
        self.values, self.axis, self.kept, self.origin = values, axis, kept, origin
        self.split_from: Rows | None = None

    def holding(self, values: Tensor, axis: int) -> "Rows":
        rows = Rows(values, axis, self.kept, self.origin)
        rows.split_from = self.split_from
        return rows

    def mask(self) -> Tensor:
        return self.kept.reshape(-1, *[1] * (self.values.dim() - self.axis - 1))

    def filled(self, value: float) -> Tensor:
        return fill_unless(self.mask(), self.values, value)

    def places(self) -> Tensor:
        """Say for each row that counts where it is in the real tensor."""
        if self.origin == _WHOLE:
            return torch.arange(len(self.kept))
        return self.kept.int().cumsum(0) - 1

    def packed(self, length: int) -> Tensor:
        """Make the real tensor, with arbitrary rows after its end up to this length."""
        if self.origin == _WHOLE and length == len(self.kept):
            return self.values
        nth = torch.searchsorted(self.places(), torch.arange(length))
        return self.values.index_select(self.axis, nth.clamp(max=len(self.kept) - 1))


def whole_rows(x: Tensor, axis: int) -> Rows:
    return Rows(x, axis % x.dim(), torch.ones(x.shape[axis], dtype=torch.bool), _WHOLE)


def rows_in(values: Any) -> list[Rows]:
    found: list[Any] = []
    map_aggregate(values, found.append)
    return [each for each in found if isinstance(each, Rows)]


def open_axes(x: Tensor) -> list[int]:
    """List the axes whose sizes depend on values."""
    return [axis for axis, size in enumerate(x.shape) if has_free_unbacked_symbols(size)]


class RowCall:
    """A call of an op, whose operands may be Rows. `origins` tells equal masks by their nodes."""

    def __init__(self, node: fx.Node, origins: Mapping[fx.Node, Hashable]) -> None:
        self.node, self.op, self.name = node, node.target, name_of(node.target)
        self.origins = origins

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        formulas: dict[str, Callable[..., Any]] = {
            "cat": self._cat,
            "index": self._index,
            "index_put": self._index_put,
            "masked_scatter": self._masked_scatter,
            "masked_select": self._masked_select,
            "nonzero": self._nonzero,
            "slice": self._slice,
            "split_with_sizes": self._split,
        }
        result = formulas.get(self.name, self._by_row)(*args, **kwargs)
        # The model may assert what the size is.
        if isinstance(result, Rows) and not open_axes(wanted := self.node.meta["val"]):
            return result.packed(wanted.shape[result.axis])
        return result

    def _origin(self, mask: fx.Node, count: int) -> Hashable:
        return self.origins.get(mask, mask), str(count)

    def _index(self, x: Any, indices: Sequence[Any]) -> Any:
        if (axis := _place_of_mask(indices)) is None or rows_in(x):
            is_along = isinstance(x, Rows) and any(n is not None for n in indices[x.axis :][:1])
            require(not is_along, "no indexing into selected rows")
            return self._by_row(x, indices)
        kept, flat = indices[axis].flatten(), x.flatten(axis, axis + indices[axis].dim() - 1)
        return Rows(flat, axis, kept, self._origin(self.node.args[1][axis], len(kept)))

    def _masked_select(self, x: Tensor, mask: Tensor) -> Rows:
        require(not rows_in((x, mask)), "no selection from selected rows")
        x, mask = torch.broadcast_tensors(x, mask)
        return Rows(x.flatten(), 0, mask.flatten(), (self.node.args[1], str(mask.shape)))

    def _nonzero(self, x: Tensor) -> Rows:
        require(not rows_in(x) and x.dim(), "no selection from selected rows")
        places = torch.meshgrid(*map(torch.arange, x.shape), indexing="ij")
        every = torch.stack(places, -1).flatten(0, -2)
        return Rows(every, 0, x.bool().flatten(), self._origin(self.node.args[0], x.numel()))

    def _slice(
        self, x: Any, dim: int = 0, start: Any = None, end: Any = None, step: int = 1
    ) -> Any:
        rows = x if isinstance(x, Rows) else whole_rows(x, dim)
        if dim % rows.values.dim() != rows.axis:
            return self._by_row(x, dim, start, end, step)
        if not (tensors_in([start, end]) or start or step > 1 or (end or 0) < 2**62):
            return rows
        require(step == 1, "a step of 1")
        count, places, kept = rows.kept.sum(), rows.places(), rows.kept
        for bound, holds in ((start, torch.ge), (end, torch.lt)):
            if isinstance(bound, Tensor):
                kept = kept & holds(places, torch.where(bound < 0, bound + count, bound))
            elif bound is not None and bound < 2**62:
                kept = kept & holds(places, bound + count if bound < 0 else bound)
        return Rows(rows.values, rows.axis, kept, self.node)

    def _split(self, x: Any, sizes: Sequence[Any], dim: int = 0) -> Any:
        rows = x if isinstance(x, Rows) else whole_rows(x, dim)
        if dim % rows.values.dim() != rows.axis:
            return self._by_row(x, sizes, dim)
        pieces, places, start = [], rows.places(), 0
        for number, size in enumerate(sizes):
            kept = rows.kept & (places >= start) & (places < (start := start + size))
            pieces.append(Rows(rows.values, rows.axis, kept, (self.node, number)))
            pieces[-1].split_from = rows
        return pieces

    def _cat(self, tensors: Sequence[Any], dim: int = 0) -> Any:
        first = rows_in(tensors)[0]
        if dim % first.values.dim() != first.axis:
            return self._by_row(tensors, dim)
        pieces = [x if isinstance(x, Rows) else whole_rows(x, dim) for x in tensors]
        if first.split_from and _are_all_pieces(pieces, first.origin):
            # Each piece is still where the split found it.
            values = first.values
            for each in pieces[1:]:
                values = torch.where(each.mask(), each.values, values)
            return first.split_from.holding(values, first.axis)
        values, kept = (torch.cat([x.values for x in pieces], dim), [x.kept for x in pieces])
        return Rows(values, first.axis, torch.cat(kept), self.node)

    def _index_put(self, x: Any, indices: Sequence[Any], new: Any, accumulate: bool = False) -> Any:
        require(not rows_in(x), "no writing into selected rows")
        if (axis := _place_of_mask(indices)) is None:
            return self._put_by_indices(x, indices, new, accumulate)
        mask = indices[axis].flatten()
        flat = x.flatten(axis, axis + indices[axis].dim() - 1)
        require(new.values.dim() - new.axis == flat.dim() - axis, "the rows of its mask")
        values = new.values
        if new.origin != self._origin(self.node.args[1][axis], len(mask)):
            # One row alone is written to every place.
            nth = torch.minimum(mask.int().cumsum(0), new.kept.sum()) - 1
            values = new.packed(len(new.kept)).index_select(new.axis, nth.clamp(min=0))
        written = Rows(flat, axis, mask, None).mask()
        return torch.where(written, flat + values if accumulate else values, flat).reshape(x.shape)

    def _put_by_indices(self, x: Tensor, indices: Any, new: Any, accumulate: bool) -> Tensor:
        """The rows that do not count are written to one more place, which is then cut off."""
        axis = next(n for n, each in enumerate(indices) if each is not None)
        lengths = [len(n) for n in tensors_in(indices) if n.dim() == 1 and len(n) > 1]
        indices, new = _aligned((list(indices), new), lengths)
        new = new.filled(0) if isinstance(new, Rows) else new
        plain = [each.filled(0) if isinstance(each, Rows) else each for each in indices]
        size, written = x.shape[axis], rows_in(indices)
        if not written:
            return self.op(x, plain, new, accumulate)
        first = torch.where(plain[axis] < 0, plain[axis] + size, plain[axis])
        plain[axis] = fill_unless(written[0].mask(), first, size)
        return self.op(padded(x, axis, 0, 1), plain, new, accumulate).narrow(axis, 0, size)

    def _masked_scatter(self, x: Tensor, mask: Tensor, source: Rows) -> Tensor:
        require(not rows_in((x, mask)) and source.axis == 0, "rows along the first axis")
        count = len(source.kept)
        leads = (x.shape[:n] + (1,) * (x.dim() - n) == mask.shape for n in range(x.dim() + 1))
        is_same = source.origin == self._origin(self.node.args[1], mask.numel())
        if is_same and any(leads) and source.values.numel() == x.numel():
            return torch.where(mask, source.values.reshape(x.shape), x)
        return self.op(x, mask, source.packed(count))

    def _by_row(self, *args: Any, **kwargs: Any) -> Any:
        wanted, tags = tensors_in(self.node.meta["val"])[0], self.op.tags
        is_pointwise = torch.Tag.pointwise in tags or self.name == "where"
        is_known = self.name in _BY_ROW | _MOVING_AXES | _GIVEN_A_SHAPE
        require(rows_in(args), f"no {self.name} with a size that depends on values")
        require(is_pointwise or is_known or torch.Tag.reduction in tags, self._unknown)
        if not (is_pointwise or open_axes(wanted)):
            return self._reduced(*args, **kwargs)
        lengths = []
        if is_pointwise:
            back = (first := rows_in(args)[0]).axis - first.values.dim()
            lengths = [x.shape[back] for x in tensors_in(args) if x.dim() >= -back]
        args = _aligned(args, [each for each in lengths if each != 1])
        first = rows_in(args)[0]
        axes = open_axes(wanted) or [wanted.dim() + first.axis - first.values.dim()]
        require(len(axes) == 1 and (is_pointwise or self._spares_rows(args, kwargs)), self._unknown)
        result = self._on_values(args, kwargs, axes[0], len(first.kept))
        return map_aggregate(result, lambda each: first.holding(each, axes[0]))

    def _on_values(self, args: Sequence[Any], kwargs: Any, axis: int, length: int) -> Any:
        """A row that does not count may hold anything, such as a divisor of 0."""

        def values(place: int, operand: Any) -> Any:
            if isinstance(operand, list | tuple):
                return [values(place, each) for each in operand]
            if not isinstance(operand, Rows):
                return operand
            return operand.filled(harmless[place]) if place in harmless else operand.values

        harmless = harmless_operands(self.op)
        plain = [values(*each) for each in enumerate(args)]
        if self.name not in _GIVEN_A_SHAPE:
            return self.op(*plain, **kwargs)
        shape = list(self.node.meta["val"].shape)
        shape[axis] = length
        return plain[0].expand(shape) if self.name == "expand" else plain[0].reshape(shape)

    def _spares_rows(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
        """Tell whether the result has the operands' rows, each made from that row alone."""
        given = tensors_in([each.meta.get("val") for each in self.node.all_input_nodes])
        both = (*given, *tensors_in(self.node.meta["val"]))
        if len({str(x.shape[axis]) for x in both for axis in open_axes(x)}) > 1:
            return False
        if self.name in _GIVEN_A_SHAPE - {"expand"}:
            return len({math.prod(x.shape[: open_axes(x)[0]]) for x in both}) == 1
        if self.name in _MOVING_AXES | _GIVEN_A_SHAPE or not (operands := rows_in(args[0])):
            return True
        if self.name == "index":
            return not rows_in(args[1])
        dims = self._argument(("dim", "dims"), args, kwargs)
        rank = operands[0].values.dim() + (self.name == "stack")
        dims = [dims] if isinstance(dims, int) else dims or ()
        return self.name == "stack" or operands[0].axis not in [each % rank for each in dims]

    def _reduced(self, x: Any, *args: Any, **kwargs: Any) -> Tensor:
        is_one = isinstance(x, Rows) and isinstance(wanted := self.node.meta["val"], Tensor)
        require(is_one, self._unknown)
        if self.name == "mean":
            wide = torch.promote_types(wanted.dtype, torch.float32)
            dims = self._argument(("dim",), (x, *args), kwargs)
            count = x.mask().expand(x.values.shape).sum(dims).to(wide)
            return (x.filled(0).to(wide).sum(dims) / count).to(wanted.dtype).reshape(wanted.shape)
        lowest, highest = (extreme(x.values.dtype, highest=each) for each in (False, True))
        neutral: dict[str, float] = {"sum": 0, "any": 0, "prod": 1, "all": 1}
        neutral |= {"amax": lowest, "max": lowest, "amin": highest, "min": highest}
        require(self.name in neutral, self._unknown)
        return self.op(x.filled(neutral[self.name]), *args, **kwargs)

    def _argument(self, names: Sequence[str], args: Sequence[Any], kwargs: Any) -> Any:
        for place, each in enumerate(declaration_of(self.op).arguments):
            if each.name in names:
                return (*args[place:], kwargs.get(each.name, each.default_value))[0]
        return None

    @property
    def _unknown(self) -> str:
        return f"no {self.name} across selected rows"


def _place_of_mask(indices: Sequence[Any]) -> int | None:
    given = [(n, each) for n, each in enumerate(indices) if each is not None]
    plain = (each.values if isinstance(each, Rows) else each for _, each in given)
    if all(each.dtype != torch.bool for each in plain):
        return None
    require(len(given) == 1 and not rows_in(indices) and given[0][1].dim(), "one mask alone")
    return given[0][0]


def _are_all_pieces(pieces: Sequence[Rows], first: Any) -> bool:
    split, _ = first
    return [each.origin for each in pieces] == [(split, n) for n in range(len(split.args[1]))]


def _aligned(operands: Any, static_lengths: Sequence[int]) -> Any:
    """Put the rows that belong together in one place. The export has asserted that counts agree."""
    found = rows_in(operands)
    origins = {(each.origin, str(len(each.kept))) for each in found}
    if not static_lengths and len(origins) == 1:
        return operands
    length = (*static_lengths, min(len(each.kept) for each in found))[0]
    kept = torch.arange(length) < (length if static_lengths else found[0].kept.sum())
    origin = _WHOLE if static_lengths else frozenset(origins)
    return map_aggregate(
        operands, lambda x: Rows(x.packed(length), x.axis, kept, origin) if rows_in(x) else x
    )
