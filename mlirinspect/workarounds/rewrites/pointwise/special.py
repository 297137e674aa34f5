"""Special functions: error, gamma and Bessel functions and `frexp`, in the operand's own dtype."""

import math
from typing import Any

import torch
from torch import Tensor

from mlirinspect.workarounds.rewrites.common import (
    constant,
    fill_unless,
    floating,
    name_of,
    require,
)
from mlirinspect.workarounds.rewrites.pointwise.elementary import polynomial, with_sign_of
from mlirinspect.workarounds.rewrites.registry import rewrite


def is_before_tail(x: Tensor) -> Tensor:
    """Up to here `1 - erf(x)` keeps enough digits, and from here the fraction converges."""
    return x < (2.5 if x.dtype == torch.float64 else 1)


def off_whole(x: Tensor) -> Tensor:
    """Subtract the nearest whole number from a negative one, without rounding."""
    part = x - x.ceil()
    return torch.where(part < -0.5, part + 1, part)


def scaled_erfc(x: Tensor) -> Tensor:
    """Compute `exp(x*x) * erfc(x)`, by a continued fraction in the tail."""
    fraction = x
    for n in range(40, 0, -1):
        fraction = x + (n / 2) / fraction
    near = (x * x).exp() * (1 - x.erf())
    return torch.where(is_before_tail(x), near, 1 / math.sqrt(math.pi) / fraction)


@rewrite("erfc")
def erfc_by_erf(x: Tensor) -> Tensor:
    """`1 - erf(x)`, or a continued fraction where that would cancel."""
    x = floating(x)
    return torch.where(is_before_tail(x), 1 - x.erf(), (-x * x).exp() * scaled_erfc(x))


@rewrite("special_erfcx")
def erfcx_by_fraction(x: Tensor) -> Tensor:
    """A continued fraction, or `exp(x*x) * (1 - erf(x))` before the tail."""
    return scaled_erfc(floating(x))


@rewrite("special_log_ndtr")
def log_ndtr_by_erfcx(x: Tensor) -> Tensor:
    """The logarithm of a scaled `erfc`."""
    t = floating(x) / math.sqrt(2)
    tail = scaled_erfc(t.abs()) / 2
    return torch.where(t < 0, tail.log() - t * t, torch.log1p(-tail * (-t * t).exp()))


def root_of_erf(size: Tensor, tail: Tensor) -> Tensor:
    """Solve `erf(y) == size` by Newton's steps. `tail` is `1 - size`, without its rounding."""
    # erf(y)**2 is about 1 - exp(-4 * y*y / pi).
    root = (tail * (2 - tail)).log().abs().sqrt() * (math.sqrt(math.pi) / 2)
    for _ in range(4):
        scaled = scaled_erfc(root)
        # In the tail, the steps are on log(erfc), which is nearly a parabola.
        far = (scaled.log() - root * root - tail.log()) * scaled
        near = (size - root.erf()) * (root * root).exp()
        root = root + torch.where(size < 0.5, near, far) * (math.sqrt(math.pi) / 2)
    root = torch.where(size < 1e-6, size * (math.sqrt(math.pi) / 2), root)
    return fill_unless(tail != 0, root, math.inf)


@rewrite("erfinv")
def erfinv_by_newton(x: Tensor) -> Tensor:
    """A first guess, and Newton's steps on `erf`."""
    return with_sign_of(x, root_of_erf(floating(x).abs(), 1 - floating(x).abs()))


@rewrite("special_ndtri")
def ndtri_by_newton(p: Tensor) -> Tensor:
    """A first guess, and Newton's steps on the logarithm of the tail."""
    tail = 2 * torch.minimum(floating(p), 1 - floating(p))
    return with_sign_of(floating(p) - 0.5, root_of_erf(1 - tail, tail) * math.sqrt(2))


@rewrite("lgamma")
def lgamma_by_series(x: Tensor) -> Tensor:
    """Its series around 2, Stirling's series from 8 up, and the reflection formula."""
    x = floating(x)
    z = torch.where(x < 0, 1 - x, x)
    whole = (z + 0.5).floor()
    t = z - whole
    count = 28 if x.dtype == torch.float64 else 16
    zetas = constant(lambda: torch.special.zeta(torch.arange(2, count).double(), 2).tolist())
    terms = [(-1) ** k * zeta / k for k, zeta in enumerate(zetas, 2)]
    rising = math.prod(fill_unless(whole > k, t + k, 1) for k in range(2, 8))
    near = t * polynomial(t, [1 - 0.5772156649015329, *terms]) + torch.log(rising)
    near = near - fill_unless(whole < 2, torch.log1p(t), 0) - fill_unless(whole < 1, t, 1).log()
    series = polynomial(1 / z / z, [1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188]) / z
    far = (z - 0.5) * z.log() - z + math.log(2 * math.pi) / 2 + series
    result = torch.where(z < 8, near, far)
    sine = (off_whole(x).abs() * math.pi).sin()
    result = torch.where(x < 0, math.log(math.pi) - sine.log() - result, result)
    return fill_unless(x.abs() != math.inf, result, math.inf)


