"""A tensor whose size depends on values, held as all the rows that it could have.

`x[mask]` stays `x`, with the mask beside it to say which rows count. Rows are moved together only
where they meet those of another mask.
"""

from collections.abc import Hashable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import has_free_unbacked_symbols
from torch.fx.node import map_aggregate

from mlirinspect.workarounds.rewrites.common import fill_unless

_WHOLE: Hashable = "all rows"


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
        """Make the real tensor, and repeat its last row up to this length, as broadcasting does."""
        if self.origin == _WHOLE and length == len(self.kept):
            return self.values
        wanted = torch.minimum(torch.arange(length), self.kept.sum() - 1)
        return self.values.index_select(self.axis, torch.searchsorted(self.places(), wanted))


def whole_rows(x: Tensor, axis: int) -> Rows:
    return Rows(x, axis % x.dim(), torch.ones(x.shape[axis], dtype=torch.bool), _WHOLE)


def rows_in(values: Any) -> list[Rows]:
    found: list[Any] = []
    map_aggregate(values, found.append)
    return [each for each in found if isinstance(each, Rows)]


def open_axes(x: Tensor) -> list[int]:
    """List the axes whose sizes depend on values."""
    return [axis for axis, size in enumerate(x.shape) if has_free_unbacked_symbols(size)]


def aligned_rows(operands: Any, static_lengths: Sequence[int]) -> Any:
    """Put the rows that belong together in one place. Their counts agree, unless one is 1."""
    found = rows_in(operands)
    origins = {(each.origin, str(len(each.kept))) for each in found}
    if not static_lengths and len(origins) == 1:
        return operands
    if static_lengths:
        length, origin = static_lengths[0], _WHOLE
        kept = torch.ones(length, dtype=torch.bool)
    else:
        length, origin = max(len(each.kept) for each in found), frozenset(origins)
        counts = torch.stack([each.kept.sum() for each in found])
        kept = (torch.arange(length) < counts.amax()) & (counts.amin() > 0)
    return map_aggregate(
        operands, lambda x: Rows(x.packed(length), x.axis, kept, origin) if rows_in(x) else x
    )
