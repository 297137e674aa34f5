"""The repros of a blocker that makes a pass fail."""

import shlex
from collections.abc import Iterator
from dataclasses import replace

from mlirinspect.diagnose.case import Case, same_failure
from mlirinspect.diagnose.engine import OutOfTime
from mlirinspect.diagnose.experiments import Experiments
from mlirinspect.diagnose.explain.other_pipelines import other_pipelines, passes_to_judge_by
from mlirinspect.diagnose.explain.reasons import with_reasons
from mlirinspect.diagnose.explain.variants import explain
from mlirinspect.diagnose.pin.culprit import ops_of
from mlirinspect.diagnose.pin.search import Pinned
from mlirinspect.diagnose.reduce.trigger import SameTrigger
from mlirinspect.ir.edits import cut
from mlirinspect.ir.graph import Graph
from mlirinspect.ir.model import Module
from mlirinspect.ir.weights import with_ones
from mlirinspect.ir.weights.masking import masked_failure
from mlirinspect.records.failure import Kind
from mlirinspect.records.findings import NewFile
from mlirinspect.records.options import flags_for
from mlirinspect.repro import native
from mlirinspect.repro.end_to_end import end_to_end_test
from mlirinspect.repro.finish import REPRO, Depth, Example, Problem, Replayed, finish
from mlirinspect.repro.lit import lit_test
from mlirinspect.repro.mlir import repro_text
from mlirinspect.repro.python_text import NoScript
from mlirinspect.repro.script import failing_script
from mlirinspect.run.format import Manifest
from mlirinspect.toolchain import bundled_opt

SOURCE_REPRO = "torch.mlir"