@rewrite("digamma")
def digamma_by_series(x: Tensor) -> Tensor:
    """Its asymptotic series, eight steps further up, and the reflection formula."""
    x = floating(x)
    z = torch.where(x < 0, 1 - x, x)
    far = z + 8
    series = polynomial(1 / far / far, [0, 1 / 12, -1 / 120, 1 / 252, -1 / 240, 1 / 132])
    result = far.log() - 0.5 / far - series - sum(1 / (z + n) for n in range(1, 8)) - 1 / z
    turn = off_whole(x) * math.pi
    reflected = fill_unless(turn != 0, result - math.pi * turn.cos() / turn.sin(), math.nan)
    return torch.where(x < 0, reflected, result)


def hurwitz_zeta(s: Any, q: Tensor) -> Tensor:
    """Sum `(q + k) ** -s` for a positive `q`: ten terms, and Euler-Maclaurin's formula after."""
    far = q + 10
    rest, term = far / (s - 1) + 0.5, s / far
    # These are (2k)! over the Bernoulli numbers.
    for k, divisor in enumerate((12, -720, 30240, -1209600, 47900160, -1307674368000 / 691), 1):
        rest, term = rest + term / divisor, term * ((s + 2 * k - 1) / far) * ((s + 2 * k) / far)
    return sum((q + k) ** -s for k in range(10)) + far ** (1 - s) * (rest / far)


def trigamma(x: Tensor) -> Tensor:
    """This follows PyTorch's steps, whose rounding of `pi * x` shows in the result."""
    z = torch.where(x < 0.5, 1 - x, x)
    far = z + 6
    series = (polynomial(1 / far / far, [1, 1 / 6, -1 / 30, 1 / 42]) + 0.5 / far) / far
    total = sum(1 / ((z + k) * (z + k)) for k in range(6)) + series
    sine = (x * math.pi).sin()
    return torch.where(x < 0.5, math.pi**2 / (sine * sine) - total, total)


@rewrite("polygamma")
def polygamma_by_series(order: int, x: Tensor) -> Tensor:
    """The series of Hurwitz's zeta function, split at zero."""
    require(order <= 8, "an order of at most 8")
    if order < 2:
        return trigamma(floating(x)) if order else torch.digamma(x)
    x, s = floating(x), order + 1
    # For a negative x, the terms after zero make one series, and those before it part of another.
    after, before = torch.where(x < 0, x - x.floor(), x), x.ceil() - x
    total = hurwitz_zeta(s, after)
    mirrored = total + (-1) ** s * (hurwitz_zeta(s, before) - hurwitz_zeta(s, 1 - x))
    total = fill_unless((x > 0) | (x != x.floor()), torch.where(x < 0, mirrored, total), math.inf)
    return fill_unless(x != math.inf, total, math.nan) * ((-1) ** s * math.factorial(order))


@rewrite("frexp")
def frexp_by_halving(x: Tensor) -> tuple[Tensor, Tensor]:
    """A binary search for the exponent, which scales by exact powers of two."""
    size, exponent = floating(x).abs(), torch.zeros(x.shape, dtype=torch.int32)
    widest = 9 if x.dtype == torch.float64 else 6
    # The widest step is taken twice, for subnormal numbers.
    for step in (2**bit for bit in (widest, *range(widest, -1, -1))):
        for is_due, by in ((size >= 2.0 ** (step - 1), step), (size < 2.0**-step, -step)):
            size = torch.where(is_due, size * 2.0**-by, size)
            exponent = torch.where(is_due, exponent + by, exponent)
    return with_sign_of(x, size), fill_unless((size > 0) & (size < 1), exponent, 0)


@rewrite(
    "i0 special_i0e special_i1 special_i1e special_modified_bessel_i0 special_modified_bessel_i1",
    takes="op",
)
def bessel_i_by_series(op: Any, x: Tensor) -> Tensor:
    """Its power series, or its asymptotic series from 12 up."""
    order, size = int("i1" in name_of(op)), floating(x).abs()
    powers = [1 / math.factorial(k) / math.factorial(k + order) * 36**k for k in range(24)]
    near = polynomial((size / 12) * (size / 12), powers) * (size / 2 if order else 1)
    terms = [1.0]
    for k in range(1, 18):
        terms.append(terms[-1] * ((2 * k - 1) ** 2 - 4 * order) / (8 * k))
    far = polynomial(1 / size, terms) / (2 * math.pi * size).sqrt()
    if name_of(op).endswith("e"):
        result = torch.where(size < 12, near * (-size).exp(), far)
    else:
        result = torch.where(size < 12, near, far * size.exp())
    return with_sign_of(x, result) if order else result
