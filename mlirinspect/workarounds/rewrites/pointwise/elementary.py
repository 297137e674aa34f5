"""Elementwise functions of floats, above all the inverse and hyperbolic ones.

Each formula keeps its relative accuracy near zero, and does not overflow before its result does.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from mlirinspect.workarounds.rewrites.common import (
    fill_unless,
    floating,
    full_precision,
    in_common_dtype,
    is_number,
    name_of,
)
from mlirinspect.workarounds.rewrites.registry import rewrite

_SIGN_OF_NAN = "NaN counts as positive. IEEE 754 leaves the sign of a computed NaN open."


def polynomial(x: Tensor, coefficients: Sequence[float]) -> Tensor:
    """The constant term comes first."""
    total = torch.full_like(x, coefficients[-1])
    for each in reversed(coefficients[:-1]):
        total = total * x + each
    return total


def is_negative(x: Tensor) -> Tensor:
    """The number -0.0 counts as negative."""
    return (x < 0) | (x.reciprocal() < 0) if x.is_floating_point() else x < 0


def ratio_of_sizes(x: Tensor, y: Tensor) -> Tensor:
    """A compiler may multiply by `1 / y`, which overflows if `y` is subnormal."""
    scale = fill_unless(y >= 2.0**-100, torch.ones_like(y), 2.0**60)
    return x / (y * scale) * scale


def with_sign_of(sign: Tensor, size: Tensor) -> Tensor:
    return torch.where(is_negative(sign), size * -1, size)


@rewrite("signbit", note=_SIGN_OF_NAN)
def signbit_by_reciprocal(x: Tensor) -> Tensor:
    """A comparison of the number and its reciprocal with zero."""
    return is_negative(x)


@rewrite("copysign", note=_SIGN_OF_NAN)
def copysign_by_where(x: Tensor, sign: Any) -> Tensor:
    """A choice between the absolute value and its negation."""
    size = floating(x.to(torch.result_type(x, sign))).abs()
    return with_sign_of(sign, size) if isinstance(sign, Tensor) else size * math.copysign(1, sign)


@rewrite("log1p")
def log1p_by_log(x: Tensor) -> Tensor:
    """`log(1 + x)`, corrected for the rounding of `1 + x`."""
    x = floating(x)
    rounded = x + 1
    corrected = torch.where(rounded == 1, x, rounded.log() * (x / (rounded - 1)))
    return torch.where(x.abs() < 0.5, corrected, rounded.log())


@rewrite("expm1")
def expm1_by_series(x: Tensor) -> Tensor:
    """`exp(x) - 1`, or its series near zero."""
    x = floating(x)
    series = x * polynomial(x, [1 / math.factorial(n) for n in range(1, 10)])
    return torch.where(x.abs() < 0.125, series, x.exp() - 1)


@rewrite("atan")
def atan_by_series(x: Tensor) -> Tensor:
    """Its series, after halving the angle twice."""
    x = floating(x)
    is_steep = x.abs() > 1
    slope = torch.where(is_steep, x.abs().reciprocal(), x.abs())
    for _ in range(2):
        slope = slope / ((slope * slope + 1).sqrt() + 1)
    angle = 4 * slope * polynomial(slope * slope, [(-1) ** n / (2 * n + 1) for n in range(8)])
    return with_sign_of(x, torch.where(is_steep, math.pi / 2 - angle, angle))


@rewrite("asin")
def asin_by_atan(x: Tensor) -> Tensor:
    """`atan(x / sqrt(1 - x*x))`."""
    x = floating(x)
    return torch.atan(x / ((1 - x).sqrt() * (1 + x).sqrt()))


@rewrite("acos")
def acos_by_atan(x: Tensor) -> Tensor:
    """`2 * atan(sqrt((1 - x) / (1 + x)))`."""
    x = floating(x)
    return 2 * torch.atan(((1 - x) / (1 + x)).sqrt())


@rewrite("atan2")
def atan2_by_atan(y: Tensor, x: Tensor) -> Tensor:
    """`atan(y / x)`, moved to the right quadrant."""
    y, x = map(floating, in_common_dtype(y, x))
    # 0 / 0 and inf / inf have an angle too.
    slope = torch.where(y.abs() == x.abs(), (y != 0).to(y.dtype), ratio_of_sizes(y.abs(), x.abs()))
    angle = torch.atan(slope)
    return with_sign_of(y, torch.where(is_negative(x), math.pi - angle, angle))


@rewrite("angle")
def angle_of_real(x: Tensor) -> Tensor:
    """Pi for negative numbers, and zero for others."""
    x = floating(x)
    return torch.where(is_number(x), (x < 0).to(x.dtype) * math.pi, x)


@rewrite("sinh")
def sinh_by_exp(x: Tensor) -> Tensor:
    """`(exp(x) - exp(-x)) / 2`, or its series near zero."""
    x = floating(x)
    series = x * polynomial(x * x, [1 / math.factorial(n) for n in range(1, 11, 2)])
    root = (x / 2).exp()
    return torch.where(x.abs() < 0.25, series, root / 2 * root - 0.5 / root / root)


@rewrite("cosh")
def cosh_by_exp(x: Tensor) -> Tensor:
    """`(exp(x) + exp(-x)) / 2`."""
    root = (floating(x).abs() / 2).exp()
    return root / 2 * root + 0.5 / root / root


@rewrite("tanh")
def tanh_by_expm1(x: Tensor) -> Tensor:
    """A quotient of `expm1`."""
    fallen = torch.expm1(floating(x).abs() * -2)
    return with_sign_of(x, fallen / (-2 - fallen))


@rewrite("asinh")
def asinh_by_log(x: Tensor) -> Tensor:
    """`log(x + sqrt(x*x + 1))`."""
    size = floating(x).abs()
    near = torch.log1p(size + size * size / (1 + (size * size + 1).sqrt()))
    far = size.log() + (1 + (1 + 1 / size / size).sqrt()).log()
    return with_sign_of(x, torch.where(size < 2, near, far))


@rewrite("acosh")
def acosh_by_log(x: Tensor) -> Tensor:
    """`log(x + sqrt(x*x - 1))`."""
    x = floating(x)
    near = torch.log1p(x - 1 + (x - 1).sqrt() * (x + 1).sqrt())
    return torch.where(x < 2, near, x.log() + (1 + (1 - 1 / x / x).sqrt()).log())


@rewrite("atanh")
def atanh_by_log(x: Tensor) -> Tensor:
    """`(log1p(x) - log1p(-x)) / 2`."""
    x = floating(x)
    return (torch.log1p(x) - torch.log1p(-x)) / 2


@rewrite("hypot")
def hypot_by_sqrt(x: Tensor, y: Tensor) -> Tensor:
    """The longer side times `sqrt(1 + ratio*ratio)`."""
    x, y = map(floating, in_common_dtype(x, y))
    long, short = torch.maximum(x.abs(), y.abs()), torch.minimum(x.abs(), y.abs())
    ratio = fill_unless(short != long, ratio_of_sizes(short, long), 1)
    is_finite = (x.abs() != math.inf) & (y.abs() != math.inf)
    return fill_unless(is_finite, long * (1 + ratio * ratio).sqrt(), math.inf)


@rewrite("fmax fmin", takes="op")
def fmax_by_where(op: Any, x: Tensor, y: Tensor) -> Tensor:
    """A comparison that passes over NaN."""
    return torch.where((x > y if name_of(op) == "fmax" else x < y) | (y != y), x, y)


@rewrite("isfinite")
def isfinite_by_comparison(x: Tensor) -> Tensor:
    """`abs(x) < inf`."""
    return (x if x.is_floating_point() else floating(x)).abs() < math.inf


@rewrite("pow.Scalar")
def power_of_tensor(base: float, exponent: Tensor) -> Tensor:
    """A power whose base is a tensor."""
    dtype = full_precision(exponent.to(torch.result_type(base, exponent))).dtype
    return torch.full(exponent.shape, base, dtype=dtype).pow(exponent.to(dtype))
