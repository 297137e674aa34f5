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
