"""A function of the torch dialect as a `torch.nn.Module`, which `torch.export` can trace.

Its `forward` is the op-by-op evaluator, on tensors. Each op becomes the PyTorch op of its name, so
the graph is the IR again, without what was computed ahead: sizes, and the branches and loops that
depend only on those.
"""

import inspect
import keyword
import math
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from mlirinspect.ir import roles
from mlirinspect.ir.arrays import Array, dtype_of
from mlirinspect.ir.functions import arguments
from mlirinspect.ir.model import Op, Value
from mlirinspect.ir.tensors import is_tensor, tensor_type
from mlirinspect.pytorch.internals import buffer_slots
from mlirinspect.pytorch.interpreter import call, evaluate, operator_name
from mlirinspect.pytorch.interpreter.dialect_ops import OF_THE_SHAPE, READ_A_NUMBER
from mlirinspect.pytorch.model import CannotEvaluate
from mlirinspect.pytorch.nodes import coming_from
from mlirinspect.pytorch.tensors import to_torch
from mlirinspect.records.origin import Origin
from mlirinspect.reference.control_flow import follow, is_control_flow, run_block
from mlirinspect.reference.program import Program
from mlirinspect.wording import first_line
from mlirinspect.workarounds.translation import known
from mlirinspect.workarounds.translation.quantised import ON_QUANTISED

Kernel = Callable[..., Any]
"""A kernel computes an op that PyTorch lacks. Small constant operands come as arrays."""

_MOST_KNOWN_ELEMENTS = 1024


class Untranslatable(CannotEvaluate):
    """An op of the IR has no counterpart in a PyTorch graph."""

    def __init__(self, name: str, why: str, origin: Origin | None) -> None:
        where = f" ({origin.position})" if origin and origin.file else ""
        super().__init__(f"{name}{where} {why}")
        self.origin = origin


