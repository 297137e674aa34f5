"""Convolutions, each in terms of simpler ones, down to matrix products."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from mlirinspect.workarounds.rewrites.common import (
    declaration_of,
    full_precision,
    name_of,
    padded,
    per_axis,
    require,
)
from mlirinspect.workarounds.rewrites.registry import in_all_ranks, rewrite


class Convolution(NamedTuple):
    """This holds the arguments of `aten.convolution`."""

    x: Tensor
    weight: Tensor
    bias: Tensor | None
    stride: Sequence[int]
    padding: Sequence[int]
    dilation: Sequence[int]
    transposed: bool
    output_padding: Sequence[int]
    groups: int

    @classmethod
    def of(cls, args: Sequence[Any]) -> "Convolution":
        axes = args[1].dim() - 2
        return cls._make(per_axis(each, axes) if isinstance(each, list) else each for each in args)

    def run(self, **changes: Any) -> Tensor:
        return torch.convolution(*self._replace(**changes))

    def with_bias(self, result: Tensor) -> Tensor:
        spatial = [1] * (result.dim() - 2)
        return result if self.bias is None else result + self.bias.reshape(-1, *spatial)

    def taps(self, x: Tensor, axis: int) -> list[Tensor]:
        """Slice out what each position of the kernel multiplies, along one axis."""
        size, gap = self.weight.shape[2 + axis], self.dilation[axis]
        x = padded(x, 2 + axis, self.padding[axis], self.padding[axis])
        span, step = x.shape[2 + axis] - gap * (size - 1), self.stride[axis]
        starts = range(0, size * gap, gap)
        return [torch.ops.aten.slice(x, 2 + axis, at, at + span, step) for at in starts]

    def columns(self, x: Tensor) -> Tensor:
        """For each sample and group, make a matrix with a column for each place of the kernel."""
        require(self.weight.shape[2:].numel() <= 512, "a kernel of at most 512 positions")
        taps = [x]
        for axis in range(x.dim() - 2):
            taps = [tap for each in taps for tap in self.taps(each, axis)]
        columns = torch.stack([each.flatten(2) for each in taps], 2)
        return columns.reshape(x.shape[0], self.groups, -1, columns.shape[-1])


@rewrite(in_all_ranks("conv{}d conv_transpose{}d"), takes="op")
def as_general_convolution(op: Any, x: Tensor, weight: Tensor, *args: Any) -> Tensor:
    """The general `convolution`, on a padded batch."""
    given = {each.name: each.default_value for each in declaration_of(op).arguments[2:]}
    given |= dict(zip(given, args, strict=False))
    given = {"output_padding": [0], "transposed": "transpose" in name_of(op), **given}
    axes, padding = weight.dim() - 2, given["padding"]
    for axis in range(-axes, 0) if padding == "same" else ():
        total = per_axis(given["dilation"], axes)[axis] * (weight.shape[axis] - 1)
        x = padded(x, axis, total // 2, total - total // 2)
    given["padding"] = [0] if isinstance(padding, str) else padding
    result = Convolution.of(
        Convolution(x.reshape(-1, *x.shape[-axes - 1 :]), weight, **given)
    ).run()
    return result if x.dim() == weight.dim() else result.squeeze(0)


@rewrite("convolution")
def transposed_as_plain(*args: Any) -> Tensor:
    """A plain convolution with the reversed kernel, on the input with zeros in between."""
    conv = Convolution.of(args)
    require(conv.transposed, "a transposed convolution")
    x, axes = conv.x, range(2, conv.x.dim())
    for axis, dim in enumerate(axes):
        step = conv.stride[axis]
        x = padded(x.unsqueeze(dim + 1), dim + 1, 0, step - 1).flatten(dim, dim + 1)
        edge = conv.dilation[axis] * (conv.weight.shape[dim] - 1) - conv.padding[axis]
        x = padded(x, dim, max(edge, 0), max(edge + conv.output_padding[axis] - step + 1, 0))
        x = padded(x, dim, min(edge, 0), min(edge + conv.output_padding[axis] - step + 1, 0))
    weight = conv.weight.unflatten(0, (conv.groups, -1)).transpose(1, 2).flatten(0, 1)
    ones, none = [1] * len(axes), [0] * len(axes)
    plain = conv._replace(stride=ones, padding=none, transposed=False, output_padding=none)
    return plain.run(x=x, weight=weight.flip(tuple(axes)))


@rewrite("convolution")
def transposed_by_matmul(*args: Any) -> Tensor:
    """A matrix product for each position of the kernel, spread out and summed."""
    conv = Convolution.of(args)
    require(conv.transposed, "a transposed convolution")
    require(conv.weight.shape[2:].numel() <= 512, "a kernel of at most 512 positions")
    batch, _, *spatial = full_precision(conv.x).shape
    kernels = conv.weight.unflatten(0, (conv.groups, -1)).flatten(2).mT
    x = kernels @ conv.x.unflatten(1, (conv.groups, -1)).flatten(3)
    x = x.reshape(batch, -1, *conv.weight.shape[2:], *spatial)
    for axis, size in enumerate(conv.run().shape[2:]):
        dim, taps = axis - len(spatial), []
        for place, tap in enumerate(x.unbind(2)):
            spread = padded(tap.unsqueeze(dim), dim, 0, conv.stride[axis] - 1).flatten(dim - 1, dim)
            before = place * conv.dilation[axis]
            after = max(conv.padding[axis] + size - before - spread.shape[dim], 0)
            taps.append(padded(spread, dim, before, after).narrow(dim, conv.padding[axis], size))
        x = sum(taps[1:], taps[0])
    return conv.with_bias(x)


@rewrite("convolution")
def convolution_by_group(*args: Any) -> Tensor:
    """One convolution for each group."""
    conv = Convolution.of(args)
    require(1 < conv.groups <= 32, "2 to 32 groups")
    pairs = zip(conv.x.chunk(conv.groups, 1), conv.weight.chunk(conv.groups), strict=True)
    parts = [conv.run(x=x, weight=weight, bias=None, groups=1) for x, weight in pairs]
    return conv.with_bias(torch.cat(parts, 1))


@rewrite("convolution")
def convolution_by_depth(*args: Any) -> Tensor:
    """A sum of 2-D convolutions, one for each depth of the kernel."""
    conv = Convolution.of(args)
    require(conv.x.dim() == 5 and not conv.transposed, "a plain 3-D convolution")
    planar = conv._replace(bias=None, stride=conv.stride[1:], padding=conv.padding[1:])
    planar = planar._replace(dilation=conv.dilation[1:], output_padding=[0, 0])
    full_precision(conv.x)
    parts = [
        planar.run(x=tap.transpose(1, 2).flatten(0, 1), weight=conv.weight[:, :, depth])
        for depth, tap in enumerate(conv.taps(conv.x, 0))
    ]
    total = sum(parts[1:], parts[0])
    return conv.with_bias(total.unflatten(0, (conv.x.shape[0], -1)).transpose(1, 2))


@rewrite("convolution")
def convolution_by_matmul(*args: Any) -> Tensor:
    """A matrix product of the kernel with shifted slices of the input."""
    conv = Convolution.of(args)
    require(not conv.transposed, "a plain convolution")
    columns = conv.columns(conv.x)
    kernels = conv.weight.reshape(conv.groups, -1, columns.shape[2])
    return conv.with_bias((kernels @ columns).reshape(conv.run().shape))
