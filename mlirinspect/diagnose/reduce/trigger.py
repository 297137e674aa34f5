"""The test that a smaller module fails for the reason that the original did.

An equal message is not enough inside a region. Take a loop that writes its tensor twice and yields
the first write, which bufferization refuses. Put an argument in the place of that first write, and
it refuses with the same words: now because the loop yields an argument. The two differ in what
cures them: the original lowers without its second write, but no op's removal cures the smaller
one. So where removing an op from a region cures the original, a smaller one needs such an op too.
"""

from collections.abc import Sequence
from functools import cached_property

from mlirinspect.diagnose.case import same_failure
from mlirinspect.diagnose.experiments import Experiments
from mlirinspect.ir.edits import without
from mlirinspect.ir.graph import Graph
from mlirinspect.ir.model import Module, Op
from mlirinspect.records.failure import Failure
from mlirinspect.records.pipeline import Pass

_MOST_OPS_TRIED = 64


class SameTrigger:
    def __init__(
        self, original: Module, passes: Sequence[Pass], failure: Failure, experiments: Experiments
    ) -> None:
        self._original = Graph(original)
        self._passes = passes
        self._failure = failure
        self._experiments = experiments

    def __call__(self, module: Module) -> bool:
        if not self._fails(module):
            return False
        graph = Graph(module)
        # Once an op is lifted out of its region, the ops that stood around it are gone by design.
        if not (self._region_with_cure and self._region_with_cure.id in graph.ops):
            return True
        return self._cure_in(graph) is not None

    def _fails(self, module: Module) -> bool:
        return same_failure(self._experiments.failure(module, self._passes), self._failure)

    def _cure_in(self, graph: Graph) -> Op | None:
        tried = list(filter(graph.is_nested, graph.work))[:_MOST_OPS_TRIED]
        return next((op for op in tried if not self._fails(without(graph, [op]))), None)

    @cached_property
    def _region_with_cure(self) -> Op | None:
        """Each trial of a hang would cost a whole timeout, so a hang is taken at its word."""
        cure = None if self._failure.kind.is_runaway else self._cure_in(self._original)
        return cure and next(self._original.enclosing(cure))
