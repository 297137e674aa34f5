"""The repros of a blocker that makes a phase of a driver such as `iree-compile` fail.

The repro is the source's own ops, and replays with the driver alone: the command is in its header.
"""

from collections.abc import Sequence
from dataclasses import replace

from mlirinspect.diagnose.case import same_failure
from mlirinspect.diagnose.explain.makers import Makers
from mlirinspect.diagnose.explain.other_pipelines import whose_fault
from mlirinspect.diagnose.explain.variants import explain
from mlirinspect.process import Finished
from mlirinspect.records.failure import Failure, normalise
from mlirinspect.records.findings import NewFile
from mlirinspect.records.pipeline import Pass
from mlirinspect.repro import native
from mlirinspect.repro.driver.stock_tools import as_typed, run_on
from mlirinspect.repro.failing_pass import FailingPass
from mlirinspect.repro.finish import REPRO, Depth, Example, Replayed
from mlirinspect.repro.mlir import header_of

DISPATCH = "dispatch.mlir"


class FailingPhase(FailingPass):
    def replay(self, example: Example, ir: str) -> Replayed | None:
        case, experiments = self._case_of(example.module), self.experiments
        words = experiments.toolchain.driver_command(case.passes, REPRO)
        command = as_typed(words)
        file = NewFile("repro", REPRO, (header_of(case.failure, command) + ir).encode(), command)
        outcome = experiments.replay(file.content.decode(), case.passes)
        if not (outcome and same_failure(outcome.failure, case.failure)):
            return None
        [ran] = run_on(file, [words], case.failure, experiments)
        if not _ended_as(ran, case.failure):
            return None
        # The blocker's failure was that of a larger module, whose dispatches have other names.
        failure = replace(self.blocker.failure, dispatch=case.failure.dispatch)
        backtrace = native.top_frames(ran.stderr) if failure.kind.ends_process else ()
        return Replayed(replace(self.blocker, failure=failure, backtrace=backtrace), (file,))

    def add_details(self, depth: Depth) -> None:
        makers = Makers(replace(self._pinned, blocker=self.blocker), self._source, self.experiments)
        self.blocker = replace(self.blocker, made_by=makers.in_pytorch())
        self._try_other_pipelines(self._source_case)
        lowers = self.blocker.other_pipelines.get("linalg")
        # Past its first phase, IREE has got further than the route that fails.
        if lowers or self._case.passes[-1].phase == "input":
            self.blocker = replace(self.blocker, notes=self.blocker.notes + whose_fault(lowers))
        if depth < Depth.REDUCE:
            return
        passes = tuple(each for each in self.experiments.plan.passes if each.phase)
        self._add_dispatch(passes)
        variants = explain(self.case, passes, self.experiments)
        shown = (each for each in variants if not (self.is_private and each.aspect == "constant"))
        self.blocker = replace(self.blocker, variants=tuple(shown))
        for other in self.experiments.toolchain.alternatives(passes, self.case.module):
            if other.options and self.experiments.lowers(self.case.module, other.passes):
                blocker = self.blocker.with_note(
                    f"It compiles {other.change}. {other.cause}".strip()
                )
                self.blocker = replace(blocker, advised_options=dict(other.options))
                return

    def _add_dispatch(self, passes: Sequence[Pass]) -> None:
        """Those who work on a code generator want the dispatch that it fails on, by itself."""
        failure, experiments = self.blocker.failure, self.experiments
        if not (self.repro and failure.dispatch):
            return
        repro, toolchain = self.files[0].content.decode(), experiments.toolchain
        found = toolchain.dispatch_alone(
            repro, passes, failure.dispatch, DISPATCH, experiments.limits
        )
        if found:
            ir, words = found
            text = header_of(failure, as_typed(words)) + ir
            file = NewFile("dispatch", DISPATCH, text.encode(), as_typed(words))
            [ran] = run_on(file, [words], failure, experiments)
            self.files += (file,) * _ended_as(ran, failure)


def _ended_as(ran: Finished, failure: Failure) -> bool:
    """With its threads the driver may report another dispatch first, and it may say nothing."""
    if failure.kind.ends_process:
        return native.ended_as(ran, failure)
    errors = [line.partition("error: ")[2] for line in ran.stderr.splitlines()]
    said = [normalise(each) for each in errors if each]
    return ran.ending.status == 1 and (not said or failure.signature.cause in said)
