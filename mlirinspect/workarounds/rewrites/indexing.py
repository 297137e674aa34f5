"""Ops that only move elements: gathers, slices, `roll`, pads and views."""

import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from mlirinspect.workarounds.rewrites.common import (
    constant,
    fill_unless,
    full_precision,
    map_tensors,
    name_of,
    require,
    tensors_in,
)
from mlirinspect.workarounds.rewrites.registry import Rank, in_all_ranks, rewrite
from mlirinspect.workarounds.rewrites.scatters import INDEX_CHECK, flat_index


@rewrite("roll")
def roll_by_slices(x: Tensor, shifts: Sequence[int], dims: Sequence[int] = ()) -> Tensor:
    """Two slices, joined the other way round."""
    rolled = x if dims else x.reshape(-1)
    for shift, dim in zip(shifts, dims or [0], strict=True):
        size = rolled.shape[dim]
        if tail := shift % size:
            parts = rolled.narrow(dim, size - tail, tail), rolled.narrow(dim, 0, size - tail)
            rolled = torch.cat(parts, dim)
    return rolled.reshape(x.shape)


@rewrite("slice")
def slice_within_bounds(
    x: Tensor, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1
) -> Tensor:
    """The same slice, with bounds that are neither negative nor past the end."""
    return torch.ops.aten.slice(x, dim % x.dim(), *slice(start, end, step).indices(x.shape[dim]))


@rewrite("slice")
def slice_from_the_end(
    x: Tensor, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1
) -> Tensor:
    """A slice from the start of the reversed tensor, which needs no size."""
    require(start and start < 0 and step == 1, "a negative start")
    skipped = -end if end and end < 0 else 0
    require(skipped or end is None or end >= 2**62, "an end that counts from the end")
    return torch.ops.aten.slice(x.flip(dim), dim, skipped, -(start or 0)).flip(dim)


@rewrite("index _unsafe_index", drops=INDEX_CHECK)
def index_by_rows(x: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    """One `index_select` on the indexed dimensions, flattened."""
    dims, index, place = flat_index(x, indices)
    others = [dim for dim in range(x.dim()) if dim not in dims]
    rest = [x.shape[dim] for dim in others]
    rows = x.permute(*others[:place], *dims, *others[place:]).flatten(place, place + len(dims) - 1)
    picked = rows.index_select(place, index.reshape(-1))
    return picked.reshape((*rest[:place], *index.shape, *rest[place:]))


@rewrite("index_select")
def index_select_by_gather(x: Tensor, dim: int, index: Tensor) -> Tensor:
    """A `gather`, with the index broadcast."""
    moved = x.movedim(dim, -1)
    return moved.gather(-1, index.long().expand(*moved.shape[:-1], index.numel())).movedim(-1, dim)


@rewrite("embedding")
def embedding_by_rows(weight: Tensor, index: Tensor, *_: Any) -> Tensor:
    """An `index_select` of rows."""
    return weight.index_select(0, index.reshape(-1)).reshape(*index.shape, weight.shape[1])


@rewrite("gather", rank=Rank.LAST_RESORT, quadratic="positions times indices", drops=INDEX_CHECK)
def gather_by_comparison(x: Tensor, dim: int, index: Tensor, sparse_grad: bool = False) -> Tensor:
    """A comparison of the indices with every position, and a masked sum."""
    x, index = x.movedim(dim, -1), index.movedim(dim, -1)
    x = x[tuple(slice(size) for size in index.shape[:-1])]
    hits = index.unsqueeze(-1) == torch.arange(x.shape[-1])
    return fill_unless(hits, x.unsqueeze(-2), 0).sum(-1).to(x.dtype).movedim(-1, dim)


@rewrite("_embedding_bag _embedding_bag_forward_only", quadratic="bags times indices")
def embedding_bag_by_comparison(
    weight: Tensor,
    index: Tensor,
    offsets: Tensor,
    scale_grad: bool = False,
    mode: int = 0,
    sparse: bool = False,
    factors: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int = -1,
) -> tuple[Tensor]:
    """A lookup of all rows, and a masked reduction for each bag."""
    rows = full_precision(weight).index_select(0, index)
    rows = rows if factors is None else rows * factors.unsqueeze(-1)
    bag = (torch.arange(len(index)).unsqueeze(-1) >= offsets).int().sum(-1) - 1
    bags = torch.arange(len(offsets) - include_last_offset).unsqueeze(-1)
    inside = ((bag == bags) & (index != padding_idx)).unsqueeze(-1)
    if mode == 2:
        return (fill_unless(inside.any(1), fill_unless(inside, rows, -torch.inf).amax(1), 0),)
    total = fill_unless(inside, rows, 0).sum(1)
    return (total / inside.to(rows.dtype).sum(1).clamp(min=1) if mode == 1 else total,)


@rewrite(
    "alias_copy as_strided_copy diagonal_copy expand_copy narrow_copy permute_copy select_copy "
    "slice_copy split_copy split_with_sizes_copy squeeze_copy t_copy transpose_copy unbind_copy "
    "unfold_copy unsqueeze_copy view_copy",
    takes="op",
)
def copy_as_view(op: Any, *args: Any, **kwargs: Any) -> Any:
    """The view that it copies."""
    name = name_of(op).removesuffix("_copy")
    return getattr(torch.ops.aten, "reshape" if name == "view" else name)(*args, **kwargs)


@rewrite(
    "as_strided as_strided_scatter cat channel_shuffle constant_pad_nd diag_embed diagonal "
    "diagonal_scatter expand flip im2col permute pixel_shuffle pixel_unshuffle repeat resize roll "
    "select select_scatter slice slice_scatter tril triu unfold "
    + in_all_ranks(
        "reflection_pad{}d replication_pad{}d upsample_nearest{}d _upsample_nearest_exact{}d"
    ),
    rank=Rank.LAST_RESORT,
    takes="op",
)
def moved_by_table(op: Any, *args: Any, **kwargs: Any) -> Tensor:
    """A gather, by a constant table of where each element comes from."""
    operands = tensors_in(args)
    require(name_of(op) != "constant_pad_nd" or not any(args[2:]), "padding with zeros")
    if name_of(op).startswith(("as_strided", "resize")):
        require(args[0].is_contiguous() and not args[0].storage_offset(), "a whole tensor")
        require(name_of(op) != "resize" or op(*args).numel() <= args[0].numel(), "no growth")
    # The op itself makes the table, from operands that hold their elements' numbers.
    starts = itertools.accumulate((each.numel() for each in operands), initial=1)

    def numbered(x: Tensor) -> Tensor:
        return torch.arange(x.numel(), dtype=torch.float64).reshape(x.shape) + next(starts)

    table = constant(lambda: op(*map_tensors(numbered, args), **kwargs).int())
    zero = torch.zeros(1, dtype=operands[0].dtype)
    pool = torch.cat([zero, *(each.reshape(-1) for each in operands if each.numel())])
    return pool.index_select(0, table.reshape(-1)).reshape(table.shape)
