"""Removes a property from IR: edits the arguments, and has the compiler infer what follows."""

import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from mlirinspect.diagnose.experiments import Experiments
from mlirinspect.diagnose.inference import Inference
from mlirinspect.diagnose.root_causes.inputs import Axis, Input, dependents
from mlirinspect.diagnose.root_causes.trials import Changed
from mlirinspect.ir import roles
from mlirinspect.ir.functions import replace_op, retype_tensors, retype_values, with_signature
from mlirinspect.ir.graph import Graph
from mlirinspect.ir.lexer import dictionary, entries
from mlirinspect.ir.model import Module, Op, Value
from mlirinspect.ir.tensors import TensorType, map_tensor_types, tensor_type
from mlirinspect.ir.text import dialect_of
from mlirinspect.records.pipeline.files import shipped_pipeline_file
from mlirinspect.wording import joined

_USUAL_SIZE = 8
_MOST_SIZES = 4
_OPS_AT_A_TIME = 500
_SYMBOLIC = ("torch.bind_symbolic_shape", "torch.symbolic_int")
_DTYPE_ASSERTION = "torch.aten._assert_tensor_metadata"
_OTHER_CONSTANTS = {"!torch.float": "2.5 : f64", "!torch.bool": "false"}


class InIR:
    def __init__(self, source: Graph, experiments: Experiments) -> None:
        self._source = source
        self._experiments = experiments
        self._origins = experiments.lowering.origins

    def with_static(self, choices: Iterable[Sequence[Axis]]) -> Iterator[Changed | None]:
        """IR has no example, so the size is 8, or else one that the IR has and its ops accept."""
        values = (value for op in self._source.ops.values() for value in op.operands)
        shapes = (tensor.shape for value in values if (tensor := tensor_type(value.type)))
        known = (size for shape in shapes for size in shape if size and size > 1)
        sizes = list(dict.fromkeys([_USUAL_SIZE, *known]))[:_MOST_SIZES]
        # Loading the shape functions takes longer than using them, so small modules go together.
        choices, count = iter(choices), max(1, _OPS_AT_A_TIME // len(self._source.ops))
        while batch := list(itertools.islice(choices, count)):
            valid: list[Module | None] = [None] * len(batch)
            for size in sizes:
                left = [index for index, module in enumerate(valid) if not module]
                refined = self._refined([self._resized(batch[index], size) for index in left])
                for index, module in zip(left, refined, strict=True):
                    valid[index] = module
            yield from map(self._changed, valid)

    def with_constants(
        self, integer: int, choices: Iterable[Sequence[Input]]
    ) -> Iterator[Changed | None]:
        constants = {"!torch.int": f"{integer} : i64", **_OTHER_CONSTANTS}
        for scalars in choices:
            module = self._without(scalars, constants)
            if used := [each for each in scalars if self._source.users(each.value)]:
                values = dict.fromkeys(constants[each.value.type].split()[0] for each in used)
                how = f"the constant {joined(list(values))} there"
                yield self._changed(self._refined([module])[0], how)
            else:
                how = f"{'it' if len(scalars) == 1 else 'them'} left out"
                yield Changed(module, self._origins, how=how)

    def with_dtype(self, inputs: Sequence[Input], element: str, *, weights: bool) -> Changed | None:
        def swap(tensor: TensorType) -> TensorType:
            is_old = tensor.element == inputs[0].element
            return replace(tensor, element=element) if is_old else tensor

        source = self._source
        module = retype_tensors(source.module, swap) if weights else self._retyped(inputs, swap)
        # These record the old dtypes, and a new export would record the new ones.
        module = module.rewrite(lambda op: [] if op.name == _DTYPE_ASSERTION else [op])
        control, inferred = Inference(self._experiments).retyped([source.module, module])
        return Changed(inferred, self._origins, control=control) if inferred and control else None

    def _retyped(self, inputs: Sequence[Input], swap: Callable[[TensorType], TensorType]) -> Module:
        """Retype the inputs, and all that they hand their type on to."""
        source = self._source
        ops = {op for each in inputs for op in dependents(source, each, same_dtype=True)}
        # Torch ops promote their operands. In other dialects a constant beside them must follow.
        producers = (source.producer(value) for op in ops for value in op.operands)
        constants = {
            op
            for op in filter(None, producers)
            if roles.is_constant(op.name) and dialect_of(op.name) != "torch"
        }
        values = {each.value for each in inputs} | {v for op in ops | constants for v in op.results}
        module = source.module
        for op in constants:
            module = replace_op(
                module, op, replace(op, properties=map_tensor_types(op.properties, swap))
            )
        return retype_values(
            module, lambda v: Value(v.id, map_tensor_types(v.type, swap)) if v in values else v
        )

    def _changed(self, refined: Module | None, how: str = "") -> Changed | None:
        return Changed(refined, self._origins, control=self._control, how=how) if refined else None

    def _resized(self, axes: Sequence[Axis], size: int) -> Module:
        types = {each.input.value: each.input.tensor for each in axes}
        for each, dimension in axes:
            tensor = types[each.value]
            assert tensor
            shape = (*tensor.shape[:dimension], size, *tensor.shape[dimension + 1 :])
            types[each.value] = tensor.with_shape(shape)
        module = retype_values(
            self._source.module, lambda v: Value(v.id, str(types[v])) if v in types else v
        )
        # An export has these only for as long as a size is dynamic.
        arguments = (v for op in Graph(module).functions for v in op.regions[0][0].arguments)
        if any("?" in each.type for each in arguments):
            return module
        return module.rewrite(lambda op: [] if op.name in _SYMBOLIC else [op])

    def _without(self, scalars: Sequence[Input], constants: Mapping[str, str]) -> Module:
        module, values = self._source.module, {each.value for each in scalars}
        for function in dict.fromkeys(each.function for each in scalars):
            block, *later = function.regions[0]
            made = (
                _constant(each, constants[each.type])
                for each in block.arguments
                if each in values and self._source.users(each)
            )
            body = (replace(block, ops=(*made, *block.ops)), *later)
            kept = [each for each in block.arguments if each not in values]
            edited = with_signature(replace(function, regions=(body,)), kept)
            module = replace_op(module, function, edited)
        return module

    @cached_property
    def _control(self) -> Module:
        return self._refined([self._source.module])[0] or self._source.module

    def _refined(self, modules: Sequence[Module]) -> list[Module | None]:
        symbols = [list(each.root.children) for each in modules]
        if len(modules) > 1 and all(len(each) == 1 for each in symbols):
            named = (_renamed(function, f"copy{n}") for n, (function,) in enumerate(symbols))
            if done := self._refine(modules[0].with_symbols(named)):
                module, invalid = done
                copies = (Graph(module).symbols[f"copy{n}"] for n in range(len(modules)))
                return [
                    None if roles.symbol_name(each) in invalid else module.with_symbols([each])
                    for each in copies
                ]
        return [done[0] if done and not done[1] else None for done in map(self._refine, modules)]

    def _refine(self, module: Module) -> tuple[Module, Collection[str | None]] | None:
        """Refine the types, and name the functions in which an op is sure to refuse its shapes."""
        *stages, other, cleanup = shipped_pipeline_file("inference/refinement.toml").stages
        dialects = {dialect_of(op.name) for op in module.walk()}
        stage = next((each for each in stages if dialects & set(each.dialects)), other)
        refined = self._experiments.lower(module, stage.passes)
        if not refined or "torch" not in stage.dialects:
            return (refined, ()) if refined else None
        invalid = {roles.symbol_name(each) for each in refined.root.children if _raises(each)}
        cleaned = self._experiments.lower(refined, cleanup.passes)
        return (cleaned, invalid) if cleaned else None


def can_be_constant(scalar: Input, source: Graph) -> bool:
    return scalar.value.type in ("!torch.int", *_OTHER_CONSTANTS) or not source.users(scalar.value)


def _constant(value: Value, text: str) -> Op:
    name = value.type.replace("!torch.", "torch.constant.")
    return Op(name, results=(value,), properties=f"value = {text}")


def _renamed(function: Op, name: str) -> Op:
    named = entries(function.properties) | {"sym_name": f'"{name}"'}
    return replace(function, properties=dictionary(named))


def _raises(function: Op) -> bool:
    calculations = (op for op in function.walk() if op.name == "torch.shape.calculate")
    return any(
        op.name == "torch.prim.RaiseException" for each in calculations for op in each.children
    )
