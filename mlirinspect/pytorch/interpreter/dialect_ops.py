"""The ops of the torch dialect that no PyTorch operator of the same name computes.

Some belong to the dialect alone. Others are TorchScript's arithmetic on numbers, which is written
in Python here so that it takes the symbolic sizes of a trace too.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import torch

from mlirinspect.pytorch.internals import assume

_SCALAR_TYPES = "uint8 int8 int16 int32 int64 half float double chalf cfloat cdouble bool"
_DTYPE_NUMBERS = {getattr(torch, name): n for n, name in enumerate(_SCALAR_TYPES.split())}
_DTYPE_NUMBERS[torch.bfloat16] = 15


def _same(value: Any) -> Any:
    return value


def _nothing(*_: Any) -> None:
    return None


def _assert(condition: Any) -> None:
    assume(condition, lambda: "an assertion of the IR does not hold")


def _as_int(number: Any) -> Any:
    return int(bool(number)) if isinstance(number, torch.SymBool) else torch.sym_int(number)


def _as_bool(number: Any) -> Any:
    return number if isinstance(number, bool | torch.SymBool) else number != 0


def _as_tensor(number: Any) -> torch.Tensor:
    is_float = isinstance(number, float | torch.SymFloat)
    return torch.full((), number, dtype=torch.float64 if is_float else torch.int64)


def _overwrite(value: torch.Tensor, overwritten: torch.Tensor) -> None:
    overwritten.copy_(value)


def _interpolate(x: torch.Tensor, size: Any, scales: Any, mode: str, *settings: Any) -> Any:
    aligns, *others = settings
    aligns = aligns if mode.endswith(("linear", "cubic")) else None
    return torch.nn.functional.interpolate(x, size, scales, mode, aligns, *others)


_ARITHMETIC: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "floordiv", "neg", "pow")},
    **{name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    "div": operator.truediv,
    "remainder": operator.mod,
    "ceil": math.ceil,
    "sqrt": torch.sym_sqrt,
    "__and__": operator.and_,
    "__or__": operator.or_,
}

OF_THE_SHAPE: dict[str, Callable[..., Any]] = {
    "torch.aten.size": lambda x: list(x.shape),
    "torch.aten.size.int": lambda x, dim: x.shape[dim],
    "torch.aten.sym_size.int": lambda x, dim: x.shape[dim],
    "torch.aten.len.Tensor": lambda x: x.shape[0],
    "torch.aten.numel": lambda x: x.numel(),
    "torch.aten.dim": lambda x: x.dim(),
    "torch.prim.dtype": lambda x: _DTYPE_NUMBERS[x.dtype],
    "torch.prim.device": lambda _: "cpu",
    "torch.prim.layout": lambda _: 0,
}
"""These ask a tensor for something that does not depend on its values."""

READ_A_NUMBER: dict[str, Callable[[Any], Any]] = {
    "torch.aten.item": _same,
    "torch.aten._local_scalar_dense": _same,
    "torch.aten.ScalarImplicit": _same,
    "torch.aten.Int.Tensor": _as_int,
    "torch.aten.IntImplicit": _as_int,
    "torch.aten.Float.Tensor": torch.sym_float,
    "torch.aten.FloatImplicit": torch.sym_float,
    "torch.aten.Bool.Tensor": _as_bool,
}
"""Each takes the only element of a tensor, and converts it like this."""

KERNELS: dict[str, Callable[..., Any]] = {
    "torch.constant.none": _nothing,
    "torch.symbolic_int": _nothing,
    "torch.bind_symbolic_shape": _nothing,
    "torch.prim.Uninitialized": _nothing,
    "torch.runtime.assert": _assert,
    "torch.prim.ListConstruct": lambda *items: list(items),
    "torch.prim.TupleConstruct": lambda *items: items,
    "torch.prim.ListUnpack": tuple,
    "torch.prim.TupleUnpack": tuple,
    "torch.prim.TupleIndex": operator.getitem,
    "torch.aten.__getitem__.t": operator.getitem,
    "torch.aten.len.t": len,
    "torch.aten.add.t": operator.add,
    "torch.aten.slice.t": lambda items, *bounds: items[slice(*bounds)],
    "torch.aten.eq.int_list": operator.eq,
    "torch.aten.all.bool": all,
    "torch.aten.any.bool": any,
    "torch.prim.tolist": lambda x, *_: x.tolist(),
    "torch.derefine": _same,
    "torch.prim.unchecked_cast": _same,
    "torch.tensor_static_info_cast": _same,
    "torch.copy.to_tensor": torch.clone,
    "torch.copy.to_vtensor": torch.clone,
    "torch.overwrite.tensor.contents": _overwrite,
    "torch.aten.dequantize.tensor": torch.dequantize,
    # Values have no layout here, and these would object to PyTorch's.
    "torch.aten.view": torch.reshape,
    "torch.aten._unsafe_view": torch.reshape,
    "torch.aten._assert_tensor_metadata": _nothing,
    "torch.aten.__interpolate.size_list_scale_list": _interpolate,
    "torch.prim.NumToTensor.Scalar": _as_tensor,
    "torch.prim.min.int": torch.sym_min,
    "torch.prim.max.int": torch.sym_max,
    "torch.prim.abs.Scalar": abs,
    "torch.aten.__not__": torch.sym_not,
    "torch.aten.Float.Scalar": torch.sym_float,
    **{f"torch.aten.Int.{kind}": _as_int for kind in ("bool", "float", "Scalar")},
    **{f"torch.aten.Bool.{kind}": _as_bool for kind in ("int", "float")},
    **{f"torch.aten.{name}": _ARITHMETIC[name] for name in ("add", "sub", "mul", "div")},
    **{
        f"torch.aten.{name}.{kind}": function
        for name, function in _ARITHMETIC.items()
        for kind in ("int", "float", "bool", "int_float", "float_int")
    },
    **OF_THE_SHAPE,
    **{name: lambda x, to=to: to(x.item()) for name, to in READ_A_NUMBER.items()},
}
