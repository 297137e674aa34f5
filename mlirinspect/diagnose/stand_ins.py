"""Keeps track of the arguments that stand in for removed blockers."""

from collections.abc import Iterable

from mlirinspect.diagnose.culprit import leaves_of
from mlirinspect.ir import roles
from mlirinspect.ir.functions import arguments, has_plain_type, replace_op, with_signature
from mlirinspect.ir.graph import Graph
from mlirinspect.ir.model import Module, Op


class StandIns:
    """By function and position, which passes keep, unlike the ids of values."""

    def __init__(self) -> None:
        self._producers: dict[str | None, list[str | None]] = {}

    def note(self, before: Graph, after: Module) -> None:
        for function in Graph(after).functions:
            known = self._producers.setdefault(roles.symbol_name(function), [])
            for value in arguments(function)[len(known) :]:
                producer = before.producer(value)
                while producer and roles.is_follower(producer.name):
                    producer = before.producer(producer.operands[0])
                known.append(producer.name if producer else None)

    def feeding(self, graph: Graph, ops: Iterable[Op]) -> tuple[str, ...]:
        """The removed blockers that these ops took an operand from."""
        names = []
        for op in ops:
            function = graph.function_of(op)
            assert function
            producers = self._producers.get(roles.symbol_name(function), ())
            stands_for = dict(zip(arguments(function), producers, strict=False))
            names += [
                stands_for.get(leaf) for each in op.operands for leaf in leaves_of(graph, each)
            ]
        return tuple(dict.fromkeys(filter(None, names)))

    def drop_unused(self, module: Module) -> Module:
        """A later stage may refuse scalar arguments, which would be no fault of the model."""
        graph = Graph(module)
        called = graph.symbols_needed(graph.functions)
        for function in graph.functions:
            name, inputs = roles.symbol_name(function), arguments(function)
            known = self._producers.get(name, [])
            if (
                any(known)
                and len(known) == len(inputs)
                and has_plain_type(function)
                and function not in called
            ):
                kept = [i for i, value in enumerate(inputs) if not known[i] or graph.users(value)]
                self._producers[name] = [known[i] for i in kept]
                narrower = with_signature(function, [inputs[i] for i in kept])
                module = replace_op(module, function, narrower)
        return module
