"""Goes on past a failed export: the compiler's blockers in a draft of the model."""

from dataclasses import replace
from pathlib import Path

from mlirinspect.api.diagnosing import Diagnosis
from mlirinspect.api.lowering import lower_unstored
from mlirinspect.api.planning.plan import Plan
from mlirinspect.diagnose.experiments import Experiments
from mlirinspect.importing.result import Imported
from mlirinspect.process import Limits
from mlirinspect.progress import Progress
from mlirinspect.pytorch.failures.causes import DATA_DEPENDENT_VALUE
from mlirinspect.records.findings import NewBlocker
from mlirinspect.repro.finish import Depth
from mlirinspect.repro.pinning import pin_problems
from mlirinspect.run import Run
from mlirinspect.run.store import RunStore
from mlirinspect.sources import Source
from mlirinspect.toolchain import Toolchain

_IN_A_DRAFT = "Found in a draft export, which holds only for the example inputs."


def diagnose_draft(plan: Plan, store: RunStore, toolchain: Toolchain, depth: Depth) -> None:
    """The draft is not the model, so the run keeps its blockers but none of its steps."""
    assert plan.source.draft
    progress, draft = plan.progress, _Draft(plan.source.draft, store.run)
    progress.status("lowering a draft of the model")
    with lower_unstored(replace(plan, source=draft), toolchain) as lowering:
        export_blockers = [NewBlocker(each) for each in store.run.blockers]
        if not lowering.failure:
            note = "a draft of the model, which holds only for the example inputs, lowers"
            store.update(notes=(*store.manifest.notes, note))
            store.save_blockers(export_blockers, ())
            progress.note(note)
            return
        jobs, budget = plan.options.get("jobs"), plan.options.get("budget")
        with Experiments(lowering, toolchain, jobs, budget) as experiments:
            # The draft has the real number wherever the model takes one out of a tensor.
            is_private = any(each.blocker.op == DATA_DEPENDENT_VALUE for each in export_blockers)
            pinning, problems = pin_problems(experiments, Progress(), is_private=is_private)
            for problem in problems:
                problem.blocker = problem.blocker.with_note(_IN_A_DRAFT)
            diagnosis = Diagnosis(store, experiments, progress, pinning.untried)
            diagnosis.known = export_blockers
            diagnosis.finish(problems, depth)


class _Draft(Source):
    def __init__(self, bytecode: bytes, run: Run) -> None:
        self.name, self.description = run.name, run.manifest.source
        self._bytecode, self._provenance = bytecode, run.provenance

    def load(
        self, bytecode: Path, toolchain: Toolchain, limits: Limits, progress: Progress
    ) -> Imported:
        bytecode.write_bytes(self._bytecode)
        return Imported(self._provenance)
