"""Diagnoses a run: pins its blockers, reduces and explains each, and stores the findings."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import IntEnum

from mlirinspect.diagnose.case import Case, same_failure
from mlirinspect.diagnose.experiments import Experiments, OutOfTime
from mlirinspect.diagnose.explain.other_pipelines import other_pipelines, passes_to_judge_by
from mlirinspect.diagnose.explain.variants import explain
from mlirinspect.diagnose.inference import Inference
from mlirinspect.diagnose.pin.culprit import ops_of
from mlirinspect.diagnose.pin.search import Pinning, pin
from mlirinspect.diagnose.reduce import reductions
from mlirinspect.diagnose.reduce.reducer import Reducer, Reduction
from mlirinspect.diagnose.reduce.shapes import ShrinkRank, shrink_sizes
from mlirinspect.ir.edits import cut
from mlirinspect.ir.graph import Graph
from mlirinspect.ir.model import Module
from mlirinspect.progress import Progress
from mlirinspect.records.blocker import Blocker, Findings
from mlirinspect.repro.folder import ReproFolder
from mlirinspect.repro.script import offer_script
from mlirinspect.run import Run, format, save_findings


class Depth(IntEnum):
    PIN = 1
    """Every blocker, each with a repro of its ops as they are."""
    REDUCE = 2
    """Also the smallest repros, the variants, a lit test and a bug report."""
    SCRIPTS = 3
    """Also the Python scripts, whose replay costs a torch import each."""


@dataclass
class _Work:
    """One blocker on its way through the phases."""

    blocker: Blocker
    case: Case
    source_case: Case | None
    folder: ReproFolder
    reduced: Case | None = None


def all_reductions(experiments: Experiments) -> tuple[Reduction, ...]:
    return (
        *reductions.OF_OPS,
        *reductions.OF_DETAILS,
        shrink_sizes,
        ShrinkRank(Inference(experiments)),
    )


def diagnose(run: Run, experiments: Experiments, depth: Depth, progress: Progress) -> None:
    pinning = pin(run, experiments, progress)
    shutil.rmtree(run.path / format.REPROS, ignore_errors=True)
    _Diagnosis(run, experiments, pinning, progress).complete(depth)


class _Diagnosis:
    def __init__(
        self, run: Run, experiments: Experiments, pinning: Pinning, progress: Progress
    ) -> None:
        self._run = run
        self._experiments = experiments
        self._pinning = pinning
        self._progress = progress
        self._untried = list(pinning.untried)
        self._work = [
            _Work(
                each.blocker,
                each.case,
                each.source_case,
                ReproFolder(run, number, each.blocker.op, experiments),
            )
            for number, each in enumerate(pinning.pinned, 1)
        ]

    def complete(self, depth: Depth) -> None:
        self._save()
        phases: list[tuple[str, Depth, Callable[[_Work], None]]] = [
            ("reducing", Depth.REDUCE, self._reduce),
            ("confirming", Depth.PIN, self._confirm),
            ("trying other pipelines on", Depth.PIN, self._try_elsewhere),
            ("explaining", Depth.REDUCE, self._explain),
            ("writing tests for", Depth.REDUCE, self._write_tests),
            ("replaying a script for", Depth.SCRIPTS, self._write_script),
            ("writing a bug report for", Depth.REDUCE, self._write_issue),
        ]
        for doing, needed_depth, phase in phases:
            if depth >= needed_depth:
                self._each(doing, phase)

    def _each(self, doing: str, phase: Callable[[_Work], None]) -> None:
        def attempt(numbered: tuple[int, _Work]) -> str | None:
            index, work = numbered
            self._progress.status(f"{doing} {work.blocker.op}", index, len(self._work))
            try:
                phase(work)
            except OutOfTime:
                return work.blocker.op
            return None

        self._experiments.renew_budget()
        if late := list(filter(None, self._experiments.map(attempt, enumerate(self._work)))):
            budget = f"the budget of {self._experiments.budget:g} s"
            self._untried.append(f"{budget} ran out while {doing} {', '.join(dict.fromkeys(late))}")
        self._save()

    def _save(self) -> None:
        blockers = tuple(replace(work.blocker, files=work.folder.files) for work in self._work)
        save_findings(self._run.path, Findings(blockers, self._pinning.flaky, tuple(self._untried)))

    def _reduce(self, work: _Work) -> None:
        def keep(case: Case) -> None:
            work.reduced = case
            work.folder.draft(case)

        work.folder.draft(work.case)
        self._shrink(work.case, keep)
        if work.source_case:
            self._shrink(work.source_case, lambda case: setattr(work, "source_case", case))

    def _shrink(self, case: Case, on_better: Callable[[Case], None]) -> None:
        def still_fails(module: Module) -> bool:
            return same_failure(self._experiments.failure(module, case.passes), case.failure)

        def improved(graph: Graph) -> None:
            failure = self._experiments.failure(graph.module, case.passes) or case.failure
            on_better(replace(case, module=graph.module, failure=failure))

        Reducer(case.module, still_fails, case.culprit_id, improved).run(
            all_reductions(self._experiments)
        )

    def _confirm(self, work: _Work) -> None:
        cases = filter(None, (work.reduced, work.case))
        work.blocker, work.case = work.folder.offer_repro(work.blocker, *cases)

    def _try_elsewhere(self, work: _Work) -> None:
        source = self._pinning.source
        origins = [origin.id for origin in work.blocker.origins[:1]]
        if work.source_case:
            origins += [each for op in work.source_case.graph.work for each in op.origins]
        if source and (ops := ops_of(source, origins)):
            # With the real producers of its scalars, which another pipeline may well lower.
            stage = work.blocker.failure.stage
            verdicts = other_pipelines(cut(source, ops), stage, self._run, self._experiments)
            work.blocker = replace(work.blocker, other_pipelines=verdicts)

    def _explain(self, work: _Work) -> None:
        passes = passes_to_judge_by(self._experiments.plan, work.blocker.failure.stage)
        variants = explain(work.source_case, passes, self._experiments) if work.source_case else ()
        decomposed = not work.source_case or work.source_case.culprit.name != work.blocker.op
        if decomposed and not any(variant.lowers for variant in variants):
            variants += explain(work.case, work.case.passes, self._experiments)
        work.blocker = replace(work.blocker, variants=variants)

    def _write_tests(self, work: _Work) -> None:
        if work.blocker.confirmed:
            work.folder.offer_lit_test(work.case)
        earlier = work.source_case
        if (
            earlier
            and earlier.culprit.name.startswith("torch.")
            and earlier.passes != work.case.passes
        ):
            work.folder.offer_source_repro(earlier)

    def _write_script(self, work: _Work) -> None:
        if case := work.source_case:
            work.blocker = offer_script(
                work.blocker, case, work.folder, self._run, self._experiments
            )

    def _write_issue(self, work: _Work) -> None:
        work.folder.offer_issue(work.blocker)
