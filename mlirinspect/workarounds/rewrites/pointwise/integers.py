"""Integer, unsigned and boolean arithmetic."""

import math
from typing import Any

import torch
from torch import Tensor

from mlirinspect.workarounds.rewrites.common import (
    fill_unless,
    full_precision,
    in_common_dtype,
    is_integer,
    map_tensors,
    name_of,
    require,
    tensors_in,
)
from mlirinspect.workarounds.rewrites.registry import Rank, rewrite


def as_signed(x: Tensor) -> Tensor:
    """The mask gives the right value even if the compiler extends the sign."""
    return x.to(torch.int32) & 255 if x.dtype == torch.uint8 else x


@rewrite("neg")
def negate_by_product(x: Tensor) -> Tensor:
    """`x * -1`."""
    require(is_integer(x), "integers")
    return x * -1


@rewrite("abs")
def abs_by_where(x: Tensor) -> Tensor:
    """A choice between `x` and `x * -1`."""
    require(is_integer(x), "integers")
    return torch.where(x < 0, x * -1, x) if x.is_signed() else x


@rewrite("add.Tensor add.Scalar sub.Tensor sub.Scalar rsub.Tensor rsub.Scalar", takes="op")
def add_by_sum(op: Any, x: Tensor, y: Any, alpha: int = 1) -> Tensor:
    """A sum over the stacked operands, for a compiler that adds 64-bit integers in 32 bits."""
    require(torch.result_type(x, y) == torch.int64, "64-bit integers")
    x, y = in_common_dtype(y, x) if name_of(op) == "rsub" else in_common_dtype(x, y)
    factor = alpha if name_of(op) == "add" else -alpha
    return torch.stack(torch.broadcast_tensors(x, y if factor == 1 else y * factor)).sum(0)


@rewrite(rank=Rank.AROUND_THE_OP, takes="op")
def unsigned_in_int32(op: Any, *args: Any, **kwargs: Any) -> Any:
    """The same op on int32, with the bytes masked so that they cannot be read as signed."""
    require(any(each.dtype == torch.uint8 for each in tensors_in(args)), "a uint8 operand")
    dtypes = iter([each.dtype for each in tensors_in(op(*args, **kwargs))])
    return map_tensors(lambda x: x.to(next(dtypes)), op(*map_tensors(as_signed, args), **kwargs))


@rewrite("_to_copy convert_element_type", takes="op")
def cast_to_bool_by_comparison(op: Any, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    """`x != 0`."""
    require(op(x, *args, **kwargs).dtype == torch.bool, "a cast to bool")
    return x != 0


@rewrite("_to_copy convert_element_type", takes="op")
def cast_from_bool_by_where(op: Any, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    """A choice between one and zero."""
    require(x.dtype == torch.bool, "a cast from bool")
    return fill_unless(x, torch.ones(x.shape, dtype=op(x, *args, **kwargs).dtype), 0)


@rewrite("__and__ __or__ __xor__ __lshift__ __rshift__", takes="op")
def operator_by_name(op: Any, x: Tensor, y: Any) -> Tensor:
    """The bitwise op that the operator stands for."""
    name = name_of(op).strip("_").replace("lshift", "left_shift").replace("rshift", "right_shift")
    return getattr(torch, f"bitwise_{name}")(*in_common_dtype(x, y))


@rewrite("pow.Tensor_Scalar")
def power_by_squaring(x: Tensor, exponent: float) -> Tensor:
    """Repeated squaring."""
    require(0 <= exponent <= 64 and exponent == int(exponent), "a whole exponent up to 64")
    x = full_precision(x.to(torch.result_type(x, exponent)))
    result = torch.ones_like(x)
    for bit in f"{int(exponent):b}":
        result = result * result * x if bit == "1" else result * result
    return result


@rewrite("pow.Tensor_Tensor")
def integer_power_by_squaring(x: Tensor, exponent: Tensor) -> Tensor:
    """Repeated squaring, for each bit of the exponent."""
    require(is_integer(x) and is_integer(exponent), "integers")
    x, exponent = in_common_dtype(x, exponent)
    result, square = torch.ones_like(x), x
    # Powers of odd numbers repeat, and those of even ones vanish, within the type's bits.
    for bit in range(torch.iinfo(x.dtype).bits - x.is_signed()):
        result = torch.where(exponent & (1 << bit) != 0, result * square, result)
        square = square * square
    return fill_unless((exponent >= 0) | (x.abs() == 1), result, 0)


@rewrite("gcd")
def gcd_by_euclid(x: Tensor, y: Tensor) -> Tensor:
    """Euclid's algorithm, unrolled for as many steps as the type can need."""
    x, y = torch.broadcast_tensors(*(each.abs() for each in in_common_dtype(x, y)))
    bits = torch.iinfo(torch.result_type(x, y)).bits
    for _ in range(math.ceil(bits / math.log2((1 + math.sqrt(5)) / 2)) + 1):
        rest = torch.fmod(x, fill_unless(y != 0, y, 1))
        x, y = torch.where(y != 0, y, x), rest
    return x


@rewrite("lcm")
def lcm_by_gcd(x: Tensor, y: Tensor) -> Tensor:
    """`abs(x / gcd(x, y) * y)`."""
    # As in C++, the product of narrower integers is an int32 until its sign is gone.
    dtype = torch.result_type(x, y)
    x, y = (each.to(torch.promote_types(dtype, torch.int32)) for each in (x, y))
    return (torch.div(x, torch.gcd(x, y).clamp(min=1), rounding_mode="trunc") * y).abs().to(dtype)


@rewrite("mm bmm matmul _int_mm", quadratic="the result times the inner dimension", takes="op")
def matmul_by_sum(op: Any, x: Tensor, y: Tensor, out_dtype: Any = None) -> Tensor:
    """An elementwise product and a sum."""
    require(x.dim() > 1 and y.dim() > 1, "matrices")
    dtype = out_dtype or op(x, y).dtype
    wide = torch.promote_types(dtype, torch.float32) if dtype.is_floating_point else dtype
    return (x.to(wide).unsqueeze(-1) * y.to(wide).unsqueeze(-3)).sum(-2).to(dtype)
