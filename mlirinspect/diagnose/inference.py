"""Asks torch-mlir's shape and dtype functions whether torch ops are valid, and what they return.

Other dialects need none of this: their verifiers check shapes.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import starmap

from mlirinspect.diagnose.experiments import Experiments
from mlirinspect.ir import roles
from mlirinspect.ir.functions import retype_values
from mlirinspect.ir.graph import Graph
from mlirinspect.ir.lexer import dictionary, entries
from mlirinspect.ir.model import Module, Op, Value
from mlirinspect.ir.tensors import Shape, TensorType, tensor_type
from mlirinspect.records.pipeline import Stage
from mlirinspect.records.pipeline.files import shipped_pipeline_file

_Calculations = dict[Op, Op | None]
"""This maps each op to the `calculate` op that the library wrapped it in, if it knows the op."""


class Inference:
    def __init__(self, experiments: Experiments) -> None:
        self._experiments = experiments
        self._stages = shipped_pipeline_file("inference/torch.toml").stages

    def agrees_with(self, module: Module) -> bool:
        """Tell whether the shapes in the module are the ones that its ops really give."""
        [inferred] = self._infer([module], self._stages[0])
        return inferred is not None and _types(inferred) == _types(module)

    def retyped(self, modules: Sequence[Module]) -> list[Module | None]:
        """Give each module the result types that its ops really give, or None if unknown."""
        current: list[Module | None] = list(modules)
        for stage in self._stages:
            inferred = iter(self._infer([each for each in current if each], stage))
            current = [each and next(inferred) for each in current]
        return current

    def contradictions(self, modules: Sequence[Module]) -> list[str | None]:
        """Say for each module what is impossible about the shapes of its ops, if anything is."""
        return [
            next(filter(None, starmap(_contradiction, (each or {}).items())), None)
            for each in self._calculations(modules, self._stages[0])
        ]

    def _infer(self, modules: Sequence[Module], stage: Stage) -> list[Module | None]:
        return [
            None if calculations is None else _answered(each, calculations, stage.name)
            for each, calculations in zip(modules, self._calculations(modules, stage), strict=True)
        ]

    def _calculations(self, modules: Sequence[Module], stage: Stage) -> list[_Calculations | None]:
        """Loading the library takes far longer than using it, so all go in one module."""
        if not any(_torch_ops(each) for each in modules):
            return [{} for _ in modules]
        # An op's number in the batch travels as its origin.
        numbers = {
            (index, op.id): number
            for number, (index, op) in enumerate(
                (index, op) for index, each in enumerate(modules) for op in _torch_ops(each)
            )
        }
        functions = [
            function
            for index, each in enumerate(modules)
            for function in _question(each, index, numbers, stage.name).root.children
        ]
        answer = self._experiments.lower(modules[0].with_symbols(functions), stage.passes)
        if answer is None:
            if len(modules) == 1:
                return [None]
            half = len(modules) // 2
            halves = modules[:half], modules[half:]
            return [each for part in halves for each in self._calculations(part, stage)]
        calculations = {
            origin: op
            for op in answer.walk()
            if op.name == f"torch.{stage.name}.calculate"
            for origin in op.origins
        }
        return [
            {op: calculations.get(numbers[index, op.id]) for op in _torch_ops(each)}
            for index, each in enumerate(modules)
        ]


def _torch_ops(module: Module) -> list[Op]:
    return [
        op
        for op in Graph(module).work
        if op.name.startswith("torch.") and any(tensor_type(value.type) for value in op.results)
    ]


def _types(module: Module) -> list[str]:
    return [value.type for op in module.walk() for value in op.results]


def _question(module: Module, index: int, numbers: dict[tuple[int, int], int], part: str) -> Module:
    """Blank that part of the module's result types, and give the module a name of its own."""
    asked = {value for op in _torch_ops(module) for value in op.results}

    def blank(value: Value) -> Value:
        tensor = tensor_type(value.type)
        if value not in asked or not tensor:
            return value
        inside = f"*,{tensor.element}" if part == "shape" else f"{tensor.sizes},unk"
        return Value(value.id, f"{tensor.container}<{inside}>")

    def mark(op: Op) -> list[Op]:
        number = numbers.get((index, op.id))
        op = replace(op, origins=() if number is None else (number,))
        if roles.is_function(op):
            name = f'"{roles.symbol_name(op)}_{index}"'
            op = replace(op, properties=dictionary(entries(op.properties) | {"sym_name": name}))
        return [op]

    return retype_values(module, blank).rewrite(mark)


def _answered(module: Module, calculations: _Calculations, part: str) -> Module | None:
    if not calculations:
        return module
    types: dict[int, TensorType] = {}
    for op, calculation in calculations.items():
        if not calculation or _always_raises(calculation):
            return None
        for old, new in zip(op.results, calculation.results, strict=True):
            before, after = tensor_type(old.type), tensor_type(new.type.replace("<*,", "<[],"))
            if not before:
                continue
            if not after or ("<*," in new.type if part == "shape" else after.element == "unk"):
                return None
            shape, element = (after, before) if part == "shape" else (before, after)
            types[old.id] = TensorType(before.container, shape.shape, element.element)
    return retype_values(module, lambda v: Value(v.id, str(types[v.id])) if v.id in types else v)


def _contradiction(op: Op, calculation: Op | None) -> str | None:
    if not calculation:
        return None
    if _always_raises(calculation):
        operands = filter(None, (tensor_type(value.type) for value in op.operands))
        return f"it cannot take the sizes {', '.join(each.sizes for each in operands)}".strip()
    for declared, given in zip(op.results, calculation.results, strict=True):
        old, new = tensor_type(declared.type), tensor_type(given.type)
        if old and new and not _can_be_equal(old.shape, new.shape):
            return f"its result is declared as {old.sizes}, but would be {new.sizes}"
    return None


def _can_be_equal(one: Shape, other: Shape) -> bool:
    sizes = zip(one, other, strict=False)
    return len(one) == len(other) and all(None in pair or pair[0] == pair[1] for pair in sizes)


def _always_raises(calculation: Op) -> bool:
    return any(op.name == "torch.prim.RaiseException" for op in calculation.children)
