"""The backward ops of convolution, interpolation and pooling, which training graphs hold.

Each forward op is linear: a result is a weighted sum of some elements. So the gradient of an
element is the sum of the gradients of the results that read it, with the same weights. The shapes
tell which results those are, so that sum is a gather, and no scatter is needed.
"""

import operator
import re
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from mlirinspect.workarounds.rewrites.common import (
    constant,
    full_precision,
    name_of,
    padded,
    require,
)
from mlirinspect.workarounds.rewrites.convolutions import Convolution
from mlirinspect.workarounds.rewrites.pooling import (
    Windows,
    adaptive_windows,
    geometry_of,
    in_windows,
    sliding_windows,
    spatial_axes,
    window_sizes,
)
from mlirinspect.workarounds.rewrites.registry import in_all_ranks, rewrite
from mlirinspect.workarounds.rewrites.resampling import (
    plain_taps,
    probed_taps,
    sum_of_taps,
)


@rewrite(
    "convolution_backward",
    note="Padding counts as zeros, so an infinity that meets it gives NaN. "
    "PyTorch's own kernels disagree on that.",
)
def convolution_backward_by_parts(
    grad: Tensor, x: Tensor, weight: Tensor, bias_sizes: Any, *args: Any
) -> tuple[Tensor | None, ...]:
    """The opposite convolution for the input, a matrix product for the weight, and a sum."""
    *geometry, wanted = args
    conv = Convolution.of([full_precision(x), weight, None, *geometry])
    # Whichever way the convolution goes, its kernel slides over `wide` to give `narrow`.
    wide, narrow = (grad, x) if conv.transposed else (x, grad)
    unread = [
        wide.shape[n] + 2 * conv.padding[n] - 1
        - conv.dilation[n] * (weight.shape[n] - 1) - conv.stride[n] * (narrow.shape[n] - 1)
        for n in range(2 - x.dim(), 0)
    ]  # fmt: skip
    require(all(map(operator.lt, unread, conv.stride)), "less output padding than stride")

    def of_input() -> Tensor:
        extra = [0 if conv.transposed else each for each in unread]
        return conv.run(x=grad, transposed=not conv.transposed, output_padding=extra)

    def of_weight() -> Tensor:
        rows = narrow.unflatten(1, (conv.groups, -1)).flatten(3)
        return (rows @ conv.columns(wide).mT).sum(0).reshape(weight.shape)

    def of_bias() -> Tensor:
        return grad.sum([0, *range(2, grad.dim())])

    parts = zip((of_input, of_weight, of_bias), wanted, strict=True)
    return tuple(compute() if is_wanted else None for compute, is_wanted in parts)


def transposed_taps(op: Any, dtype: Any, size: int, count: int, *options: Any) -> Any:
    """For each of `size` elements, give the results that read it, and their weights.

    Where it can, this asks the backward op: given a scale, that may round unlike the forward one.
    """
    if "nearest" in name_of(op):
        linear = getattr(torch.ops.aten, re.sub(r"\dd", "1d", name_of(op)))
        shape = [1, count, size]
        return probed_taps(lambda x: linear(x[:, :, 0], [count], shape, *options), count, dtype)
    if "_aa" in name_of(op):
        geometry = [1, count], [1, count, 1, size], options[0], None, options[1]
        return probed_taps(lambda x: op(x, *geometry), count, dtype)
    index, weights = plain_taps(op, dtype, size, count, *options)
    readers: list[list[int]] = [[] for _ in range(size)]
    for tap, element in enumerate(index.reshape(-1).tolist()):
        readers[element].append(tap)
    width = max(map(len, readers))
    table = torch.tensor([each + [index.numel()] * (width - len(each)) for each in readers])
    return table // index.shape[1], padded(weights.reshape(-1), 0, 0, 1)[table]


@rewrite(
    "upsample_linear1d_backward upsample_bilinear2d_backward upsample_bicubic2d_backward "
    "upsample_trilinear3d_backward _upsample_bilinear2d_aa_backward "
    "_upsample_bicubic2d_aa_backward "
    + in_all_ranks("upsample_nearest{}d_backward _upsample_nearest_exact{}d_backward"),
    takes="op",
)
def resample_backward_by_taps(
    op: Any, grad: Tensor, counts: Sequence[int], shape: Sequence[int], *args: Any
) -> Tensor:
    """A gather of the results that read each element and their weighted sum, axis by axis."""
    axes, corners = spatial_axes(op), args[: "nearest" not in name_of(op)]
    scales = [*args[len(corners) :], *[None] * len(axes)][: len(axes)]
    if name_of(op) == "upsample_bicubic2d_backward" and list(grad.shape) == list(shape):
        return grad
    for axis in axes:
        sizes = full_precision(grad).dtype, shape[axis], counts[axis]
        taps = constant(partial(transposed_taps, op, *sizes, *corners, scales[axis]))
        grad = sum_of_taps(grad, axis, *taps)
    return grad


def spread_over_windows(shares: Tensor, x: Tensor, windows: Windows) -> Tensor:
    """Give each element of `x` the sum of the shares of the windows that cover it."""
    for axis, along in windows.items():
        covering = [
            [n for n, window in enumerate(along) if at in window] for at in range(x.shape[axis])
        ]
        shares = in_windows(shares, axis, covering, 0).sum(axis)
    return shares


@rewrite("avg_pool2d_backward avg_pool3d_backward", takes="op")
def avg_pool_backward_by_windows(op: Any, grad: Tensor, x: Tensor, *args: Any) -> Tensor:
    """A gather of the windows that cover each element and their sum, one axis at a time."""
    windows = sliding_windows(op, x, grad, *geometry_of(*args[:3]))
    return spread_over_windows(grad / window_sizes(x, windows, *args[4:]), x, windows)


@rewrite("_adaptive_avg_pool2d_backward _adaptive_avg_pool3d_backward", takes="op")
def adaptive_avg_pool_backward_by_windows(op: Any, grad: Tensor, x: Tensor) -> Tensor:
    """A gather of the windows that cover each element and their sum, one axis at a time."""
    windows = adaptive_windows(op, x, [grad.shape[axis] for axis in spatial_axes(op)])
    return spread_over_windows(grad / window_sizes(x, windows), x, windows)


@rewrite(
    "max_pool2d_with_indices_backward max_pool3d_with_indices_backward "
    "adaptive_max_pool2d_backward adaptive_max_pool3d_backward",
    takes="op",
)
def max_pool_backward_by_scatter(op: Any, grad: Tensor, x: Tensor, *args: Any) -> Tensor:
    """A `scatter_add` of each gradient to the position of its maximum."""
    first = spatial_axes(op)[0]
    zeros = torch.zeros(x.flatten(first).shape, dtype=full_precision(grad).dtype)
    return zeros.scatter_add(-1, args[-1].flatten(first), grad.flatten(first)).reshape(x.shape)
