"""The decompositions and patterns that turned what the user wrote into the culprit.

Each attempt knows the ops that it made. So we go back from the culprit to the pattern that made it,
from the op that this pattern rewrote to the one that made that, and so on: `slice.Tensor` was made
by `DecomposeAtenRollOp` out of `roll`, which no pattern made.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile

from mlirinspect.diagnose.experiments import Experiments
from mlirinspect.diagnose.pin.culprit import ops_of
from mlirinspect.diagnose.pin.search import Pinned
from mlirinspect.ir.edits import cut
from mlirinspect.ir.graph import Graph
from mlirinspect.ir.model import Module
from mlirinspect.records.pipeline import Pass
from mlirinspect.toolchain.listening.trace import OpRef, PassTrace, PatternAttempt


@dataclass(frozen=True)
class Makers:
    pinned: Pinned
    source: Graph | None
    experiments: Experiments

    def in_pytorch(self) -> tuple[str, ...]:
        ops = (op for origin in self.pinned.blocker.origins[:1] for op in origin.decompositions)
        return tuple(f"PyTorch's decomposition of {op}" for op in ops)

    def all(self, traces: Sequence[PassTrace] = (), op: OpRef | None = None) -> tuple[str, ...]:
        """List the makers in the order in which they worked.

        `traces` are those of the source case, if it was listened to, and `op` is its culprit.
        """
        blocker = self.pinned.blocker
        if not blocker.origins or blocker.origins[0].op == blocker.op:
            return self.in_pytorch()
        if not (imported := self._imported()):
            return self.in_pytorch()
        traces = traces or self.experiments.listen(imported, self._earlier_passes())
        if any(each.deaf for each in traces):
            return self.in_pytorch() + self._first_pattern(imported, traces)
        attempts = [each for trace in traces for each in trace.attempts if each.applied]
        made = {each for attempt in attempts for each in attempt.made if each.name == blocker.op}
        # Where any of several ops may be the culprit, we give what their histories share.
        chains = [list(_ancestry(each, attempts))[::-1] for each in ({op} if op else made)]
        shared = takewhile(lambda links: len(set(links)) == 1, zip(*chains, strict=False))
        return self.in_pytorch() + tuple(links[0] for links in shared if links[0])

    def _imported(self) -> Module | None:
        if self.pinned.source_case:
            return self.pinned.source_case.module
        ops = self.source and ops_of(self.source, [self.pinned.blocker.origins[0].id])
        return cut(self.source, ops) if self.source and ops else None

    def _earlier_passes(self) -> Sequence[Pass]:
        if self.pinned.source_case:
            return self.pinned.source_case.passes[:-1]
        passes = self.experiments.plan.passes
        return passes[: passes.index(self.pinned.case.passes[-1])]

    def _first_pattern(self, imported: Module, traces: Sequence[PassTrace]) -> tuple[str, ...]:
        """Name the last pattern that was tried on the imported op, if the op was then gone."""
        name = self.pinned.blocker.origins[0].op
        for count, trace in reversed(list(enumerate(traces, 1))):
            if patterns := [each.pattern for each in trace.attempts if each.op.name == name]:
                after = self.experiments.lower(imported, [each.pass_ for each in traces[:count]])
                is_gone = after and all(op.name != name for op in after.walk())
                return tuple(filter(None, patterns[-1:])) if is_gone else ()
        return ()


def _ancestry(op: OpRef, attempts: Sequence[PatternAttempt]) -> Iterator[str]:
    for attempt in reversed(attempts):
        if op in attempt.made:
            yield attempt.pattern
            op = attempt.op
