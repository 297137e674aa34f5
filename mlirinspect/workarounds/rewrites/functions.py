"""Elementwise functions of floats: inverse, hyperbolic and special ones.

Each formula keeps its relative accuracy near zero, and does not overflow before its result does.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from mlirinspect.workarounds.rewrites.common import fill_unless, floating, name_of, require
from mlirinspect.workarounds.rewrites.registry import rewrite


def polynomial(x: Tensor, coefficients: Sequence[float]) -> Tensor:
    """The constant term comes first."""
    total = torch.full_like(x, coefficients[-1])
    for each in reversed(coefficients[:-1]):
        total = total * x + each
    return total


def is_negative(x: Tensor) -> Tensor:
    """True for -0.0 too."""
    return (x < 0) | (x.reciprocal() < 0) if x.is_floating_point() else x < 0


def with_sign_of(sign: Tensor, size: Tensor) -> Tensor:
    return torch.where(is_negative(sign), size * -1, size)


@rewrite("signbit")
def signbit_by_reciprocal(x: Tensor) -> Tensor:
    """A comparison of the number and its reciprocal with zero."""
    return is_negative(x)


@rewrite("copysign")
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
    return torch.atan(x / ((1 - x) * (1 + x)).sqrt())


@rewrite("acos")
def acos_by_atan(x: Tensor) -> Tensor:
    """`2 * atan(sqrt((1 - x) / (1 + x)))`."""
    x = floating(x)
    return 2 * torch.atan(((1 - x) / (1 + x)).sqrt())


@rewrite("atan2")
def atan2_by_atan(y: Tensor, x: Tensor) -> Tensor:
    """`atan(y / x)`, moved to the right quadrant."""
    y, x = (floating(each.to(torch.result_type(y, x))) for each in (y, x))
    # 0 / 0 and inf / inf have an angle too.
    slope = torch.where(y.abs() == x.abs(), (y != 0).to(y.dtype), y.abs() / x.abs())
    angle = torch.atan(slope)
    return with_sign_of(y, torch.where(is_negative(x), math.pi - angle, angle))


@rewrite("angle")
def angle_of_real(x: Tensor) -> Tensor:
    """Pi for negative numbers, and zero for others."""
    x = floating(x)
    return torch.where(x == x, (x < 0).to(x.dtype) * math.pi, x)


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
    long, short = torch.maximum(x.abs(), y.abs()), torch.minimum(x.abs(), y.abs())
    ratio = fill_unless(short != long, short / long, 1)
    is_finite = (x.abs() != math.inf) & (y.abs() != math.inf)
    return fill_unless(is_finite, long * (1 + ratio * ratio).sqrt(), math.inf)


@rewrite("fmax fmin")
def fmax_by_where(op: Any, x: Tensor, y: Tensor) -> Tensor:
    """A comparison that passes over NaN."""
    return torch.where((x > y if name_of(op) == "fmax" else x < y) | (y != y), x, y)


@rewrite("isfinite")
def isfinite_by_comparison(x: Tensor) -> Tensor:
    """`abs(x) < inf`."""
    return floating(x).abs() < math.inf


@rewrite("pow.Scalar")
def power_of_tensor(base: float, exponent: Tensor) -> Tensor:
    """A power whose base is a tensor."""
    dtype = torch.result_type(base, exponent)
    return torch.full(exponent.shape, base, dtype=dtype).pow(exponent.to(dtype))


def scaled_erfc(x: Tensor) -> Tensor:
    """`exp(x*x) * erfc(x)`, by a continued fraction from 1 up."""
    fraction = x
    for n in range(40, 0, -1):
        fraction = x + (n / 2) / fraction
    near = (x * x).exp() * (1 - x.erf())
    return torch.where(x < 1, near, 1 / math.sqrt(math.pi) / fraction)


@rewrite("erfc")
def erfc_by_erf(x: Tensor) -> Tensor:
    """`1 - erf(x)`, or a continued fraction where that would cancel."""
    x = floating(x)
    return torch.where(x < 1, 1 - x.erf(), (-x * x).exp() * scaled_erfc(x))


@rewrite("special_erfcx")
def erfcx_by_fraction(x: Tensor) -> Tensor:
    """A continued fraction, or `exp(x*x) * (1 - erf(x))` below 1."""
    return scaled_erfc(floating(x))


@rewrite("special_log_ndtr")
def log_ndtr_by_erfcx(x: Tensor) -> Tensor:
    """The logarithm of a scaled `erfc`."""
    t = floating(x) / math.sqrt(2)
    tail = scaled_erfc(t.abs()) / 2
    return torch.where(t < 0, tail.log() - t * t, torch.log1p(-tail * (-t * t).exp()))


@rewrite("erfinv")
def erfinv_by_newton(x: Tensor) -> Tensor:
    """A first guess, and Newton's steps on `erf`."""
    size = floating(x).abs()
    # erf(y)**2 is about 1 - exp(-4 * y*y / pi).
    root = (torch.log1p(-size) + torch.log1p(size)).abs().sqrt() * (math.sqrt(math.pi) / 2)
    for _ in range(4):
        scaled = scaled_erfc(root)
        # In the tail, the steps are on log(erfc), which is nearly a parabola.
        far = (scaled.log() - root * root - (1 - size).log()) * scaled
        near = (size - root.erf()) * (root * root).exp()
        root = root + torch.where(size < 0.5, near, far) * (math.sqrt(math.pi) / 2)
    root = torch.where(size < 1e-4, size * (math.sqrt(math.pi) / 2), root)
    return with_sign_of(x, fill_unless(size != 1, root, math.inf))


