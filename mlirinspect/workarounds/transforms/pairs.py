"""Complex arithmetic on pairs of a real and an imaginary part.

Each function takes and gives pairs of real tensors of one dtype.
"""

import functools
import math
from typing import Any

import torch
from torch import Tensor

from mlirinspect.workarounds.rewrites.common import fill_unless, require

Pair = tuple[Tensor, Tensor]


def parts(z: Any, dtype: torch.dtype) -> Pair:
    """`z` is a tensor or a Python number, and need not be complex."""
    if not isinstance(z, Tensor):
        return torch.full((), z.real, dtype=dtype), torch.full((), z.imag, dtype=dtype)
    if z.is_complex():
        real, imaginary = torch.view_as_real(z).to(dtype).unbind(-1)
        return real, imaginary
    return z.to(dtype), torch.zeros_like(z, dtype=dtype)


def product(left: Pair, right: Pair, times: Any = torch.mul) -> Pair:
    (a, b), (c, d) = left, right
    return times(a, c) - times(b, d), times(a, d) + times(b, c)


def complex_sum(left: Pair, right: Pair, alpha: float = 1) -> Pair:
    """PyTorch multiplies by a complex `alpha`, so a part that is not finite spoils the other."""
    require(not isinstance(alpha, complex), "a real alpha")
    (a, b), (c, d) = left, right
    return (
        fill_unless(d.abs() < math.inf, a + alpha * c, math.nan),
        fill_unless(c.abs() < math.inf, b + alpha * d, math.nan),
    )


def quotient(left: Pair, right: Pair) -> Pair:
    """The divisor is scaled to a size of one, so that its square neither overflows nor vanishes."""
    size = torch.maximum(right[0].abs(), right[1].abs())
    c, d = fill_unless(size != 0, right[0] / size, 1), fill_unless(size != 0, right[1] / size, 0)
    real, imaginary = (each / (c * c + d * d) / size for each in product(left, (c, -d)))
    return real, imaginary


def complex_reciprocal(z: Pair) -> Pair:
    return quotient(parts(1, z[0].dtype), z)


def from_polar(size: Tensor, angle: Tensor) -> Pair:
    return size * angle.cos(), size * angle.sin()


def complex_exp(z: Pair) -> Pair:
    return from_polar(z[0].exp(), z[1])


def complex_log(z: Pair) -> Pair:
    return torch.hypot(*z).log(), torch.atan2(z[1], z[0])


def complex_sqrt(z: Pair) -> Pair:
    """The larger part of the root is found first, since its formula does not cancel."""
    a, b = z
    larger = (torch.hypot(a, b) / 2 + a.abs() / 2).sqrt()
    smaller = fill_unless(larger != 0, b.abs() / larger / 2, 0)
    return torch.where(a < 0, smaller, larger), torch.where(a < 0, larger, smaller).copysign(b)


def complex_sigmoid(z: Pair) -> Pair:
    """The exponent is never positive: left of zero, this is `exp(z) / (1 + exp(z))`."""
    is_left = z[0] < 0
    a, b = from_polar((-z[0].abs()).exp(), torch.where(is_left, z[1], -z[1]))
    return quotient((fill_unless(is_left, a, 1), fill_unless(is_left, b, 0)), (1 + a, b))


def complex_sign(z: Pair) -> Pair:
    size = torch.hypot(*z)
    return fill_unless(size != 0, z[0] / size, 0), fill_unless(size != 0, z[1] / size, 0)


def complex_power(z: Pair, exponent: Any) -> Pair:
    require(isinstance(exponent, int | float), "a real number as the exponent of a complex one")
    if exponent == 0:
        return parts(1, z[0].dtype)
    if exponent == 0.5:
        return complex_sqrt(z)
    if exponent in range(-8, 9):
        whole = functools.reduce(product, [z] * int(abs(exponent)))
        return whole if exponent > 0 else complex_reciprocal(whole)
    return from_polar(torch.hypot(*z) ** exponent, torch.atan2(z[1], z[0]) * exponent)
