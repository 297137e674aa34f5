"""Seeded operands of every kind: ordinary, tied, tiny, huge, and with infinities or NaN."""

import math
import random

import torch

FLOATS = (torch.float32, torch.float32, torch.float32, torch.float64, torch.float16, torch.bfloat16)
INTEGERS = (torch.int64, torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8)
NUMBERS = (*FLOATS, *INTEGERS)
ANY = (*NUMBERS, torch.bool)
NON_FINITE = (math.nan, math.inf, -math.inf)
KINDS = ("ordinary", "ordinary", "tied", "scaled", "scaled", "one non-finite", "many non-finite")


class Draw:
    """The operands of one call share a dtype and a kind of values."""

    def __init__(self, seed, dtypes, kinds=KINDS):
        self.chance = random.Random(seed)
        self.generator = torch.Generator().manual_seed(seed)
        self.dtype, self.kind = self.of(*dtypes), self.of(*kinds)
        self.scale = 1
        if self.kind == "scaled":
            self.scale = self.of(1e-20, 1e-6, 1e-3, 5, 30, 100, 1e4, 1e9, 1e25)
        self.shape = self.sizes(self.number(1, 3))
        self.dim = self.number(-len(self.shape), len(self.shape) - 1)

    def of(self, *choices):
        return self.chance.choice(choices)

    def number(self, low, high):
        return self.chance.randint(low, high)

    def flag(self):
        return self.of(False, True)

    def sizes(self, count, low=1, high=5):
        return [self.number(low, high) for _ in range(count)]

    def index(self, size, *shape, negative=False):
        return torch.randint(-size * negative, size, shape, generator=self.generator)

    def mask(self, *shape):
        return self.index(2, *shape).bool()

    def normal(self, *shape):
        return torch.randn(shape, generator=self.generator, dtype=torch.float64)

    def among(self, values, shape):
        return torch.tensor(values, dtype=torch.float64)[self.index(len(values), *shape)]

    def x(self, *shape):
        """Without a shape, the tensor has the call's own."""
        shape = shape or self.shape
        if self.dtype == torch.bool:
            return self.mask(*shape)
        if not self.dtype.is_floating_point:
            most = {"tied": 2, "ordinary": 40}.get(self.kind, 2**63)
            info = torch.iinfo(self.dtype)
            # Dividing the least integer by -1 kills PyTorch's process.
            low, high = max(-most, info.min + info.min % 2 + (info.min < 0)), min(most, info.max)
            return torch.randint(low, high, shape, generator=self.generator).to(self.dtype)
        if self.kind == "tied":
            return self.among([-2, -1, -0.999, 0, 0, 0.5, 1, 1.001, 3], shape).to(self.dtype)
        return self.spoilt(self.normal(*shape) * self.scale).to(self.dtype)

    def spoilt(self, x):
        if self.kind == "one non-finite":
            x.view(-1)[self.number(0, x.numel() - 1)] = self.of(*NON_FINITE)
        if self.kind == "many non-finite":
            values = self.of(NON_FINITE, NON_FINITE[1:2], NON_FINITE[2:])
            x = torch.where(self.index(3, *x.shape) > 0, self.among(values, x.shape), x)
        return x

    def divisor(self):
        x = self.x(*self.shape[-1:])
        return x if x.is_floating_point() else x.masked_fill(x == 0, 7)

    def scalar(self):
        whole = self.of(-3, 1, 2, 7, 100)
        return self.of(whole, 0.1, -2.5, 3600.0) if self.dtype.is_floating_point else whole

    def along(self, size):
        """The call's shape, with another size in the call's dimension."""
        shape = list(self.shape)
        shape[self.dim] = size
        return shape

    def matrix(self, size=3, *, definite=False):
        """A well-conditioned pair of matrices, whose rows are in no special order."""
        noise = self.normal(2, size, size)
        matrix = noise @ noise.mT if definite else noise / size
        matrix = matrix + 3 * torch.eye(size)
        order = range(size) if definite else self.chance.sample(range(size), size)
        return self.spoilt(matrix[:, order] * self.scale).to(self.dtype)


# Each of these makes the arguments of a family of ops from a draw.


def axes_of(op):
    return next(count for count in (1, 2, 3) if f"{count}d" in str(op))


def image(d, op, low=3):
    return d.x(*d.of([2], [1, 2]), *d.sizes(axes_of(op), low, 7))


def batch(d, op):
    return d.x(1, 2, *d.sizes(axes_of(op), 2, 9))


def window(d, op):
    axes = axes_of(op)
    return d.sizes(axes, 2, 3), d.of([], d.sizes(axes, 1, 3)), d.sizes(axes, 0, 1)


