"""The ops that select rows, cut them, join them, or write them into a static tensor.

For example, `y[mask] = f(x[mask])` becomes `where(mask, f(x), y)`, and each piece of a split is the
whole tensor, with a mask of the rows that lie between its bounds.
"""

import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, fx

from mlirinspect.workarounds.rewrites.common import (
    fill_unless,
    name_of,
    padded,
    require,
    tensors_in,
)
from mlirinspect.workarounds.transforms.row_by_row import row_by_row
from mlirinspect.workarounds.transforms.rows import (
    Rows,
    aligned_rows,
    open_axes,
    rows_in,
    whole_rows,
)

_TO_THE_END = 2**62
"""An export gives a slice without an end a larger one than this."""


class RowCall:
    """A call of an op, whose operands may be Rows. `origins` tells equal masks by their nodes."""

    def __init__(self, node: fx.Node, origins: Mapping[fx.Node, Hashable]) -> None:
        self.node, self.op, self.name = node, node.target, name_of(node.target)
        self.origins, self._by_row = origins, functools.partial(row_by_row, node)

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
        require(step == 1, "a step of 1")
        count, places, kept = rows.kept.sum(), rows.places(), rows.kept
        for bound, holds, whole in ((start, torch.ge, 0), (end, torch.lt, None)):
            if isinstance(bound, Tensor):
                kept = kept & holds(places, torch.where(bound < 0, bound + count, bound))
            elif bound not in (None, whole) and bound < _TO_THE_END:
                kept = kept & holds(places, bound + count if bound < 0 else bound)
        return rows if kept is rows.kept else Rows(rows.values, rows.axis, kept, self.node)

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
            nth = (mask.int().cumsum(0) - 1).clamp(min=0)
            values = new.packed(len(mask)).index_select(new.axis, nth)
        written = Rows(flat, axis, mask, None).mask()
        return torch.where(written, flat + values if accumulate else values, flat).reshape(x.shape)

    def _put_by_indices(self, x: Tensor, indices: Any, new: Any, accumulate: bool) -> Tensor:
        """The rows that do not count are written to one more place, which is then cut off."""
        axis = next(n for n, each in enumerate(indices) if each is not None)
        lengths = [len(n) for n in tensors_in(indices) if n.dim() == 1 and len(n) > 1]
        indices, new = aligned_rows((list(indices), new), lengths)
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
