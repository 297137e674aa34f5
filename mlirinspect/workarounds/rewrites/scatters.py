"""Scatters. Each position looks for the updates that are aimed at it, so nothing is written."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from mlirinspect.workarounds.rewrites.common import (
    extreme,
    fill_unless,
    full_precision,
    in_common_dtype,
    name_of,
    padded,
    require,
)
from mlirinspect.workarounds.rewrites.registry import rewrite

_COST = "positions times updates"
INDEX_CHECK = "that each index is in range"


def scatter_last(
    base: Tensor, index: Tensor, updates: Tensor, how: str, include_self: bool = True
) -> Tensor:
    """Scatter along the last dimension. `index` broadcasts to `updates`."""
    hits = index.unsqueeze(-2) == torch.arange(base.shape[-1]).unsqueeze(-1)
    if how == "replace":
        # Of several updates to one position, the last wins, as it does on the CPU.
        order = torch.arange(index.shape[-1], dtype=torch.int32)
        last = fill_unless(hits, order, -1).amax(-1).expand(base.shape)
        return torch.where(last >= 0, updates.gather(-1, last.clamp(min=0).long()), base)
    if how not in ("amax", "amin"):
        full_precision(base)
    reduce, combine, neutral = {
        "sum": (torch.sum, torch.add, 0),
        "mean": (torch.sum, torch.add, 0),
        "prod": (torch.prod, torch.mul, 1),
        "amax": (torch.amax, torch.maximum, extreme(base.dtype, highest=False)),
        "amin": (torch.amin, torch.minimum, extreme(base.dtype, highest=True)),
    }[how]
    reduced = reduce(fill_unless(hits, updates.unsqueeze(-2), neutral), -1).to(base.dtype)
    result = combine(base, reduced) if include_self else torch.where(hits.any(-1), reduced, base)
    if how != "mean":
        return result
    count = (hits.to(base.dtype).sum(-1) + int(include_self)).clamp(min=1)
    return (result / count if base.is_floating_point() else result // count).to(base.dtype)


@rewrite("scatter scatter_add scatter_reduce", quadratic=_COST, drops=INDEX_CHECK, takes="op")
def scatter_by_comparison(
    op: Any,
    x: Tensor,
    dim: int,
    index: Tensor,
    src: Any,
    reduce: str = "",
    include_self: bool = True,
) -> Tensor:
    """A comparison of the indices with every position, and a masked reduction."""
    how = reduce or ("sum" if name_of(op) == "scatter_add" else "replace")
    how = {"add": "sum", "multiply": "prod"}.get(how, how)
    if not isinstance(src, Tensor):
        src = torch.full(index.shape, src, dtype=x.dtype)
    base, index, src = torch.atleast_1d(x, index, src)
    for axis in range(base.dim()):
        src = src.narrow(axis, 0, index.shape[axis])
        if axis != dim % base.dim():
            missing = base.shape[axis] - index.shape[axis]
            index, src = padded(index, axis, 0, missing, -1), padded(src, axis, 0, missing)
    base, index, src = (each.movedim(dim, -1) for each in (base, index, src))
    return scatter_last(base, index, src, how, include_self).movedim(-1, dim).reshape(x.shape)


@rewrite("index_reduce", quadratic=_COST, drops=INDEX_CHECK)
def index_reduce_by_comparison(
    x: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, include_self: bool = True
) -> Tensor:
    """A comparison of the indices with every position, and a masked reduction."""
    base, source = (torch.atleast_1d(each).movedim(dim, -1) for each in (x, source))
    result = scatter_last(base, index.reshape(-1), source, reduce, include_self)
    return result.movedim(-1, dim).reshape(x.shape)


@rewrite("segment_reduce", quadratic="segments times elements", drops="that the segments fit")
def segment_reduce_by_comparison(
    x: Tensor,
    how: str,
    lengths: Tensor | None = None,
    indices: Tensor | None = None,
    offsets: Tensor | None = None,
    axis: int = 0,
    unsafe: bool = False,
    initial: float | None = None,
) -> Tensor:
    """A comparison of each position with the ends of the segments, and a masked reduction."""
    ends = padded(torch.cumsum(lengths, -1), -1, 1, 0) if offsets is None else offsets
    axis, count = axis % x.dim(), ends.shape[-1] - 1
    rows = x.reshape(*x.shape[: axis + 1], -1).mT
    segment = (torch.arange(x.shape[axis]).unsqueeze(-1) >= ends.unsqueeze(-2)).int().sum(-1) - 1
    neutral = {"max": -math.inf, "min": math.inf, "prod": 1}.get(how, 0)
    base = torch.full(
        (*rows.shape[:-1], count), neutral if initial is None else initial, dtype=x.dtype
    )
    combining = {"max": "amax", "min": "amin", "mean": "sum"}.get(how, how)
    result = scatter_last(base, segment.unsqueeze(-2), rows, combining)
    if how == "mean":
        sizes = (ends[..., 1:] - ends[..., :-1]).unsqueeze(-2).to(x.dtype)
        result = result / (sizes if initial is None else sizes.clamp(min=1))
    return result.mT.reshape(*x.shape[:axis], count, *x.shape[axis + 1 :])


@rewrite("put", quadratic=_COST, drops=INDEX_CHECK)
def put_by_comparison(x: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    """A comparison of the indices with every position, and a masked reduction."""
    index = torch.where(index < 0, index + x.numel(), index).reshape(-1)
    how = "sum" if accumulate else "replace"
    return scatter_last(x.reshape(-1), index, source.reshape(-1), how).reshape(x.shape)


@rewrite("index_put _unsafe_index_put")
def masked_put_by_where(
    x: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool = False
) -> Tensor:
    """A `where` on the mask."""
    given = [(dim, each) for dim, each in enumerate(indices) if each is not None]
    require(len(given) == 1 and given[0][1].dtype == torch.bool, "one boolean mask")
    [(first, mask)] = given
    before, after = x.shape[:first], x.shape[first + mask.dim() :]
    values = values.reshape(*[1] * (first + 1 + len(after) - values.dim()), *values.shape)
    if values.shape[first] != 1:
        # The n-th position that is set takes the n-th value.
        nth = mask.reshape(-1).int().cumsum(0) - 1
        values = values.index_select(first, nth.clamp(min=0))
    base = x.reshape(*before, -1, *after)
    mask = mask.reshape(-1, *[1] * len(after))
    return torch.where(mask, base + values if accumulate else values, base).reshape(x.shape)


@rewrite(
    "index_put _unsafe_index_put",
    quadratic="the square of the mask's size",
    drops=f"{INDEX_CHECK}, and that the masks fit the other indices",
)
def masks_as_positions(
    x: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool = False
) -> Tensor:
    """The same op, with the positions at which each mask is set in the place of the mask."""
    masks = [each for each in indices if each is not None and each.dtype == torch.bool]
    others = [each for each in indices if each is not None and each.dtype != torch.bool]
    require(masks and len(masks) + len(others) > 1, "a mask beside other indices")
    # The dimensions under a mask become one, with a spare position for the updates that are none.
    base, crops = x, {}
    for dim, each in enumerate(indices):
        if each is not None and each.dtype == torch.bool:
            base = padded(base.flatten(dim, dim + each.dim() - 1), dim, 0, 1)
            crops[dim] = each.numel()
    # The other indices or the values may show how many positions are set. Else any number may be.
    given = [dim for dim, each in enumerate(indices) if each is not None]
    is_adjacent = given[-1] - given[0] < len(given)
    after = base.dim() - (given[-1] + 1 if is_adjacent else len(given))
    sizes = [*(each.shape[-1] for each in others if each.dim()), *values.shape[::-1][after:][:1]]
    seen = [each.reshape(-1).int().cumsum(0) for each in masks]
    count = max(sizes, default=1)
    nth = torch.arange(count if count > 1 else max(crops.values()))
    total = count if count > 1 else torch.stack([each[-1] for each in seen]).amax()
    positions = list(indices)
    for dim, counts in zip(crops, seen, strict=True):
        # A mask with one position is broadcast.
        own = fill_unless((counts[-1] != 1) | (nth >= total), nth, 0)
        positions[dim] = (counts <= own.unsqueeze(-1)).int().sum(-1)
    result = torch.ops.aten.index_put(base, positions, values, accumulate)
    return result[tuple(slice(crops.get(dim)) for dim in range(base.dim()))].reshape(x.shape)


def flat_index(x: Tensor, indices: Sequence[Tensor | None]) -> tuple[list[int], Tensor, int]:
    """Return the indexed dimensions, one index into them all, and its place in `x[indices]`."""
    given = {dim: each for dim, each in enumerate(indices) if each is not None}
    require(all(each.dtype in (torch.int32, torch.int64) for each in given.values()), "no mask")
    dims, flat = list(given), None
    for dim, index in given.items():
        wrapped = torch.where(index < 0, index + x.shape[dim], index).long()
        flat = wrapped if flat is None else flat * x.shape[dim] + wrapped
    return dims, flat, dims[0] if dims[-1] - dims[0] < len(dims) else 0


def put_as_rows(x: Tensor, indices: Sequence[Tensor | None], values: Tensor, put: Any) -> Tensor:
    """Call `put(base, index, updates)` on matrices whose columns are the indexed positions."""
    dims, index, place = flat_index(x, indices)
    others = [dim for dim in range(x.dim()) if dim not in dims]
    rest = [x.shape[dim] for dim in others]
    shape = (*rest[:place], *index.shape, *rest[place:])
    values = values.reshape(values.shape[max(values.dim() - len(shape), 0) :]).expand(shape)
    updates = values.reshape(math.prod(rest[:place]), index.numel(), -1).transpose(1, 2)
    moved, rows = x.permute(*others, *dims), math.prod(rest)
    result = put(moved.reshape(rows, -1), index.reshape(-1), updates.reshape(rows, -1))
    return result.reshape(moved.shape).movedim(tuple(range(x.dim())), (*others, *dims))


@rewrite("index_put _unsafe_index_put", quadratic=_COST, drops=INDEX_CHECK)
def index_put_by_comparison(
    x: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool = False
) -> Tensor:
    """A comparison of the indices with every position, and a masked reduction."""
    how = "sum" if accumulate else "replace"
    return put_as_rows(x, indices, values, partial(scatter_last, how=how))


@rewrite("index_put _unsafe_index_put", quadratic=_COST, drops=INDEX_CHECK)
def index_put_by_matmul(
    x: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool = False
) -> Tensor:
    """A product of the updates with a one-hot matrix of the indices."""
    require(accumulate and full_precision(x).is_floating_point(), "a sum of floats")

    def add(base: Tensor, index: Tensor, updates: Tensor) -> Tensor:
        hits = (index.unsqueeze(-1) == torch.arange(base.shape[-1])).to(x.dtype)
        total = base + fill_unless(updates.abs() < math.inf, updates, 0) @ hits
        # Zero times infinity would spread NaN to every position, so the infinities are counted.
        # A NaN counts as one of each sign.
        for limit in (math.inf, -math.inf):
            count = ((updates == limit) | (updates != updates)).to(x.dtype) @ hits
            total = torch.where(count > 0, total + limit, total)
        return total

    return put_as_rows(x, indices, values, add)


@rewrite("masked_scatter")
def masked_scatter_by_cumsum(x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    """A gather of the n-th value for the n-th position that is set."""
    x, mask = torch.broadcast_tensors(x, mask)
    nth = (mask.reshape(-1).int().cumsum(0) - 1).clamp(0, source.numel() - 1)
    return torch.where(mask, source.reshape(-1).index_select(0, nth).reshape(x.shape), x)


@rewrite("histc", quadratic="bins times elements")
def histc_by_comparison(x: Tensor, bins: int = 100, low: Any = 0, high: Any = 0) -> Tensor:
    """A comparison of each element's bin with every bin."""
    x = full_precision(x).reshape(-1)
    if low == high:
        is_flat = (x.amin() == x.amax()).to(x.dtype)
        low, high = x.amin() - is_flat, x.amax() + is_flat
    # A compiler may multiply by the reciprocal, which in float32 moves values across an edge.
    scaled, width = in_common_dtype((x - low) * bins, high - low)
    place = (scaled.double() / width.double()).to(x.dtype).floor().clamp(max=bins - 1)
    hits = (place == torch.arange(bins, dtype=x.dtype).unsqueeze(-1)) & (x >= low) & (x <= high)
    return hits.to(x.dtype).sum(-1)
