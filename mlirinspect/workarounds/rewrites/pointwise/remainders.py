"""Remainders and floor divisions.

`x - y * trunc(x / y)` is the remainder only for integers. For floats the product is rounded: it
makes 768 of `fmod(1.7e9, 3600)`, which is 800. The exact ways take off multiples of the divisor
that need no rounding, from the largest down, as in long division.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from mlirinspect.workarounds.rewrites.common import (
    fill_unless,
    in_common_dtype,
    is_integer,
    name_of,
    require,
)
from mlirinspect.workarounds.rewrites.registry import rewrite


def rounds_up(rest: Tensor, y: Tensor) -> Tensor:
    """Tell where a truncating division, which left this rest, went above the floor."""
    return (rest != 0) & ((rest < 0) != (y < 0))


@rewrite("floor_divide div.Tensor_mode div.Scalar_mode", drops="that no divisor is zero")
def floor_division_by_truncation(x: Tensor, y: Any, rounding_mode: str | None = "floor") -> Tensor:
    """A truncating division, less one where that rounded up."""
    require(is_integer(x) and is_integer(y) and rounding_mode == "floor", "a floor of integers")
    x, y = in_common_dtype(x, y)
    quotient = torch.div(x, y, rounding_mode="trunc")
    return torch.where(rounds_up(x - quotient * y, y), quotient - 1, quotient)


@rewrite("remainder fmod", takes="op", drops="that no divisor is zero")
def integer_remainder_by_division(op: Any, x: Any, y: Any) -> Tensor:
    """`x - y * trunc(x / y)`, with the sign that the op gives it."""
    require(is_integer(x) and is_integer(y), "integers")
    x, y = in_common_dtype(x, y)
    rest = x - torch.div(x, y, rounding_mode="trunc") * y
    return rest if name_of(op) == "fmod" else torch.where(rounds_up(rest, y), rest + y, rest)


def remainder_of_floats(op: Any, x: Any, y: Any, of_sizes: Callable[..., Tensor]) -> Tensor:
    """`of_sizes` gives the remainder of two finite numbers that are not negative."""
    x, y = in_common_dtype(x, y)
    require(x.is_floating_point(), "floats")
    size = torch.where(x.abs() < y.abs(), x.abs(), of_sizes(x.abs(), y.abs()))
    size = fill_unless((x.abs() < math.inf) & (y.abs() > 0), size, math.nan)
    rest = torch.where(x < 0, -size, size)
    return rest if name_of(op) == "fmod" else torch.where(rounds_up(rest, y), rest + y, rest)


def bits_of_quotient(x: Any, y: Any) -> int:
    """Bound the number of binary digits in the whole part of `x / y`."""
    info = torch.finfo(torch.result_type(x, y))
    least = info.tiny * info.eps if isinstance(y, Tensor) or not 0 < abs(y) < info.max else abs(y)
    return max(math.ceil(math.log2(info.max) - math.log2(least)), 0) + 1


@rewrite("fmod", takes="op")
def fmod_by_remainder(op: Any, x: Tensor, y: Any) -> Tensor:
    """The `remainder` of the absolute values, with the dividend's sign."""
    return remainder_of_floats(op, x, y, torch.remainder)


@rewrite("remainder fmod", takes="op")
def remainder_by_digits(op: Any, x: Any, y: Any) -> Tensor:
    """Long division in float64, 28 bits at a time."""
    dtype = torch.result_type(x, y)
    require(dtype.is_floating_point and dtype != torch.float64, "floats of at most 32 bits")

    def of_sizes(rest: Tensor, divisor: Tensor) -> Tensor:
        # A digit of 28 bits times a divisor of 24 fits the 53 bits of a float64.
        rest, multiples = rest.double(), [divisor.double()]
        for _ in range(bits_of_quotient(x, y) // 28):
            multiples.append(multiples[-1] * 2.0**28)
        for each in reversed(multiples):
            rest = rest - (rest / each + 0.5).floor() * each
        return torch.where(rest < 0, rest + multiples[0], rest).to(dtype)

    return remainder_of_floats(op, x, y, of_sizes)


@rewrite("remainder fmod", takes="op")
def remainder_by_bits(op: Any, x: Any, y: Any) -> Tensor:
    """Long division, one bit at a time."""
    dtype = torch.result_type(x, y)
    require(dtype.is_floating_point and dtype != torch.float64, "floats of at most 32 bits")

    def of_sizes(rest: Tensor, divisor: Tensor) -> Tensor:
        multiples = [divisor]
        for _ in range(bits_of_quotient(x, y)):
            multiples.append(multiples[-1] * 2)
        for each in reversed(multiples):
            rest = torch.where(rest >= each, rest - each, rest)
        return rest

    return remainder_of_floats(op, x, y, of_sizes)
