"""Elided weights as arguments, with made-up values.

To the search and to the compiler an argument is unknown, so no rewrite and no fold can build a
made-up value into the result. `pytorch/signature.py` turns the arguments back into the constants.
"""

import math
from dataclasses import replace

import numpy as np

from mlirinspect.ir import roles
from mlirinspect.ir.arrays import Array, dtype_of, is_inexact
from mlirinspect.ir.functions import arguments, replace_op, with_signature
from mlirinspect.ir.model import Op, Value
from mlirinspect.ir.printer import RESOURCE
from mlirinspect.ir.tensors import tensor_type
from mlirinspect.reference.program import Program


def with_elided_as_arguments(program: Program) -> tuple[Program, dict[str, Value]]:
    """Also return the new arguments, which come last, by the constants that they stand for."""
    lifted: dict[str, Value] = {}
    standing_in: dict[int, Value] = {}
    for op in program.function.walk():
        if constant := _elided_in(op, program):
            standing_in[op.results[0].id] = lifted.setdefault(constant, op.results[0])
    if not lifted:
        return program, {}

    def edit(op: Op) -> list[Op]:
        if op.results and op.results[0].id in standing_in:
            return []
        return [replace(op, operands=tuple(standing_in.get(v.id, v) for v in op.operands))]

    function = with_signature(program.function, [*arguments(program.function), *lifted.values()])
    module = replace_op(program.module, program.function, function).rewrite(edit)
    return Program(module, program.resources), lifted


def bytes_of(weight: Value) -> int:
    dtype = dtype_of(weight.type)
    return math.prod(_shape_of(weight)) * (dtype.itemsize if dtype else 1)


def made_up_weight(weight: Value, seed: int) -> Array:
    """Draw values that keep a deep model's activations near 1, as a fresh layer's do.

    A vector may be a variance, so it is positive. An integer may be an index, so it is 0 or 1.
    """
    chance, shape, dtype = np.random.default_rng(seed), _shape_of(weight), dtype_of(weight.type)
    if dtype is None or not is_inexact(dtype):
        return chance.integers(0, 2, shape, np.int8).astype(dtype)
    if sum(size > 1 for size in shape) < 2:
        return np.asarray(chance.uniform(0.5, 1, shape)).astype(dtype)
    fan_in = math.prod(shape[1:]) if len(shape) > 2 else max(shape)
    return (chance.standard_normal(shape, np.float32) / math.sqrt(fan_in or 1)).astype(dtype)


def shape_only(weight: Value, _: int) -> Array:
    """Make zeros of the weight's type that take no memory, and serve only for tracing."""
    return np.broadcast_to(np.zeros((), dtype_of(weight.type)), _shape_of(weight))


def resource_of(constant: str) -> str:
    found = RESOURCE.match(constant)
    return found[1] if found else ""


def _shape_of(weight: Value) -> list[int]:
    tensor = tensor_type(weight.type)
    return [size or 0 for size in tensor.shape] if tensor else []


def _elided_in(op: Op, program: Program) -> str | None:
    key = "value" if roles.is_constant(op.name) else "torch.onnx.value"
    constant = roles.attribute(op, key) if len(op.results) == 1 and not op.operands else None
    name = resource_of(constant or "")
    has_data = any(each in program.resources for each in (name, name.strip('"')))
    return constant if name and not has_data else None