class FailingPass(Problem):
    def __init__(
        self,
        pinned: Pinned,
        source: Graph | None,
        experiments: Experiments,
        *,
        is_private: bool = False,
    ) -> None:
        """Make a problem of a pinned blocker. `source` is the IR of the run's step 0."""
        super().__init__(pinned.blocker, pinned.case.module, pinned.case.culprit_id, experiments)
        if is_private:
            self.is_private = True
            self.blocker = replace(self.blocker, failure=masked_failure(self.blocker.failure))
        self._case = pinned.case
        self._same_trigger = SameTrigger(
            self._case.module, self._case.passes, self._case.failure, experiments
        )
        self._source = source
        self._source_case = pinned.source_case
        self._pinned = pinned
        if pinned.blocker.failure.surfaces_as:
            # With other sizes the later pass might still fail, though no op was impossible.
            self.reductions = ()

    def fails(self, example: Example) -> bool:
        return self._same_trigger(example.module)

    def replay(self, example: Example, ir: str) -> Replayed | None:
        """A crash should replay in a native program too, which has the backtrace."""
        case, blocker = self._case_of(example.module), self.blocker
        text = repro_text(ir, case.passes, case.failure, "")
        outcome = self.experiments.replay(text, case.passes)
        if not (outcome and same_failure(outcome.failure, case.failure)):
            return None
        if case.failure.kind is Kind.LEFTOVER:
            return Replayed(blocker, (self._file("repro", REPRO, ir, case, natively=False),))
        program = self.experiments.toolchain.native_opt(case.passes)
        ran = native.run_native(case, text, native.REPLAY_FLAGS, self.experiments)
        natively = bool(ran and native.ended_as(ran, case.failure))
        if case.failure.kind.ends_process:
            backtrace = native.top_frames(ran.stderr) if ran and natively else ()
            commands = native.debug_commands(program, REPRO)
            blocker = replace(blocker, backtrace=backtrace, debug_commands=commands)
        file = self._file("repro", REPRO, ir, case, natively=natively)
        return Replayed(blocker, (file,), is_portable=natively or not program)

    def add_details(self, depth: Depth) -> None:
        pinned = replace(self._pinned, blocker=self.blocker)
        self.blocker = with_reasons(pinned, self._source, self.experiments)
        as_imported = self._source_case and _AsImported(
            Pinned(self.blocker, self._source_case),
            None,
            self.experiments,
            is_private=self.is_private,
        )
        is_whole = not as_imported or depth < Depth.REDUCE or finish(as_imported, depth)
        source_case = as_imported.case if as_imported else None
        self._try_other_pipelines(source_case)
        if depth >= Depth.REDUCE:
            self._explain(source_case)
            if as_imported and as_imported.repro and as_imported.adds_to(self.case):
                self.files += as_imported.files
            if self.repro:
                self.files += lit_test(self.case, self.experiments)
                shared = as_imported.case.module if as_imported and as_imported.repro else None
                self.files += self._end_to_end_test(shared or self._cut_from_source(source_case))
        if depth >= Depth.SCRIPTS and as_imported and as_imported.repro:
            try:
                self.files += (failing_script(as_imported.case, self.experiments),)
            except NoScript as why:
                self.blocker = self.blocker.with_note(why.note)
        if not is_whole:
            raise OutOfTime

    @property
    def case(self) -> Case:
        """This is the repro if there is one to share, or else the smallest IR so far."""
        module = self.repro.module if self.repro else self.smallest
        return self._case_of(module or self._case.module)

    def _case_of(self, module: Module) -> Case:
        """The message of a smaller module has other shapes in it."""
        if module is self._case.module or self._case.failure.kind.ends_process:
            return replace(self._case, module=module)
        failure = self.experiments.failure(module, self._case.passes) or self._case.failure
        return replace(self._case, module=module, failure=failure)

    def _file(self, role: str, name: str, ir: str, case: Case, *, natively: bool) -> NewFile:
        program = self.experiments.toolchain.native_opt(case.passes)
        if program and natively:
            words = [program.name, "--run-reproducer"]
        else:
            words = ["mlirinspect", "lower"]
            words += ["--opt", program.name] if program and program != bundled_opt() else []
            words += ["--timeout", "10"] if case.failure.kind is Kind.TIMEOUT else []
        if case.failure.kind is Kind.LEFTOVER:
            words += _stage_flags(case, self.experiments.lowering.manifest)
        command = shlex.join([*words, name])
        return NewFile(
            role, name, repro_text(ir, case.passes, case.failure, command).encode(), command
        )

    def _cut_from_source(self, source_case: Case | None) -> Module | None:
        """Cut out the imported ops with the real producers of their scalars."""
        origins = [origin.id for origin in self.blocker.origins[:1]]
        origins += (
            [each for op in source_case.graph.work for each in op.origins] if source_case else []
        )
        ops = ops_of(self._source, origins) if self._source else None
        return cut(self._source, ops) if self._source and ops else None

    def _try_other_pipelines(self, source_case: Case | None) -> None:
        """Another pipeline may well lower the producers of the culprit's scalars."""
        if module := self._cut_from_source(source_case):
            verdicts = other_pipelines(module, self.blocker.failure.stage, self.experiments)
            self.blocker = replace(self.blocker, other_pipelines=verdicts)

    def _end_to_end_test(self, imported: Module | None) -> tuple[NewFile, ...]:
        op = next((each.op for each in self.blocker.origins), self.blocker.op)
        return end_to_end_test(Graph(with_ones(imported)), op) if imported else ()

    def _explain(self, source_case: Case | None) -> None:
        passes = passes_to_judge_by(self.experiments.plan, self.blocker.failure.stage)
        variants = explain(source_case, passes, self.experiments) if source_case else ()
        decomposed = not source_case or source_case.culprit.name != self.blocker.op
        if decomposed and not any(variant.lowers for variant in variants):
            variants += explain(self.case, self._case.passes, self.experiments)
        if self.is_private:
            variants = tuple(each for each in variants if each.aspect != "constant")
        self.blocker = replace(self.blocker, variants=variants)


def _stage_flags(case: Case, manifest: Manifest) -> Iterator[str]:
    """What a stage may leave is written in its pipeline, so the command has to name that."""
    pipeline, options = manifest.pipeline, manifest.options
    names = {each.name for each in case.passes}
    return flags_for(
        {
            "pipeline": manifest.given.get("pipeline", pipeline.name),
            "from": pipeline.stage_names[pipeline.position(case.passes[0].stage) - 1],
            "to": case.failure.stage,
            "set": [each for each in options.set if each.partition(".")[0] in names],
            "skip": options.skip,
        }
    )


class _AsImported(FailingPass):
    """The ops of step 0 that lead to a blocker, with all the passes on the way."""

    def replay(self, example: Example, ir: str) -> Replayed | None:
        case = self._case_of(example.module)
        file = self._file("torch", SOURCE_REPRO, ir, case, natively=False)
        outcome = self.experiments.replay(file.content.decode(), case.passes)
        replays = outcome and same_failure(outcome.failure, case.failure)
        return Replayed(self.blocker, (file,)) if replays else None

    def adds_to(self, other: Case) -> bool:
        return self._case.culprit.name.startswith("torch.") and self._case.passes != other.passes