@rewrite("lgamma")
def lgamma_by_stirling(x: Tensor) -> Tensor:
    """Stirling's series, eight steps further up, and the reflection formula."""
    given = floating(x)
    x = given.double()
    z = torch.where(x < 0, 1 - x, x)
    far = z + 8
    series = polynomial(1 / far / far, [1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188]) / far
    steps = sum((z + n).log() for n in range(8))
    result = (far - 0.5) * far.log() - far + math.log(2 * math.pi) / 2 + series - steps
    reflected = math.log(math.pi) - ((x - x.floor()) * math.pi).sin().log() - result
    result = torch.where(x < 0, reflected, result)
    return fill_unless(x.abs() != math.inf, result, math.inf).to(given.dtype)


@rewrite("digamma")
def digamma_by_series(x: Tensor) -> Tensor:
    """Its asymptotic series, eight steps further up, and the reflection formula."""
    given = floating(x)
    x = given.double()
    z = torch.where(x < 0, 1 - x, x)
    far = z + 8
    series = polynomial(1 / far / far, [0, 1 / 12, -1 / 120, 1 / 252, -1 / 240, 1 / 132])
    result = far.log() - 0.5 / far - series - sum(1 / (z + n) for n in range(1, 8)) - 1 / z
    turn = (x - x.floor()) * math.pi
    reflected = fill_unless(turn != 0, result - math.pi * turn.cos() / turn.sin(), math.nan)
    return torch.where(x < 0, reflected, result).to(given.dtype)


@rewrite("fake_quantize_per_channel_affine_cachemask")
def fake_quantize_by_arithmetic(
    x: Tensor, scales: Tensor, zeros: Tensor, axis: int, low: int, high: int
) -> tuple[Tensor, Tensor]:
    """A rounding and a clamp."""
    require(x.dtype == torch.float32 and not zeros.is_floating_point(), "whole zero points")
    level = (x.movedim(axis, -1) * (1 / scales)).round() + zeros.float()
    result = (level.clamp(low, high) - zeros.float()) * scales
    return result.movedim(-1, axis), ((low <= level) & (level <= high)).movedim(-1, axis)


@rewrite("quantize_per_channel")
def quantize_by_arithmetic(
    x: Tensor, scales: Tensor, zeros: Tensor, axis: int, low: int, high: int, dtype: Any
) -> Tensor:
    """A rounding and a clamp."""
    level = (x.movedim(axis, -1).float() * (1 / scales).float()).round() + zeros.float()
    return level.clamp(low, high).movedim(-1, axis).to(torch.int32).to(dtype)


@rewrite("dequantize_per_channel")
def dequantize_by_arithmetic(
    x: Tensor, scales: Tensor, zeros: Tensor | None, axis: int, *_: Any, out_dtype: Any = None
) -> Tensor:
    """`(x - zero_point) * scale`."""
    moved = x.movedim(axis, -1).float()
    shifted = moved if zeros is None else moved - zeros.float()
    return (shifted * scales.float()).movedim(-1, axis).to(out_dtype or torch.float32)
