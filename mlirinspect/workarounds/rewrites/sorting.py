"""Sorting, selection and search."""

from typing import Any

import torch
from torch import Tensor

from mlirinspect.workarounds.rewrites.common import (
    extreme,
    fill_unless,
    in_common_dtype,
    is_number,
    name_of,
    padded,
    require,
)
from mlirinspect.workarounds.rewrites.registry import rewrite

_PAIRS = "the square of the length"
_TIES = "Among equal values it may give another index than PyTorch, which leaves that open."
_STABLE = "Equal values keep their order, which PyTorch promises only with stable=True."


def is_below(x: Tensor, y: Tensor) -> Tensor:
    """Compare in the order of `sort`, where NaN is greatest."""
    return (x < y) | (is_number(x) & (y != y)) if x.is_floating_point() else x < y


def rows_along(x: Tensor, dim: int) -> Tensor:
    return torch.atleast_1d(x).movedim(dim, -1)


def put_back(results: tuple[Tensor, ...], x: Tensor, dim: int, keepdim: bool = True) -> Any:
    """Undo `rows_along`."""
    moved = (each.movedim(-1, dim) for each in results)
    return tuple(each if keepdim and x.dim() else each.squeeze(dim) for each in moved)


@rewrite("sort", quadratic=_PAIRS, note=_STABLE)
def sort_by_counting(x: Tensor, dim: int = -1, descending: bool = False, stable: Any = None) -> Any:
    """A comparison of all pairs, which gives each element's rank."""
    rows = rows_along(x, dim)
    require(rows.shape[-1] <= 2048, "at most 2,048 elements in a row")
    places = torch.arange(rows.shape[-1], dtype=torch.int32)
    own, other = rows.unsqueeze(-1), rows.unsqueeze(-2)
    less = is_below(own, other) if descending else is_below(other, own)
    ahead = less | (~less.transpose(-1, -2) & (places < places.unsqueeze(-1)))
    ranks = ahead.int().sum(-1).unsqueeze(-2)
    index = fill_unless(ranks == places.unsqueeze(-1), places, 0).amax(-1).long()
    return put_back((rows.gather(-1, index), index), x, dim)


@rewrite("sort", note=_STABLE)
def sort_by_network(x: Tensor, dim: int = -1, descending: bool = False, stable: Any = None) -> Any:
    """A bitonic sorting network."""
    rows = rows_along(x, dim)
    require(rows.shape[-1] <= 4096, "at most 4,096 elements in a row, or it takes thousands of ops")
    size, levels = rows.shape[-1], (rows.shape[-1] - 1).bit_length()
    width, keys = 2**levels, rows.reshape(-1, size)
    # The index breaks ties. NaN counts as infinity, with an index that puts it beyond the real one.
    index = torch.arange(size, dtype=torch.int32).expand(keys.shape)
    if x.is_floating_point():
        index = torch.where(is_number(keys), index, index + (-width if descending else width))
        keys = fill_unless(is_number(keys), keys, torch.inf)
    keys = padded(keys, 1, 0, width - size, extreme(x.dtype, highest=not descending))
    index = padded(index, 1, 0, width - size, 2 * width)
    for level, step in ((each, step) for each in range(levels) for step in range(each, -1, -1)):
        keys, index = (each.reshape(len(each), -1, 2, 2**step) for each in (keys, index))
        other, its_index = keys.flip(2), index.flip(2)
        is_first = keys > other if descending else keys < other
        is_first = is_first | (keys == other) & (index < its_index)
        # Every other run is sorted backwards, so that two make a bitonic one.
        backwards = (n >> (level - step) & 1 for n in range(keys.shape[1]))
        stays = is_first ^ torch.tensor([[[each == 1], [each == 0]] for each in backwards])
        keys, index = torch.where(stays, keys, other), torch.where(stays, index, its_index)
    index = (index.reshape(*rows.shape[:-1], width)[..., :size] & (width - 1)).long()
    return put_back((rows.gather(-1, index), index), x, dim)


@rewrite("topk", note=_TIES)
def topk_by_maxima(x: Tensor, k: int, dim: int = -1, largest: bool = True, *_: Any) -> Any:
    """The best element that is left, k times over."""
    require(0 < k <= 64, "k from 1 to 64")
    rows = rows_along(x, dim)
    places = torch.arange(rows.shape[-1], dtype=torch.int32)
    left, picks = torch.ones(rows.shape, dtype=torch.bool), []
    for _step in range(k):
        usable = left if largest else left & is_number(rows)
        masked = fill_unless(usable, rows, extreme(x.dtype, highest=not largest))
        best = masked.amax(-1, True) if largest else masked.amin(-1, True)
        is_nan = rows != rows
        hits = left & ((rows == best) | (is_nan if largest else ~usable.any(-1, True)))
        picks.append(fill_unless(hits, places, rows.shape[-1]).amin(-1, True))
        left = left & (places != picks[-1])
    index = torch.cat(picks, -1).long()
    return put_back((rows.gather(-1, index), index), x, dim)


