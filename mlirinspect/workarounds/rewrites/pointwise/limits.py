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
    in_common_dtype,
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
