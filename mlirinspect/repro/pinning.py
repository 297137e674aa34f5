"""Turns a compiled model that went wrong into blockers."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

from mlirinspect.diagnose.numerics.attribution import UNDETERMINED, attribute
from mlirinspect.diagnose.numerics.program import Program, Values
from mlirinspect.diagnose.numerics.repro import (
    Repro,
    smallest_ending,
    smallest_mismatch,
    weights_among,
    wrong_result,
)
from mlirinspect.diagnose.numerics.runner import PartRunner
from mlirinspect.diagnose.numerics.search import Culprit, Search
from mlirinspect.diagnose.numerics.trace import Trace
from mlirinspect.ir.model import Op
from mlirinspect.ir.tensors import is_tensor
from mlirinspect.progress import Progress
from mlirinspect.records.blocker import Blocker, ErrorPoint, Mismatch
from mlirinspect.records.failure import Failure
from mlirinspect.records.origin import Origin
from mlirinspect.repro.wrong_values import write_folder
from mlirinspect.run import Run

_ONLY_ROUNDS = "Its own error is no more than rounding: the model is sensitive to that here."


@dataclass
class Pinner:
    """Fills its last three fields as it goes, so that they hold something if time runs out."""

    run: Run
    model: Program
    right: Values
    runner: PartRunner
    progress: Progress
    blockers: list[Blocker] = field(default_factory=list)
    errors: tuple[ErrorPoint, ...] = ()
    notes: list[str] = field(default_factory=list)

    def pin_mismatch(self, failure: Failure, differs: Callable[[Values], bool]) -> None:
        trace = Trace(self.model, self.right)
        try:
            trace.record(self.runner, self.progress)
        finally:
            self.errors = trace.points
        self.progress.status("trying the ops that stand out on right inputs")
        search = Search(self.model, self.right, self.runner, differs)
        culprits = list(search.wrong_alone(trace))
        if not culprits and not search.only_accumulates(trace):
            self.progress.status("no op is wrong alone: bisecting the model")
            culprits = list(filter(None, [search.by_bisection()]))
        if not culprits:
            self.notes.append(_why_no_culprit(differs(trace.values)))
        for origin in self._origins(search.harmless):
            where = f"{origin.title} at {origin.position}"
            self.notes.append(f"{where} is off too, but not by enough to spoil an output.")

        work = self.model.work
        culprits.sort(key=lambda each: (each.how == "magnified", work.index(each.ops[-1])))
        first_found = replace(failure, stage=UNDETERMINED)
        self.blockers = [self._blocker(culprit, first_found) for culprit in culprits]
        self.runner.experiments.renew_budget()
        for index, culprit in enumerate(culprits):
            self._describe_mismatch(index, culprit)

    def pin_ending(self, failure: Failure) -> None:
        self.progress.status(f"{failure.message}: bisecting the model")
        culprit = Search(self.model, self.right, self.runner, bool).ending_like(failure)
        if not culprit:
            self.notes.append("No small part of the model ends in the same way by itself.")
            return
        self.blockers = [self._blocker(culprit, failure)]
        self.runner.experiments.renew_budget()
        self._finish(0, smallest_ending(culprit, failure, self.model, self.right, self.runner))

    def _describe_mismatch(self, index: int, culprit: Culprit) -> None:
        blocker, plan = self.blockers[index], self.run.manifest.plan
        assert plan
        self.progress.status(f"reducing {blocker.op}")
        found = smallest_mismatch(culprit, self.model, self.right, self.runner)
        if found:
            repro, values = found
            self.progress.status(f"finding the stage that breaks {blocker.op}")
            origins = [each for op in culprit.ops for each in op.origins]
            blamed = attribute(repro, origins, plan, self.runner)
            magnifier = next(iter(self._origins(filter(None, [culprit.magnifier]))), None)
            self.blockers[index] = replace(
                blocker,
                failure=wrong_result(values, blamed.stage, blamed.pass_name),
                other_pipelines=blamed.other_pipelines,
                mismatch=Mismatch(
                    culprit.how, values, magnifier, blamed.stages, tuple(blamed.evidence)
                ),
            )
        self._finish(index, found and found[0])

    def _finish(self, index: int, repro: Repro | None) -> None:
        blocker = self.blockers[index]
        if not repro:
            note = "It goes wrong in place, but not once it is cut out, so there is no repro."
            self.blockers[index] = blocker.with_note(note)
            return
        if any(repro.known[v.id] is self.right[v.id] for v in weights_among(repro, self.model)):
            blocker = blocker.with_note("inputs.npz holds some weights: noise did not do instead.")
        self.progress.status(f"writing the repro of {blocker.op}")
        self.blockers[index] = write_folder(blocker, index + 1, repro, self.run, self.runner)

    def _blocker(self, culprit: Culprit, failure: Failure) -> Blocker:
        *others, op = culprit.ops
        operands = ", ".join(each.type for each in self.model.feeds(op) if is_tensor(each.type))
        return Blocker(
            op.name,
            failure,
            count=1 + len(culprit.twins),
            origins=self._origins([op, *others, *culprit.twins]),
            types=f"({operands}) -> {', '.join(each.type for each in op.results)}",
            together_with=tuple(dict.fromkeys(each.name for each in others)),
            notes=(_ONLY_ROUNDS,) if culprit.only_rounds else (),
        )

    def _origins(self, ops: Iterable[Op]) -> tuple[Origin, ...]:
        return tuple(self.run.origins[each] for op in ops for each in op.origins)


def _why_no_culprit(wrong_in_pieces: bool) -> str:
    if wrong_in_pieces:
        return (
            "No op is at fault: each is right given right inputs, and their rounding builds up. "
            "Allow for it with --rtol and --atol."
        )
    return (
        "No op was found at fault: the model is right when it is compiled in pieces, "
        "and no few ops go wrong together."
    )
