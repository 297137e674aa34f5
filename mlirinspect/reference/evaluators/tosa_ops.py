"""Evaluates the simpler TOSA ops as the specification defines them.

This tells whether a value went wrong on its way into TOSA or out of it. A result counts only if
it equals either PyTorch's or the compiled code's, so a gap or slip here cannot blame a pass.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mlirinspect.ir import roles
from mlirinspect.ir.arrays import (
    Array,
    DType,
    Resources,
    dtype_of,
    is_inexact,
    read_literal,
    read_number,
)
from mlirinspect.ir.model import Op

_PLAIN: dict[str, Callable[..., Any]] = {
    **{
        name: getattr(np, name)
        for names in (
            "abs add ceil cos equal exp floor greater greater_equal log maximum minimum sin tanh",
            "bitwise_and bitwise_not bitwise_or bitwise_xor",
            "logical_and logical_not logical_or logical_xor reshape tile",
        )
        for name in names.split()
    },
    "sub": np.subtract,
    "pow": np.power,
    "select": np.where,
    "identity": np.asarray,
    "erf": np.vectorize(math.erf),
    "reciprocal": lambda x: 1 / x,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "intdiv": lambda a, b: (a - np.fmod(a, b)) // b,
    # The last operands of these three are shifts and zero points, for quantized values.
    "mul": lambda a, b, *_: a * b,
    "negate": lambda x, *_: -x,
    "matmul": lambda a, b, *_: a @ b,
    "slice": lambda x, start, size: x[tuple(map(slice, start, start + size))],
    "pad": lambda x, widths, fill: np.pad(x, widths.reshape(-1, 2), constant_values=fill.item()),
    "gather": lambda x, indices: np.take_along_axis(x, indices[..., None], 1),
}
_ALONG_AN_AXIS: dict[str, Callable[..., Any]] = {
    "argmax": np.argmax,
    "reverse": np.flip,
    "concat": lambda *parts, axis: np.concatenate(parts, axis),
}
_REDUCTIONS = {"product": "prod"}


def knows(op: Op) -> bool:
    return op.name.startswith(("tosa.", "torch_c.", "tensor.cast"))


def evaluate(op: Op, operands: Sequence[Any], resources: Resources) -> Array:
    """Compute the op's one result.

    Raise LookupError, TypeError or ValueError if that is not known.
    """
    dialect, _, name = op.name.partition(".")
    if roles.is_constant(op.name):
        text = (roles.attribute(op, "values") or "").replace("xindex>", "xi64>")
        return read_literal(text, resources)
    dtype = dtype_of(op.results[0].type)
    if dtype is None:
        raise TypeError(op.results[0].type)
    with np.errstate(all="ignore"):
        result = operands[0] if dialect != "tosa" else _compute(name, op, operands, dtype)
        return np.asarray(result).astype(dtype)


def _compute(name: str, op: Op, operands: Sequence[Array], dtype: DType) -> Any:
    def number(attribute: str) -> Array:
        word, _, type_ = (roles.attribute(op, attribute) or "").partition(" : ")
        return read_number(word, dtype_of(type_) or dtype)

    if name == "cast":
        [value] = operands
        if not is_inexact(value.dtype) or dtype.kind not in "iu":
            return value
        return np.rint(value.astype(float)).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    if name == "clamp":
        return operands[0].clip(number("min_val"), number("max_val"))
    if name == "transpose":
        axes = (roles.attribute(op, "perms") or "").partition(":")[2].rstrip(">")
        return operands[0].transpose([int(axis) for axis in axes.split(",")])
    if name.startswith("reduce_"):
        kind = name.removeprefix("reduce_")
        reduce = getattr(np, _REDUCTIONS.get(kind, kind))
        return reduce(operands[0], int(number("axis")), keepdims=True)
    if name in _ALONG_AN_AXIS:
        return _ALONG_AN_AXIS[name](*operands, axis=int(number("axis")))
    return _PLAIN[name](*operands)
