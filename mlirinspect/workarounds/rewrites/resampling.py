"""Interpolation, one axis at a time.

Each result is a weighted sum of only the elements that PyTorch reads for it. A product with a whole
matrix of weights would be shorter, but there one NaN spreads over its row, since `0 * NaN` is NaN.
"""

import itertools
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from mlirinspect.workarounds.rewrites.common import (
    constant,
    fill_unless,
    full_precision,
    name_of,
    padded,
    require,
)
from mlirinspect.workarounds.rewrites.pooling import spatial_axes
from mlirinspect.workarounds.rewrites.registry import rewrite


def plain_taps(
    op: Any, dtype: Any, size: int, count: int, align_corners: bool, scale: float | None
) -> tuple[Tensor, Tensor]:
    """For each of `count` results, give the positions that it reads, and their weights."""
    places = torch.arange(count, dtype=dtype).unsqueeze(-1)
    if align_corners:
        source = places * (torch.tensor(size - 1, dtype=dtype) / max(count - 1, 1))
    else:
        source = (places + 0.5) * (1 / scale if scale else size / count) - 0.5
    if "cubic" in name_of(op):
        index = source.floor() + torch.arange(-1, 3)
        far = (index - source).abs()
        inner, outer = (
            (1.25 * far - 2.25) * far * far + 1,
            ((3.75 - 0.75 * far) * far - 6) * far + 3,
        )
        return index.clamp(0, size - 1).long(), torch.where(far <= 1, inner, outer)
    source = places if size == count else source.clamp(min=0)
    first = source.floor().clamp(max=size - 1)
    part = (source - first).clamp(max=1)
    index = torch.cat([first, (first + (size != count)).clamp(max=size - 1)], -1)
    return index.long(), torch.cat([1 - part, part], -1)


def probed_taps(resize: Callable[[Tensor], Tensor], size: int, dtype: Any) -> tuple[Tensor, Tensor]:
    """Find the taps by resizing rows that hold one number each.

    The position `size` fills up the rows of the results that have fewer taps than others.
    """

    def response(value: float) -> Tensor:
        impulses = torch.full((size,), value, dtype=dtype).diag().reshape(1, size, 1, size)
        return resize(impulses).reshape(size, -1).T

    # A weight of zero passes NaN on too.
    is_read, weights = response(math.nan).isnan(), padded(response(1), 1, 0, 1)
    index = torch.where(is_read, torch.arange(size), size).sort().values[:, : is_read.sum(1).max()]
    return index, weights.gather(1, index)


def antialiased_taps(
    op: Any, dtype: Any, size: int, count: int, align_corners: bool, scale: float | None
) -> tuple[Tensor, Tensor]:
    plain = op.overloadpacket.default
    return probed_taps(lambda x: plain(x, [1, count], align_corners, None, scale), size, dtype)


def sum_of_taps(x: Tensor, axis: int, index: Tensor, weights: Tensor) -> Tensor:
    """Each row of `index` gives one result. The position after the last reads as zero."""
    read = padded(x.movedim(axis, -1), -1, 0, 1).index_select(-1, index.reshape(-1))
    return (read.unflatten(-1, index.shape) * weights).sum(-1).movedim(-1, axis)


@rewrite(
    "upsample_linear1d upsample_bilinear2d upsample_bicubic2d upsample_trilinear3d "
    "_upsample_bilinear2d_aa _upsample_bicubic2d_aa",
    takes="op",
)
def resample_by_taps(op: Any, x: Tensor, size: Any, align_corners: bool, *scales: Any) -> Tensor:
    """A gather of the neighbours and their weighted sum, one axis at a time."""
    require(x.dtype in (torch.float32, torch.float64), "float32 or float64")
    result, axes = op(x, size, align_corners, *scales), spatial_axes(op)
    given = (scales[0] if str(op).endswith(".vec") else scales) or ()
    factors = [*given, *[None] * (len(axes) - len(given))]
    taps = antialiased_taps if name_of(op).endswith("_aa") else plain_taps
    require(taps is plain_taps or result.shape[-1] > 1, "a result of more than one column")
    for axis in reversed(axes):
        geometry = x.shape[axis], result.shape[axis], align_corners, factors[axis]
        x = sum_of_taps(x, axis, *constant(partial(taps, op, x.dtype, *geometry)))
    return x


@rewrite("grid_sampler_3d")
def grid_sample_by_corners(
    x: Tensor, grid: Tensor, mode: int, padding: int, align_corners: bool
) -> Tensor:
    """A gather of the corners around each point, and their weighted sum."""
    require(mode < 2, "linear or nearest interpolation")
    require(padding < 2, "padding with zeros or with the border")
    points, neighbours = full_precision(grid).flatten(1, 3).unsqueeze(1), []
    for size, at in zip(x.shape[2:], reversed(points.unbind(-1)), strict=True):
        at = (at + 1) / 2 * (size - 1) if align_corners else ((at + 1) * size - 1) / 2
        at = fill_unless(at < size - 1, at.clamp(min=0), size - 1) if padding else at
        low = at.floor()
        neighbours.append([(at.round(), 1)] if mode else [(low, low + 1 - at), (low + 1, at - low)])
    terms = []
    for corner in itertools.product(*neighbours):
        index, is_inside = torch.zeros((), dtype=torch.int32), True
        for (at, _), size in zip(corner, x.shape[2:], strict=True):
            is_inside = (at >= 0) & (at < size) & is_inside
            index = fill_unless(is_inside, at, 0).int() + index * size
        read = x.flatten(2).gather(2, index.long().expand(-1, x.shape[1], -1))
        terms.append(fill_unless(is_inside, read * math.prod(each for _, each in corner), 0))
    return sum(terms[1:], terms[0]).unflatten(2, grid.shape[1:4])
