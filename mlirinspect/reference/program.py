"""A function in the torch dialect, and what the reference computes for each of its values."""

import contextlib
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from mlirinspect.errors import InputError
from mlirinspect.ir import roles
from mlirinspect.ir.arrays import Array, Resources, dtype_of, is_inexact
from mlirinspect.ir.edits import cut
from mlirinspect.ir.functions import arguments, replace_op, returned, with_signature
from mlirinspect.ir.graph import Graph
from mlirinspect.ir.model import Module, Op, Value
from mlirinspect.ir.tensors import tensor_type
from mlirinspect.pytorch.model import CannotEvaluate
from mlirinspect.records.values import Rounding
from mlirinspect.reference.control_flow import follow, is_control_flow
from mlirinspect.reference.evaluators import onnx_ops, tosa_ops
from mlirinspect.reference.evaluators.onnx_rounding import OnnxJitter
from mlirinspect.reference.inputs import takes
from mlirinspect.reference.tolerance import Tolerance, default_for

Values = dict[int, Any]
"""Values are keyed by their ids in a program, which its cuts keep."""


class Program:
    def __init__(self, module: Module, blobs: Resources | None = None) -> None:
        """`blobs` stand in for the module's own resources, and need not be decoded."""
        self.resources = blobs or module.resources
        self.module = module
        self.graph = Graph(module)
        public = [op for op in self.graph.functions if not roles.attribute(op, "sym_visibility")]
        if not public:
            raise InputError("the IR has no public function to run")
        self.function, self._public = public[0], public
        self.arguments = _without_none(arguments(self.function))
        self.results = _without_none(returned(self.function))
        self.body = list(self.function.children)[:-1]

    @cached_property
    def by_size(self) -> list["Program"]:
        """Split a module that has a function for each of some sizes. Most are one program."""
        if len(self._public) == 1:
            return [self]
        return [Program(self._without_others(each), self.resources) for each in self._public]

    def serving(self, inputs: Sequence[Array]) -> "Program":
        """Choose the function as a runtime does: the first that takes these shapes."""
        taking = (each for each in self.by_size if all(map(takes, each.arguments, inputs)))
        chosen = next(taking, self)
        return self if chosen.function.id == self.function.id else chosen

    def _without_others(self, function: Op) -> Module:
        others = {each.id for each in self._public} - {function.id}
        return self.module.rewrite(lambda op: [] if op.id in others else [op])

    @cached_property
    def is_onnx(self) -> bool:
        return any(map(onnx_ops.node_type, self.module.walk()))

    @cached_property
    def random_sources(self) -> dict[int, Op]:
        """Map each value that depends on random draws to the first op that makes those."""
        if self.is_onnx:
            draws = onnx_ops.may_draw
        else:
            from mlirinspect.pytorch.interpreter import may_draw

            draws = partial(may_draw, graph=self.graph)
        elsewhere = [
            op for each in self.graph.functions if each is not self.function for op in each.walk()
        ]
        sources: dict[int, Op] = {}
        for op in self.body:
            inside = list(op.walk())
            inside += elsewhere * any(each.name == "func.call" for each in inside)
            inherited = (sources.get(each.id) for each in self.graph.inputs(op))
            if source := next(filter(None, inherited), None) or next(filter(draws, inside), None):
                sources |= dict.fromkeys((each.id for each in op.results), source)
        return sources

    @cached_property
    def varying(self) -> set[int]:
        """These values depend on an argument."""
        found = {each.id for each in self.arguments}
        for op in self.body:
            if any(each.id in found for each in self.graph.inputs(op)):
                found.update(each.id for each in op.results)
        return found

    @cached_property
    def work(self) -> list[Op]:
        """List the ops that could be wrong. What `empty` and its kin hold is anybody's guess."""
        computing = (
            op for op in self.body if not (roles.is_glue(op.name) or onnx_ops.is_constant(op))
        )
        return [op for op in computing if "empty" not in op.name and self.products(op)]

    def shapes_for(self, example: Mapping[str, Array]) -> dict[str, tuple[int, ...]]:
        """Give the shapes in which the function takes those inputs that have dimensions.

        A workaround may have dropped a scalar, or given a complex input one more dimension.
        """
        types = (tensor_type(each.type) for each in self.arguments)
        shapes = (each.shape for each in types if each and each.shape)
        arrays = ((name, array) for name, array in example.items() if array.ndim)
        return {
            name: tuple(new or old for new, old in zip(shape, array.shape, strict=False))
            for (name, array), shape in zip(arrays, shapes, strict=False)
        }

    def products(self, op: Op) -> list[Value]:
        """List the tensors and scalars that the op makes and that something uses."""
        values = (value for each in (op, *self.graph.unwrappers(op)) for value in each.results)
        return [each for each in values if dtype_of(each.type) and self.graph.users(each)]

    def feeds(self, op: Op) -> list[Value]:
        """List the op's operands, with lists opened up."""
        found = []
        for value in op.operands:
            producer = self.graph.producer(value)
            if producer and roles.packs_list(producer.name):
                found += self.feeds(producer)
            else:
                found.append(value)
        return found

    def cut(self, ops: Iterable[Op], results: Sequence[Value] | None = None) -> "Program":
        """Cut out these ops. By default they return what the rest of the program uses."""
        ops = list(ops)
        constants = [op for op in self._producers(ops) if onnx_ops.is_constant(op)]
        companions = {*constants, *self.quantisers(ops)} - set(ops)
        part = Program(cut(self.graph, [*ops, *companions]))
        if results is None and companions:
            results = [each for each in part.results if self.graph.producer(each) not in companions]
        return part if results is None else part.with_signature(None, results)

    def quantisers(self, ops: Iterable[Op]) -> list[Op]:
        """Find the ops that make quantised operands, which no function can take as arguments."""
        direct = [op for op in self._producers(ops) if any(map(_is_quantised, op.results))]
        return [*self.quantisers(direct), *direct] if direct else []

    def _producers(self, ops: Iterable[Op]) -> list[Op]:
        producers = (self.graph.producer(value) for op in ops for value in self.feeds(op))
        return list(dict.fromkeys(filter(None, producers)))

    def with_signature(
        self, new_arguments: Sequence[Value] | None, new_results: Sequence[Value] | None
    ) -> "Program":
        function = with_signature(self.function, new_arguments, new_results)
        return Program(replace_op(self.module, self.function, function))

    def evaluate(self, inputs: Sequence[Array], jitter: OnnxJitter | None = None) -> Values:
        values: Values = dict.fromkeys(value.id for value in arguments(self.function))
        values |= {value.id: array for value, array in zip(self.arguments, inputs, strict=True)}
        for op in self.body:
            values |= jitter.apply(self.apply, op, values) if jitter else self.apply(op, values)
        return values

    def run_rounding(self, inputs: Sequence[Array], rounding: Rounding) -> list[Array]:
        """Compute the results with other rounding. There are none if that fails."""
        with contextlib.suppress(CannotEvaluate):
            if self.is_onnx:
                return arrays(self.results, self.evaluate(inputs, OnnxJitter(rounding)))
            from mlirinspect.pytorch.modes.rounding import rounding_differently

            with rounding_differently(rounding):
                return arrays(self.results, self.evaluate(inputs))
        return []

    def propagate(self, right: Values, changed: Values) -> Values:
        """Change some values, and compute again only what depends on them."""
        values, stale = right | changed, set(changed)
        for op in self.body:
            if any(value.id in stale for value in self.graph.inputs(op)):
                results = self.apply(op, values)
                values |= {key: results[key] for key in results.keys() - changed.keys()}
                stale.update(results)
        return values

    def apply(self, op: Op, values: Mapping[int, Any]) -> Values:
        """Evaluate one op. This may raise CannotEvaluate and MissingData."""
        operands, resources = [values[each.id] for each in op.operands], self.resources
        if is_control_flow(op):
            results = follow(op, values, self.apply, self.graph)
        elif tosa_ops.knows(op):
            try:
                results = [tosa_ops.evaluate(op, operands, resources)]
            except (LookupError, TypeError, ValueError):
                raise CannotEvaluate(f"{op.name} cannot be evaluated") from None
        elif onnx_ops.node_type(op):
            results = onnx_ops.evaluate(op, operands, resources, self.function)
        elif op.name == "torch.constant.none":
            return {op.results[0].id: None}
        else:
            # Here, so that only what needs torch loads it.
            from mlirinspect.pytorch.interpreter import evaluate

            results = evaluate(op, operands, resources)
        return {value.id: result for value, result in zip(op.results, results, strict=True)}

    def tolerance(self, value: Value, expected: Array, actual: Array) -> Tolerance:
        """A float32 result of float16 arithmetic is only as exact as float16."""
        return Tolerance.default(expected, max(self.precision(value), default_for(actual.dtype)))

    def precision(self, value: Value) -> float:
        """Return the default tolerance of the coarsest arithmetic that leads to the value."""
        return self._precision.get(value.id, 0.0)

    def error(self, values: Iterable[Value], right: Values, actual: Values) -> float:
        """Measure the worst of these values, in multiples of its tolerance inside a model."""
        pairs = ((each, np.asarray(right[each.id]), np.asarray(actual[each.id])) for each in values)
        errors = (
            self.tolerance(each, a, b).at_unit_scale.error(a, b)
            for each, a, b in pairs
            if a is not b
        )
        return max(errors, default=0.0)

    @cached_property
    def _precision(self) -> dict[int, float]:
        precision: dict[int, float] = {}
        for op in self.body:
            inherited = max((precision.get(each.id, 0.0) for each in op.operands), default=0.0)
            coarsest = max((default_for(dtype_of(each.type)) for each in self.feeds(op)), default=0)
            for result in op.results:
                # A cast, up or down, has one exact answer: only arithmetic is coarse.
                own = min(coarsest, default_for(dtype_of(result.type)))
                # An integer is right or wrong: an index hands no rounding on to what it selects.
                is_exact = (dtype := dtype_of(result.type)) is not None and not is_inexact(dtype)
                precision[result.id] = 0.0 if is_exact else max(inherited, own)
        return precision


def arrays(values: Iterable[Value], known: Values) -> list[Array]:
    return [np.asarray(known[value.id]) for value in values]


def _is_quantised(value: Value) -> bool:
    tensor = tensor_type(value.type)
    return bool(tensor and tensor.element.startswith("!torch.q"))


def _without_none(values: Iterable[Value]) -> list[Value]:
    """Leave out the values of type none, as the lowering does in the signature."""
    return [value for value in values if value.type != "!torch.none"]
