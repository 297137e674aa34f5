"""Owns the best module so far. Reductions only propose; the reducer alone accepts."""

import math
from collections.abc import Callable, Iterable, Sequence

from mlirinspect.ir import roles
from mlirinspect.ir.functions import arguments, returned
from mlirinspect.ir.graph import Graph
from mlirinspect.ir.model import Module, Op
from mlirinspect.ir.printer import RESOURCE, print_generic
from mlirinspect.ir.tensors import tensor_type

Reduction = Callable[[Graph, Op | None], Iterable[Module]]
"""A reduction proposes simpler modules, the boldest first, that still hold any culprit."""


class Reducer:
    def __init__(
        self,
        module: Module,
        still_fails: Callable[[Module], bool],
        culprit_id: int = -1,
        on_better: Callable[[Graph], None] = lambda _: None,
    ) -> None:
        self.best = Graph(module)
        self._size = size(self.best)
        self._still_fails = still_fails
        self._culprit_id = culprit_id
        self._on_better = on_better

    def run(self, reductions: Sequence[Reduction]) -> Module:
        """Reduce until a whole round gains nothing, which makes the result 1-minimal."""
        while True:
            before = self.best
            for reduction in reductions:
                while any(map(self._offer, reduction(self.best, self._culprit))):
                    pass
            if self.best is before:
                return self.best.module

    @property
    def _culprit(self) -> Op | None:
        return self.best.ops.get(self._culprit_id)

    def _offer(self, module: Module) -> bool:
        candidate = Graph(module)
        candidate_size = size(candidate)
        if (
            candidate_size >= self._size
            or (self._culprit and self._culprit_id not in candidate.ops)
            or not _parameters_taken(candidate) <= _parameters_taken(self.best)
            or not self._still_fails(module)
        ):
            return False
        self.best, self._size = candidate, candidate_size
        self._on_better(candidate)
        return True


def size(graph: Graph) -> tuple[int, ...]:
    """This is the one order of simplicity. Each accepted module is lower in it, so reducing ends.

    What costs a reader most comes first, and a gain there is worth any loss further down:

    1. Ops that compute something: each is a suspect.
    2. All ops, so that unused constants and casts go.
    3. Resources, whose data stands apart from the op, or is missing.
    4. Arguments and results.
    5. Dimensions, and then 6. elements: the fewer, the easier the values are to follow.
    7. Characters, which settles the rest: attributes, and the digits of constants.

    So turning `tanh(%x)` into a second argument is a gain: it adds to 4, but takes from 1.
    """
    edges = [value for each in graph.functions for value in (*arguments(each), *returned(each))]
    results = [value for op in graph.ops.values() for value in op.results]
    shapes = [tensor.shape for value in edges + results if (tensor := tensor_type(value.type))]
    text = print_generic(graph.module)
    return (
        len(graph.work),
        len(graph.ops),
        len(RESOURCE.findall(text)),
        len(edges),
        sum(map(len, shapes)),
        sum(math.prod(filter(None, shape)) for shape in shapes),
        len(text),
    )


def _parameters_taken(graph: Graph) -> set[int]:
    """With a scalar turned into an argument, most healthy ops fail with the very same message."""
    taken = (value for function in graph.functions for value in arguments(function))
    return {value.id for value in taken if roles.is_parameter(value.type)}