def convolution(d, axes, transposed):
    """The operands and the stride, padding, dilation, output padding and groups."""
    groups, stride = d.of(1, 2), d.sizes(axes, 1, 2)
    # PyTorch's own kernels disagree on whether an infinite weight is multiplied with padding.
    weight = d.normal(4, 3 if transposed else 4 // groups, *d.sizes(axes, 1, 3)).to(d.dtype)
    bias = d.of(None, d.x(3 * groups if transposed else 4))
    extra = [d.number(0, each - 1) * transposed for each in stride]
    geometry = stride, d.sizes(axes, 0, 1), d.sizes(axes, 1, 2), extra, groups
    return d.x(2, 4, *d.sizes(axes, 5, 6)), weight, bias, *geometry


def general_convolution(d, _):
    *first, extra, groups = convolution(d, d.number(1, 3), transposed := d.flag())
    return *first, transposed, extra, groups


def convolution_backward(d, op):
    x, weight, _, *geometry = general_convolution(d, op)
    grad = d.x(*torch.convolution(x.double(), weight.double(), None, *geometry).shape)
    return grad, x, d.x(*weight.shape), [grad.shape[1]], *geometry, [d.flag(), d.flag(), True]


def forward_of(op):
    return getattr(torch.ops.aten, op.overloadpacket.__name__.removesuffix("_backward"))


def resizing_backward(d, op):
    x, size, *corners = resizing(d, op)[: 2 if "nearest" in str(op) else 3]
    scales = d.of([], [d.of(0.6, 1.1, 1.5, 2.0) for _ in size])
    size = [int(n * scale) for n, scale in zip(x.shape[2:], scales, strict=False)] or size
    return d.x(1, 2, *size), size, x.shape, *corners, *scales


def pooling_backward(d, op):
    x = image(d, op, 5)
    if "adaptive" in str(op):
        geometry, pooled = (), forward_of(op)(x.double(), d.sizes(axes_of(op)))
    else:
        others = ([1], d.flag()) if "max" in str(op) else (d.flag(), d.flag(), d.of(None, 5))
        geometry = *window(d, op), *others
        pooled = forward_of(op)(x.double(), *geometry)
    result, *indices = pooled if "max" in str(op) else [pooled]
    return d.x(*result.shape), x, *geometry, *indices


def plain_convolution(d, op):
    x, weight, bias, stride, padding, dilation, _, groups = convolution(d, axes_of(op), False)
    if "padding" in str(op):
        stride, padding = [1], d.of("same", "valid")
    return d.of(x, x[0]), weight, bias, stride, padding, dilation, groups


def transposed_convolution(d, op):
    *first, dilation, extra, groups = convolution(d, axes_of(op), True)
    return *first, extra, groups, dilation


def scatter(d, source=True):
    shape = [d.number(1, each) for each in d.along(6)]
    return d.x(), d.dim, d.index(d.shape[d.dim], *shape), d.x(*d.along(6)) if source else d.scalar()


def index_put(d, _):
    x, index = d.x(4, 3, 5), lambda size: d.index(size, 6, negative=True)
    indices = d.of([index(4)], [None, index(3)], [index(4), None, index(5)], [d.mask(4, 3)])
    return x, indices, d.of(d.x(*torch.ops.aten.index(x, indices).shape), d.x(1)), d.flag()


def put_under_masks(d, _):
    x, one = d.x(4, 3, 5), torch.arange(5) == d.number(0, 4)
    mask = d.of(d.mask(4), d.mask(4), one[:4])
    index = d.index(3, d.of(1, max(int(mask.sum()), 1)), negative=True)
    indices = d.of(
        [mask, index],
        [mask, d.index(3, 2, 1)],
        [mask, None, index],
        [mask, None, one],
        [None, index, one],
        [d.mask(4, 3), index[:1]],
    )
    shape = torch.ops.aten.index(x, indices).shape
    return x, indices, d.x(*shape) if all(shape) and d.flag() else d.x(1), d.flag()


def segments(d, _):
    axis = d.number(0, 1)
    offsets = torch.tensor([[0, *sorted(d.sizes(3, 0, 5)), 5] for _ in range(2)])
    offsets = offsets if axis else offsets[0]
    ends = d.of({"offsets": offsets}, {"lengths": offsets.diff()})
    how, options = d.of("sum", "prod", "mean", "max", "min"), {"axis": axis, "unsafe": True}
    return d.x(*[2] * axis, 5, *d.of([], [3])), how, ends | options | {"initial": d.of(None, 2)}


def embedding_bag(d, _):
    mode, offsets = d.number(0, 2), torch.tensor([0, *sorted(d.sizes(2, 0, 7))])
    factors = d.of(None, d.x(7)) if mode == 0 else None
    return d.x(5, 3), d.index(5, 7), offsets, False, mode, False, factors, False, d.of(-1, 2)


def channels(d, dtype=torch.float32):
    size = d.shape[d.dim]
    return (d.normal(size).abs() / 8 + 0.01).to(dtype), d.index(9, size).int(), d.dim % len(d.shape)


def selection(d, _):
    return d.x(), d.number(1, d.shape[d.dim]), d.dim, d.flag()


def reduction(d):
    return d.of("sum", "prod", "mean", "amax", "amin")


def resizing(d, op):
    return batch(d, op), d.sizes(axes_of(op), 1, 9), d.flag()
