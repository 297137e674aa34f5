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


def scaled_by_real(z: Pair, factor: Tensor) -> Pair:
    """PyTorch makes the factor complex, so a part that is not finite spoils the other.

    In `product` that comes of multiplying by zero, which compilers fold away.
    """
    a, b = z
    return (
        fill_unless(b.abs() < math.inf, a * factor, math.nan),
        fill_unless(a.abs() < math.inf, b * factor, math.nan),
    )


def complex_sum(left: Pair, right: Pair, alpha: float = 1) -> Pair:
    """PyTorch multiplies by a complex `alpha`, so a part that is not finite spoils the other."""
    require(not isinstance(alpha, complex), "a real alpha")
    (a, b), (c, d) = left, right
    return (
        fill_unless(d.abs() < math.inf, a + alpha * c, math.nan),
        fill_unless(c.abs() < math.inf, b + alpha * d, math.nan),
    )


def quotient(left: Pair, right: Pair) -> Pair:
    """As PyTorch does, this uses Smith's method, which squares nothing and so does not overflow."""
    (a, b), (c, d) = left, right
    is_wide = c.abs() >= d.abs()
    larger, smaller = torch.where(is_wide, c, d), torch.where(is_wide, d, c)
    ratio = fill_unless(larger != 0, smaller / larger, 0)
    divisor = fill_unless(larger != 0, larger + smaller * ratio, 0)
    return (
        torch.where(is_wide, a + b * ratio, a * ratio + b) / divisor,
        torch.where(is_wide, b - a * ratio, b * ratio - a) / divisor,
    )


def complex_reciprocal(z: Pair) -> Pair:
    return quotient(parts(1, z[0].dtype), z)


def from_polar(size: Tensor, angle: Tensor) -> Pair:
    return size * angle.cos(), size * angle.sin()


def complex_exp(z: Pair) -> Pair:
    """A real number stays real even if the result overflows."""
    real, imaginary = from_polar(z[0].exp(), z[1])
    return real, fill_unless(z[1] != 0, imaginary, 0)


def complex_log(z: Pair) -> Pair:
    return torch.hypot(*z).log(), torch.atan2(z[1], z[0])


def complex_sqrt(z: Pair) -> Pair:
    """The larger part of the root is found first, since its formula does not cancel."""
    a, b = z
    larger = (torch.hypot(a, b) / 2 + a.abs() / 2).sqrt()
    smaller = fill_unless(larger != 0, b.abs() / larger / 2, 0)
    return torch.where(a < 0, smaller, larger), torch.where(a < 0, larger, smaller).copysign(b)


def complex_sigmoid(z: Pair) -> Pair:
    real, imaginary = complex_exp((-z[0], -z[1]))
    return complex_reciprocal((1 + real, imaginary))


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
