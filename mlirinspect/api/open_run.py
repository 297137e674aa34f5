"""What every verb that takes a source does first and last: make the run, and write its report."""

import contextlib
import shlex
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field

from mlirinspect.api.diagnosing import diagnose_failure
from mlirinspect.api.drafts import diagnose_draft
from mlirinspect.api.lowering import Vet, make_run, plain_disk_errors
from mlirinspect.api.planning.plan import Plan
from mlirinspect.api.upstream import add_cpp_lines
from mlirinspect.diagnose.experiments import Experiments
from mlirinspect.progress import Progress
from mlirinspect.repro.finish import Depth
from mlirinspect.run import Run
from mlirinspect.run.lowering import Lowering
from mlirinspect.run.store import RunStore
from mlirinspect.toolchain import Toolchain
from mlirinspect.views.html.page import render_report
from mlirinspect.views.html.steps.background import BackgroundPacker

_LEAVE_A_RUN_AS_IT_IS = {
    "jobs",
    "budget",
    "progress",
    "no_source",
    "no_reasons",
    "opt",
    "then_wheel",
    "torch_mlir",
}


@dataclass
class OpenRun:
    store: RunStore
    toolchain: Toolchain
    plan: Plan
    result: Run = field(init=False)
    """This is the run as the verb left it, whatever another command does next."""

    @property
    def run(self) -> Run:
        return self.store.run

    @property
    def progress(self) -> Progress:
        return self.plan.progress

    @property
    def a_pass_failed(self) -> bool:
        """Tell whether a pass failed, and the run has the IR to run that pass on again."""
        run = self.run
        failure, plan = run.failure, run.manifest.plan
        return bool(
            failure
            and plan
            and run.source_file.exists()
            and run.steps[-1].failed
            and failure.stage in plan.stage_names[1:]
        )

    @property
    def is_diagnosed(self) -> bool:
        findings = self.run.findings
        return findings.has_every_blocker and all(each.confirmed for each in findings.blockers)

    def experiments(self) -> Experiments:
        jobs, budget = self.plan.options.get("jobs"), self.plan.options.get("budget")
        listens = not self.plan.options.get("no_reasons")
        return Experiments(Lowering.of(self.run), self.toolchain, jobs, budget, listens=listens)

    def diagnose(self, depth: Depth, *, root_causes: bool = True) -> None:
        if self.a_pass_failed:
            with self.experiments() as experiments:
                source = self.plan.source if root_causes else None
                diagnose_failure(self.store, experiments, depth, self.plan.options, source)
        elif self.plan.source.draft:
            diagnose_draft(self.plan, self.store, self.toolchain, depth)


@contextlib.contextmanager
def open_run(
    verb: str, plan: Plan, *, reuse: bool = False, vet: Vet | None = None
) -> Iterator[OpenRun]:
    """With `reuse`, a whole run that would come out the same again is worked on in place."""
    progress, earlier = plan.progress, plan.source.earlier
    if verb != "check" and earlier and earlier.check and earlier.failure:
        again = shlex.join(["mlirinspect", "check", str(earlier.path)])
        progress.note(
            f"{earlier.path} failed only once it was run, which takes `{again}` to repeat"
        )
    with contextlib.ExitStack() as stack:
        stack.enter_context(plain_disk_errors())
        toolchain = stack.enter_context(plan.compiler.open())
        packer = stack.enter_context(BackgroundPacker())
        if reuse and earlier and _would_be_the_same(earlier, plan, toolchain):
            store = stack.enter_context(RunStore.open(earlier, toolchain.fingerprint()))
            if store.source_file.exists():
                store.run.verify_source()
            store.update(options=plan.lowering)
            progress.started(store.path)
        else:
            making = make_run(verb, plan, toolchain, vet, before_capture=packer.begin)
            store = stack.enter_context(making)
        opened = OpenRun(store, toolchain, plan)
        yield opened
        add_cpp_lines(store, plan.lookup, plan.compiler)
        progress.status("writing the report")
        opened.result = store.run.loaded()
        store.save_report(render_report(opened.result, packer))


def _would_be_the_same(run: Run, plan: Plan, toolchain: Toolchain) -> bool:
    manifest = run.manifest
    stored = asdict(manifest.options)
    changed = {name for name, value in plan.options.items() if stored.get(name) != value}
    if not (manifest.complete and changed <= _LEAVE_A_RUN_AS_IT_IS):
        return False
    same_compiler = run.was_made_with(toolchain.fingerprint(), toolchain.versions())
    if not same_compiler:
        note = f"another build of the compiler made {run.path}, so it is lowered again"
        plan.progress.note(note)
    return same_compiler
