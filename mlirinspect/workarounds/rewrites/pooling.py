"""Pooling, one axis at a time."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from mlirinspect.workarounds.rewrites.common import (
    extreme,
    fill_unless,
    full_precision,
    is_number,
    name_of,
    padded,
    per_axis,
    require,
    tensors_in,
)
from mlirinspect.workarounds.rewrites.registry import in_all_ranks, rewrite

# For each pooled axis, the positions that each of its windows covers, padding included.
Windows = dict[int, list[range]]


def spatial_axes(op: Any) -> range:
    """An op works on the last one, two or three axes, as the "2d" in its name says."""
    return range(-next(count for count in (1, 2, 3) if f"{count}d" in name_of(op)), 0)


def sliding_windows(op: Any, x: Tensor, result: Tensor, *geometry: Any) -> Windows:
    """`geometry` is the kernel size, stride, padding and dilation."""
    axes = spatial_axes(op)
    size, stride, pad, gap = (per_axis(each, len(axes)) for each in geometry)
    starts = {a: [i * stride[a] - pad[a] for i in range(result.shape[a])] for a in axes}
    ends = {a: x.shape[a] + pad[a] for a in axes}
    return {
        a: [range(at, min(at + size[a] * gap[a], ends[a]), gap[a]) for at in starts[a]]
        for a in axes
    }


def adaptive_windows(op: Any, x: Tensor, output_size: Sequence[int]) -> Windows:
    axes = spatial_axes(op)
    return {
        a: [range(i * x.shape[a] // count, -(-(i + 1) * x.shape[a] // count)) for i in range(count)]
        for a, count in zip(axes, per_axis(output_size, len(axes)), strict=True)
    }


def in_windows(x: Tensor, axis: int, windows: Sequence[Sequence[int]], fill: float) -> Tensor:
    """Add a dimension, after `axis`, for the elements of each window."""
    size, width = x.shape[axis], max(map(len, windows))
    inside = [[at for at in window if 0 <= at < size] for window in windows]
    table = [at for window in inside for at in window + [size] * (width - len(window))]
    if table != list(range(size)):
        x = padded(x, axis, 0, 1, fill).index_select(axis, torch.tensor(table))
    return x.unflatten(axis, (len(windows), width))


def max_of_windows(x: Tensor, windows: Windows) -> tuple[Tensor, Tensor]:
    """Return maxima and flat indices, which name the first among equals, or else the last NaN."""
    plane = x.shape[-len(windows) :]
    index = torch.arange(plane.numel(), dtype=torch.int32).reshape(plane).expand(x.shape)
    for axis in reversed(windows):
        values = in_windows(x, axis, windows[axis], extreme(x.dtype, highest=False))
        places = in_windows(index, axis, windows[axis], plane.numel())
        x = values.amax(axis)
        first = fill_unless(values == x.unsqueeze(axis), places, plane.numel()).amin(axis)
        index = torch.where(
            is_number(x), first, fill_unless(values != values, places, 0).amax(axis)
        )
    return x, index.long()


def window_sizes(
    x: Tensor, windows: Windows, count_padding: bool = False, divisor: int | None = None
) -> Tensor:
    """Count what the sum of each window is divided by."""
    count = torch.full((), divisor or 1, dtype=full_precision(x).dtype)
    for axis, each in () if divisor else windows.items():
        sizes = [sum(count_padding or 0 <= at < x.shape[axis] for at in window) for window in each]
        count = count.unsqueeze(-1) * torch.tensor(sizes, dtype=x.dtype)
    return count


def mean_of_windows(
    x: Tensor, windows: Windows, count_padding: bool = True, divisor: int | None = None
) -> Tensor:
    """As in C++, a mean of integers is rounded towards zero."""
    total, count = x, window_sizes(x, windows, count_padding, divisor)
    for axis, each in windows.items():
        total = in_windows(total, axis, each, 0).sum(axis)
    return total / count if x.is_floating_point() else total.div(count, rounding_mode="trunc")


def geometry_of(size: Any, stride: Any = (), padding: Any = 0, dilation: Any = 1, *_: Any) -> Any:
    """Pick the arguments of a pool that place its windows, with their defaults."""
    return size, stride or size, padding, dilation


@rewrite("max_pool2d_with_indices max_pool2d", takes="op")
def max_pool_on_padded(op: Any, x: Tensor, *args: Any) -> Any:
    """A plain max pool of a padded batch."""
    size, stride, padding, dilation = (per_axis(each, 2) for each in geometry_of(*args))
    require(dilation == [1, 1], "no dilation")
    result = torch.max_pool2d(x, *args)
    for axis in (-2, -1):
        covered = (result.shape[axis] - 1) * stride[axis] + size[axis]
        after = covered - padding[axis] - x.shape[axis]
        x = padded(x, axis, padding[axis], after, extreme(x.dtype, highest=False))
    pooled = torch.max_pool2d(x.reshape(-1, *x.shape[-3:]), size, stride).reshape(result.shape)
    return pooled if name_of(op) == "max_pool2d" else (pooled,)


@rewrite(in_all_ranks("max_pool{}d max_pool{}d_with_indices"), takes="op")
def max_pool_by_windows(op: Any, x: Tensor, *args: Any) -> Any:
    """A gather of each window and its maximum, one axis at a time."""
    result, *indices = tensors_in(op(x, *args))
    pooled = max_of_windows(x, sliding_windows(op, x, result, *geometry_of(*args)))
    return pooled if indices else pooled[0]


@rewrite(in_all_ranks("adaptive_max_pool{}d"), takes="op")
def adaptive_max_pool_by_windows(op: Any, x: Tensor, output_size: Sequence[int]) -> Any:
    """A gather of each window and its maximum, one axis at a time."""
    return max_of_windows(x, adaptive_windows(op, x, output_size))


@rewrite(in_all_ranks("avg_pool{}d"), takes="op")
def avg_pool_by_windows(op: Any, x: Tensor, *args: Any) -> Tensor:
    """A gather of each window and its sum, one axis at a time."""
    windows = sliding_windows(op, x, op(x, *args), *geometry_of(*args[:3]))
    return mean_of_windows(x, windows, *args[4:])


@rewrite(in_all_ranks("adaptive_avg_pool{}d _adaptive_avg_pool{}d"), takes="op")
def adaptive_avg_pool_by_windows(op: Any, x: Tensor, output_size: Sequence[int]) -> Tensor:
    """A gather of each window and its sum, one axis at a time."""
    return mean_of_windows(x, adaptive_windows(op, x, output_size), count_padding=False)