class IrModule(torch.nn.Module):  # type: ignore[misc]
    def __init__(
        self,
        program: Program,
        names: Sequence[str],
        origins: Sequence[Origin | None],
        kernels: Mapping[str, Kernel] = {},
        weights: Sequence[Array] = (),
    ) -> None:
        """The function's arguments are those that have `names`, and then the `weights`.

        `kernels` are keyed by the name of the operator.
        """
        super().__init__()
        self._program, self._origins, self._kernels = program, origins, kernels
        self._ahead = known.ops_behind_numbers(program.graph, self._has_kernel)
        self._constants: dict[int, Any] = {}
        self._weights: dict[int, str] = {}
        self.merged_branches = set[Origin | None]()
        """A trace has computed both branches of these ops, since data chooses between them."""
        self._read_constants()
        self._bound = [self._as_buffer(each) for each in weights]
        # An export names the inputs after the parameters of `forward`.
        forward: Any = partial(type(self).results, self)
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        parameters = [inspect.Parameter(each, kind) for each in _as_identifiers(names)]
        self.forward, forward.__signature__ = forward, inspect.Signature(parameters)

    def _read_constants(self) -> None:
        buffers: dict[tuple[str, str], str] = {}
        for op in self._program.module.walk():
            if not roles.is_constant(op.name):
                continue
            [result], tensor = op.results, tensor_type(op.results[0].type)
            is_small = tensor and math.prod(n or 0 for n in tensor.shape) <= _MOST_KNOWN_ELEMENTS
            if not is_tensor(result.type) or (is_small and op in self._ahead):
                [self._constants[op.id]] = evaluate(op, (), self._program.resources)
                continue
            # Tied weights stay one tensor.
            if (key := (op.properties, op.attributes)) not in buffers:
                [array] = evaluate(op, (), self._program.resources)
                buffers[key] = self._as_buffer(array)
            self._weights[op.id] = buffers[key]

    def _as_buffer(self, array: Array) -> str:
        self.register_buffer(name := f"weight{len(buffer_slots(self))}", to_torch(array))
        return name

    def results(self, *inputs: Any) -> tuple[Any, ...]:
        function = self._program.function
        inputs += tuple(getattr(self, each) for each in self._bound)
        given = {
            each.id: tensor if is_tensor(each.type) else tensor.item()
            for each, tensor in zip(self._program.arguments, inputs, strict=True)
        }
        all_inputs = [given.get(each.id) for each in arguments(function)]
        results = run_block(function.regions[0][0], all_inputs, {}, self._apply)
        return tuple(known.as_traced(each) for each in results if each is not None)

    def _apply(self, op: Op, values: Mapping[int, Any]) -> dict[int, Any]:
        if op.id in self._constants:
            return {op.results[0].id: self._constants[op.id]}
        origin = self._origin_of(op)
        try:
            with coming_from(origin):
                results = self._results_of(op, values)
        except Untranslatable:
            raise
        except Exception as error:
            raise Untranslatable(operator_name(op), _why(op, error), origin) from None
        return {each.id: value for each, value in zip(op.results, results, strict=True)}

    def _results_of(self, op: Op, values: Mapping[int, Any]) -> Sequence[Any]:
        if op.id in self._weights:
            weight = getattr(self, self._weights[op.id])
            return [weight if op.name == "torch.vtensor.literal" else weight.clone()]
        operands = [values[each.id] for each in op.operands]
        if operands and torch.is_tensor(operands[0]):
            # A number that is read from a tensor would stay in the graph, even without a user.
            if self._only_chooses_a_branch(op):
                return operands
            if op.name == "torch.prim.If" and torch.compiler.is_exporting():
                return self._both_branches(op, operands[0], values)
        if is_control_flow(op):
            return follow(op, values, self._apply, self._program.graph)
        if self._has_kernel(op):
            made = self._kernels[operator_name(op)](*operands)
            return made[: len(op.results)] if isinstance(made, tuple) else [made]
        if op.name in ON_QUANTISED:
            return [ON_QUANTISED[op.name](*known.as_traced(operands))]
        if roles.packs_list(op.name) or roles.unpacks_list(op.name):
            return call(op, operands)
        if op.name in OF_THE_SHAPE and isinstance(operands[0], np.ndarray):
            dtype = _dtype_of(op.operands[0])
            return call(op, [torch.empty(operands[0].shape, dtype=dtype), *operands[1:]])
        is_ahead = op in self._ahead or op.name == known.SHAPE
        ahead = known.computed_ahead(op, operands, self._program.graph) if is_ahead else None
        results = ahead or call(op, known.as_traced(operands))
        return [_as_declared(*pair) for pair in zip(results, op.results, strict=True)]

    def _only_chooses_a_branch(self, op: Op) -> bool:
        if op.name not in (*READ_A_NUMBER, "torch.aten.Bool.int"):
            return False
        users = self._program.graph.users(op.results[0])
        return all(x.name == "torch.prim.If" or self._only_chooses_a_branch(x) for x in users)

    def _both_branches(self, op: Op, condition: Any, values: Mapping[int, Any]) -> list[Any]:
        self.merged_branches.add(self._origin_of(op))
        made = (run_block(region[0], (), values, self._apply) for region in op.regions)
        pairs = list(zip(*map(known.as_traced, made), strict=True))
        if not all(torch.is_tensor(a) and a.shape == b.shape for a, b in pairs):
            raise ValueError("a tensor chooses between its branches, which give other shapes")
        return [torch.where(condition.reshape(()).bool(), a, b) for a, b in pairs]

    def _origin_of(self, op: Op) -> Origin | None:
        return next((self._origins[each] for each in op.origins), None)

    def _has_kernel(self, op: Op) -> bool:
        return operator_name(op) in self._kernels


def _as_declared(value: Any, declared: Value) -> Any:
    """The dialect lets an op declare another dtype than PyTorch gives, or axes of size 1."""
    if torch.is_tensor(value):
        dtype = _dtype_of(declared)
        value = value if dtype in (None, value.dtype) else value.to(dtype)
    elif isinstance(value, np.ndarray):
        value = (
            value if value.dtype == object else value.astype(dtype_of(declared.type) or value.dtype)
        )
    else:
        return value
    tensor = tensor_type(declared.type)
    if not tensor or None in tensor.shape or len(tensor.shape) == value.ndim:
        return value
    is_fixed = all(isinstance(each, int) for each in value.shape)
    fits = is_fixed and math.prod(value.shape) == math.prod(n or 0 for n in tensor.shape)
    return value.reshape(tensor.shape) if fits else value


def _dtype_of(value: Value) -> Any:
    dtype = dtype_of(value.type)
    return None if dtype is None else getattr(torch, dtype.name)


def _why(op: Op, error: Exception) -> str:
    if type(error).__name__ == "GuardOnDataDependentSymNode":
        what = "chooses its path" if op.regions else "takes a size"
        return f"{what} by the values of a tensor, which a graph cannot follow"
    if isinstance(error, LookupError) and "no such operator" in str(error):
        return "is no operator of PyTorch"
    return f"cannot be traced: {first_line(error)}"


def _as_identifiers(names: Sequence[str]) -> list[str]:
    plain = [re.sub(r"\W|^(?=\d)", "_", each, flags=re.ASCII) for each in names]
    are_usable = len(set(plain)) == len(plain) and not any(map(keyword.iskeyword, plain))
    return plain if are_usable else [f"arg{place}" for place in range(len(names))]
