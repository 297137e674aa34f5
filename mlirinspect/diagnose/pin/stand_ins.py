"""Keeps track of the arguments and results that removing blockers adds to functions."""

from collections.abc import Iterable

from mlirinspect.diagnose.pin.culprit import leaves_of
from mlirinspect.ir import roles
from mlirinspect.ir.functions import (
    arguments,
    has_plain_type,
    replace_op,
    returned,
    with_signature,
)
from mlirinspect.ir.graph import Graph
from mlirinspect.ir.model import Module, Op
from mlirinspect.ir.tensors import is_tensor


class StandIns:
    """An argument is known by its function's name and its position: passes renumber values."""

    def __init__(self) -> None:
        self._producers: dict[str | None, list[str | None]] = {}
        """Each argument has the blocker that it stands in for, or None if it is the model's own."""
        self._own_results: dict[str | None, int] = {}

    def note(self, before: Graph, after: Module) -> None:
        for old, new in zip(before.functions, Graph(after).functions, strict=False):
            name = roles.symbol_name(old)
            self._own_results.setdefault(name, len(returned(old)))
            known = self._producers.setdefault(name, [])
            for value in arguments(new)[len(known) :]:
                producer = before.producer(value)
                while producer and roles.unwraps_result(producer.name):
                    producer = before.producer(producer.operands[0])
                known.append(producer.name if producer else None)

    def feeding(self, graph: Graph, ops: Iterable[Op]) -> tuple[str, ...]:
        """Name the removed blockers that these ops took an operand from."""
        names: list[str | None] = []
        for op in ops:
            function = graph.function_of(op)
            if not function:
                continue
            producers = self._producers.get(roles.symbol_name(function), ())
            stands_for = dict(zip(arguments(function), producers, strict=False))
            leaves = (leaf for operand in op.operands for leaf in leaves_of(graph, operand))
            names += map(stands_for.get, leaves)
        return tuple(dict.fromkeys(filter(None, names)))

    def narrow(self, module: Module) -> Module:
        """Drop the added scalars, which a backend may refuse, and what is of no more use."""
        graph = Graph(module)
        called = graph.symbols_needed(graph.functions)
        for function in graph.functions:
            name, inputs = roles.symbol_name(function), arguments(function)
            known = self._producers.get(name, [])
            if function in called or not has_plain_type(function) or len(known) != len(inputs):
                continue
            own = self._own_results.get(name, len(returned(function)))
            results = [
                value
                for index, value in enumerate(returned(function))
                if index < own or (is_tensor(value.type) and graph.producer(value))
            ]
            narrower = with_signature(function, None, results)
            used = {value for op in narrower.walk() for value in op.operands}
            kept = [i for i, value in enumerate(inputs) if not known[i] or value in used]
            if len(kept) < len(inputs) or len(results) < len(returned(function)):
                self._producers[name] = [known[i] for i in kept]
                narrower = with_signature(narrower, [inputs[i] for i in kept])
                module = replace_op(module, function, narrower)
        return module
