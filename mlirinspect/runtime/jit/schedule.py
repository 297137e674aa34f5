"""Runs a function in linalg op by op: each with a routine of the library, or with its kernel."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from torch_mlir import ir

from mlirinspect.ir.arrays import Array, raw_dtype_of, read_literal, read_number
from mlirinspect.runtime.jit.kernels import Kernels
from mlirinspect.runtime.jit.library import Routine, routine_for
from mlirinspect.toolchain.bindings.modules import walk


class _RoutineCall(NamedTuple):
    routine: Routine
    operands: list[int]
    results: list[int]
    last_uses: list[int]


def can_be_scheduled(function: ir.Operation) -> bool:
    """Between its ops, the values of the function must fit into NumPy arrays."""
    first, *others = function.regions[0].blocks
    values = [*first.arguments, *(each for op in first.operations for each in op.results)]
    return not others and all(_fits_an_array(each.type) for each in values)


class Schedule:
    """A schedule can be called once its `kernels` are compiled. Weights are their arguments."""

    def __init__(self, function: ir.Operation, resources: Mapping[str, memoryview]) -> None:
        self.kernels = Kernels(_symbols_beside(function))
        block = function.regions[0].blocks[0]
        *ops, terminator = (each.operation for each in block.operations)
        numbers = {value: n for n, value in enumerate(block.arguments)}
        self._dtypes = [raw_dtype_of(str(each.type)) for each in block.arguments]
        self._constants: dict[int, Array] = {}
        self._calls: list[_RoutineCall] = []
        for op in ops:
            results = [numbers.setdefault(each, len(numbers)) for each in op.results]
            if op.name == "arith.constant":
                self._constants[results[0]] = value_of(op, resources)
                continue
            routine = routine_for(op)
            routine, inputs = (routine, op.operands) if routine else self.kernels.add(op)
            self._calls.append(
                _RoutineCall(routine, [numbers[each] for each in inputs], results, [])
            )
        self._returned = [numbers[each] for each in terminator.operands]
        last_users = {n: call for call in self._calls for n in (*call.results, *call.operands)}
        for number in last_users.keys() - self._returned:
            last_users[number].last_uses.append(number)

    def __call__(self, inputs: Sequence[Array]) -> list[Array]:
        arguments = (np.asarray(*pair) for pair in zip(inputs, self._dtypes, strict=True))
        values = self._constants | dict(enumerate(arguments))
        with np.errstate(all="ignore"):
            for routine, operands, results, last_uses in self._calls:
                values.update(zip(results, routine([values[n] for n in operands]), strict=True))
                for number in last_uses:
                    del values[number]
        return [np.asarray(values[number], order="C") for number in self._returned]


def _symbols_beside(function: ir.Operation) -> list[ir.Operation]:
    """Leave out the public functions that nothing calls, such as those for other sizes."""
    others = [each.operation for each in function.block.operations if each != function]
    if any(op.name == "func.call" for op in walk(function)):
        return others
    return [op for op in others if op.name != "func.func" or "sym_visibility" in op.attributes]


@cache
def _fits_an_array(type_: ir.Type) -> bool:
    return not isinstance(type_, ir.MemRefType) and raw_dtype_of(str(type_)) is not None


def value_of(constant: ir.Operation, resources: Mapping[str, memoryview]) -> Array:
    value, type_ = constant.attributes["value"], constant.result.type
    dtype = raw_dtype_of(str(type_))
    assert dtype is not None
    if not isinstance(type_, ir.RankedTensorType):
        return read_number(str(value).partition(" : ")[0], dtype)
    if isinstance(value, ir.DenseElementsAttr) and not value.is_splat and dtype.kind in "if":
        return np.asarray(memoryview(value)).view(dtype)
    return read_literal(str(value).replace("xindex>", "xi64>"), resources, dtype)
