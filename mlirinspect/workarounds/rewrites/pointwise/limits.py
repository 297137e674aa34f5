"""Simple ops that compilers get wrong only at the limits: zero, the infinities and NaN.

Other rewrites are written in these ops. So where one is wrong for an infinity, the search finds the
op in it that is to blame, and takes one of these for that op.
"""

import math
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
    require,
)
from mlirinspect.workarounds.rewrites.registry import Rank, rewrite


@rewrite("amax amin max.default min.default max_pool2d", rank=Rank.AROUND_THE_OP, takes="op")
def extreme_with_infinity(op: Any, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    """The same op, and a second one that finds where all elements are infinite."""
    require(x.is_floating_point() and not kwargs, "floats")
    # A compiler may start the search from the last finite number, and so never get beyond it.
    start = -math.inf if "max" in name_of(op) else math.inf
    has_others = op(fill_unless(x == start, torch.zeros_like(x), -math.copysign(1, start)), *args)
    return fill_unless(has_others != 0, op(x, *args), start)


@rewrite("sqrt", rank=Rank.AROUND_THE_OP)
def sqrt_with_nan(x: Tensor) -> Tensor:
    """The same op, and NaN for every negative number."""
    return fill_unless(x >= 0, x.sqrt(), math.nan)


@rewrite("pow.Tensor_Tensor pow.Tensor_Scalar", rank=Rank.AROUND_THE_OP)
def power_of_magnitude(x: Tensor, exponent: Any) -> Tensor:
    """The same op on the base's magnitude, with the sign and the limits put back."""
    require(torch.result_type(x, exponent).is_floating_point, "floats")
    x, y = map(full_precision, in_common_dtype(x, exponent))
    # A compiler may compute `exp(y * log(x))`, which knows no base but a positive, finite one.
    size = x.abs()
    is_plain = (size > 0) & (size < math.inf) & (y.abs() < math.inf)
    limit = fill_unless((size > 1) == (y > 0), torch.full_like(size * y, math.inf), 0)
    power = torch.where(is_plain, fill_unless(is_plain, size, 1).pow(y), limit)
    power = fill_unless(is_number(x) & is_number(y), fill_unless(size != 1, power, 1), math.nan)
    is_whole = y == y.floor()
    is_odd = is_whole & (y / 2 != (y / 2).floor())
    power = torch.where(is_odd & ((x < 0) | (1 / x < 0)), -power, power)
    power = fill_unless(is_whole | (x >= 0) | (x == -math.inf), power, math.nan)
    return fill_unless((y != 0) & (x != 1), power, 1)


@rewrite("reciprocal")
def reciprocal_by_division(x: Tensor) -> Tensor:
    """A division of ones."""
    return torch.ones_like(floating(x)) / floating(x)


@rewrite("maximum minimum", takes="op")
def maximum_by_where(op: Any, x: Tensor, y: Tensor) -> Tensor:
    """A comparison that passes NaN on."""
    x, y = in_common_dtype(x, y)
    return torch.where((x > y if name_of(op) == "maximum" else x < y) | (x != x), x, y)


@rewrite("clamp clamp_min clamp_max", takes="op")
def clamp_by_where(op: Any, x: Tensor, *bounds: Any) -> Tensor:
    """A comparison with each bound."""
    x = x.to(op(x, *bounds).dtype)
    aten = torch.ops.aten
    picks = [aten.minimum] if name_of(op) == "clamp_max" else [aten.maximum, aten.minimum]
    for pick, bound in zip(picks, bounds, strict=False):
        x = x if bound is None else maximum_by_where(pick.default, x, bound)
    return x
