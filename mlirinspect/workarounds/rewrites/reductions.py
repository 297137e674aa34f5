"""Reductions and scans."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from mlirinspect.workarounds.rewrites.common import (
    fill_unless,
    full_precision,
    is_number,
    name_of,
    padded,
    require,
)
from mlirinspect.workarounds.rewrites.registry import rewrite


def scan(x: Tensor, dim: int, combine: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    """After step k, each element has combined the 2**k that end with it."""
    size = x.shape[dim] if x.dim() else 1
    for reach in (2**step for step in range((size - 1).bit_length())):
        combined = combine(x.narrow(dim, 0, size - reach), x.narrow(dim, reach, size - reach))
        x = torch.cat([x.narrow(dim, 0, reach), combined], dim)
    return x


@rewrite("cumsum cumprod logcumsumexp", takes="op")
def scan_by_doubling(op: Any, x: Tensor, dim: int, **kwargs: Any) -> Tensor:
    """A logarithmic number of shifted, elementwise steps."""
    combine = {"cumsum": torch.add, "cumprod": torch.mul}.get(name_of(op), torch.logaddexp)
    x = full_precision(x.to(op(x, dim, **kwargs).dtype))
    if name_of(op) == "cumprod" and x.is_floating_point():
        # PyTorch multiplies in float64 too. In float32, a part of the product overflows too soon.
        return scan(x.double(), dim, combine).to(x.dtype)
    return scan(x, dim, combine)


@rewrite("cummax cummin", takes="op")
def running_extreme_by_doubling(op: Any, x: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    """A logarithmic number of shifted, elementwise steps."""
    moved = torch.atleast_1d(x).movedim(dim, -1)
    best = scan(moved, -1, torch.maximum if name_of(op) == "cummax" else torch.minimum)
    places = torch.arange(moved.shape[-1], dtype=torch.int32)
    index = scan(fill_unless((moved == best) | (moved != moved), places, 0), -1, torch.maximum)
    return best.movedim(-1, dim).reshape(x.shape), index.long().movedim(-1, dim).reshape(x.shape)


@rewrite("logaddexp")
def logaddexp_by_log1p(x: Tensor, y: Tensor) -> Tensor:
    """The greater operand plus `log1p(exp(-distance))`."""
    x, y = full_precision(x), full_precision(y)
    return torch.maximum(x, y) + torch.log1p(fill_unless(x != y, -(x - y).abs(), 0).exp())


@rewrite("prod", takes="op")
def product_by_halving(op: Any, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    """Products of the two halves, until one element is left."""
    result = op(x, *args, **kwargs)
    x = (x.movedim(args[0], -1) if args and x.dim() else x.reshape(-1)).to(result.dtype)
    while (size := full_precision(x).shape[-1]) > 1:
        left, right = padded(x, -1, 0, size % 2, 1).chunk(2, -1)
        x = left * right
    return x.reshape(result.shape)


@rewrite("any all", takes="op")
def any_by_maximum(op: Any, x: Tensor, dim: Any = None, keepdim: bool = False) -> Tensor:
    """The maximum or minimum of ones and zeros."""
    require(dim != [], "a dimension")
    reduce = torch.amax if name_of(op) == "any" else torch.amin
    reduced = reduce((x != 0).float(), () if dim is None else dim, keepdim)
    return (reduced > 0).to(torch.uint8 if x.dtype == torch.uint8 else torch.bool)


@rewrite("argmax argmin max.dim min.dim", takes="op")
def argmax_by_comparison(op: Any, x: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """The extreme value, and the first position that equals it."""
    result = op(x, dim, keepdim)
    rows = x.reshape(-1) if dim is None else torch.atleast_1d(x).movedim(dim, -1)
    best = (torch.amax if "max" in name_of(op) else torch.amin)(rows, -1, True)
    places = torch.arange(rows.shape[-1], dtype=torch.int32)
    index = fill_unless((rows == best) | (rows != rows), places, rows.shape[-1]).amin(-1).long()
    if isinstance(result, Tensor):
        return index.reshape(result.shape)
    return best.reshape(result[0].shape), index.reshape(result[0].shape)


def norm_of_last(x: Tensor, p: float) -> Tensor:
    size = full_precision(x).abs()
    if p == 0:
        return (x != 0).to(x.dtype).sum(-1)
    if math.isinf(p) or x.shape[-1] == 1:
        return size.amax(-1) if p > 0 else size.amin(-1)
    return size.pow(p).sum(-1).pow(1 / p)


@rewrite("linalg_vector_norm")
def norm_by_sum(x: Tensor, p: float = 2, dim: Any = None, *args: Any, dtype: Any = None) -> Tensor:
    """A root of the sum of powers."""
    shape = torch.linalg.vector_norm(x, p, dim, *args).shape
    dims = tuple(dim or range(x.dim()))
    rows = x.movedim(dims, tuple(range(-len(dims), 0))).reshape(shape.numel(), -1)
    return norm_of_last(rows.to(dtype or x.dtype), p).reshape(shape)


def distance(difference: Tensor, p: float, skips_nan: bool) -> Tensor:
    """Unlike a norm, PyTorch's distance passes NaN on for `p == 0`."""
    if p == 0:
        return full_precision(difference).abs().ceil().clamp(max=1).sum(-1)
    kept = fill_unless(is_number(difference), difference, 0) if skips_nan else difference
    return norm_of_last(kept, p)


@rewrite("_cdist_forward")
def cdist_by_differences(x: Tensor, y: Tensor, p: float, mode: int | None = None) -> Tensor:
    """The norm of each pair's difference."""
    return distance(x.unsqueeze(-2) - y.unsqueeze(-3), p, skips_nan=p == math.inf)


@rewrite("_pdist_forward")
def pdist_by_differences(x: Tensor, p: float = 2) -> Tensor:
    """The norm of each pair's difference."""
    pairs = [(i, j) for i in range(len(x)) for j in range(i + 1, len(x))]
    left, right = (x.index_select(0, torch.tensor(each)) for each in zip(*pairs, strict=True))
    return distance(left - right, p, skips_nan=False)