@rewrite("topk", note=_TIES)
def topk_by_sort(x: Tensor, k: int, dim: int = -1, largest: bool = True, *_: Any) -> Any:
    """The start of a sort."""
    ordered = rows_along(x, dim).sort(descending=largest, stable=True)
    return put_back(tuple(each[..., :k] for each in ordered), x, dim)


@rewrite("kthvalue", note=_TIES)
def kthvalue_by_sort(x: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> Any:
    """One element of a sort."""
    ordered = rows_along(x, dim).sort(stable=True)
    return put_back(tuple(each[..., k - 1 : k] for each in ordered), x, dim, keepdim)


@rewrite("median nanmedian", note=_TIES, takes="op")
def median_by_sort(op: Any, x: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """The middle of a sort."""
    rows = x.reshape(-1) if dim is None else rows_along(x, dim)
    numbers = is_number(rows).int().sum(-1, True)
    middle = torch.div(numbers - 1, 2, rounding_mode="trunc")
    if name_of(op) == "median":
        # The first NaN, if there is one, has the rank that follows the numbers.
        middle = torch.where(numbers < rows.shape[-1], numbers, middle)
    found = tuple(each.gather(-1, middle) for each in rows.sort(stable=True))
    return found[0].reshape(()) if dim is None else put_back(found, x, dim, keepdim)


def commonest(x: Tensor, dim: int = -1, keepdim: bool = False) -> Any:
    rows = rows_along(x, dim)
    counts = (rows.unsqueeze(-1) == rows.unsqueeze(-2)).int().sum(-1).int()
    is_common = counts == counts.amax(-1, True)
    value = fill_unless(is_common, rows, extreme(x.dtype, highest=True)).amin(-1, True)
    places = torch.arange(rows.shape[-1], dtype=torch.int32)
    index = fill_unless(rows == value, places, 0).amax(-1, True).long()
    return put_back((value, index), x, dim, keepdim)


@rewrite("mode", quadratic=_PAIRS, note=_TIES)
def mode_of_integers(x: Tensor, *args: Any) -> Any:
    """A comparison of all pairs, which counts each value."""
    require(not x.is_floating_point(), "integers")
    return commonest(x, *args)


@rewrite("mode", quadratic=_PAIRS, note=_TIES, assumes="Its operand holds no NaN.")
def mode_of_floats(x: Tensor, *args: Any) -> Any:
    """A comparison of all pairs, which counts each value."""
    require(x.is_floating_point(), "floats")
    return commonest(x, *args)


@rewrite("searchsorted bucketize", takes="op")
def search_by_halving(op: Any, *operands: Any, **options: Any) -> Tensor:
    """A binary search, unrolled."""
    result = op(*operands, **options)
    boundaries, x = operands if name_of(op) == "searchsorted" else reversed(operands)
    if options.get("sorter") is not None:
        boundaries = boundaries.gather(-1, options["sorter"])
    boundaries, x = in_common_dtype(boundaries, x)
    x, size = x.reshape(*boundaries.shape[:-1], -1), boundaries.shape[-1]
    is_right = options.get("right") or options.get("side") == "right"
    low, high = (torch.full(x.shape, each, dtype=torch.int32) for each in (0, size))
    for _ in range(size.bit_length()):
        middle = torch.div(low + high, 2, rounding_mode="trunc")
        found = boundaries.gather(-1, middle.clamp(max=size - 1).long())
        goes_up = ~(found > x if is_right else found >= x) & (low < high)
        low, high = torch.where(goes_up, middle + 1, low), torch.where(goes_up, high, middle)
    return low.reshape(result.shape).to(result.dtype)


@rewrite("nonzero_static", quadratic="elements times size")
def nonzero_by_cumsum(x: Tensor, size: int, fill_value: int = -1) -> Tensor:
    """A count of the elements that come before the n-th that is set."""
    seen = (x != 0).reshape(-1).int().cumsum(0)
    flat = (seen <= torch.arange(size).unsqueeze(-1)).int().sum(-1, True)
    strides = torch.tensor([x.shape[dim + 1 :].numel() for dim in range(x.dim())])
    return fill_unless(flat < x.numel(), flat // strides % torch.tensor(x.shape), fill_value)
