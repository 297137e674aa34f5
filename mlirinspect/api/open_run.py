"""What every verb that takes a source does first and last: make the run, and write its report."""

import contextlib
import shlex
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from typing import Any

from mlirinspect.api.lowering import make_run, plain_disk_errors
from mlirinspect.api.planning import lowering_options
from mlirinspect.diagnose.experiments import Experiments
from mlirinspect.progress import Progress
from mlirinspect.records.failure import Kind
from mlirinspect.records.options import Options, given
from mlirinspect.repro.diagnosis import Depth, diagnose
from mlirinspect.run import Run, amend_manifest
from mlirinspect.sources import EarlierRun, Source, resolve
from mlirinspect.toolchain import Toolchain, open_toolchain
from mlirinspect.views.html import BackgroundPacker, write_report

_LEAVE_A_RUN_AS_IT_IS = {"jobs", "budget", "progress", "no_source"}


@dataclass
class OpenRun:
    run: Run
    toolchain: Toolchain
    options: Options

    @property
    def progress(self) -> Progress:
        return self.options.get("progress", Progress())

    @property
    def can_experiment(self) -> bool:
        """There is IR to run passes on, and what failed, if anything, is a pass."""
        failure, plan = self.run.failure, self.run.manifest.plan
        if not plan or not self.run.source_file.exists():
            return False
        return not failure or (
            failure.kind is not Kind.MISMATCH
            and self.run.steps[-1].failed
            and failure.stage in plan.stage_names[1:]
        )

    @property
    def is_diagnosed(self) -> bool:
        return bool(self.run.blockers) and not self.run.findings.untried

    def experiments(self) -> Experiments:
        return Experiments(
            self.run, self.toolchain, self.options.get("jobs"), self.options.get("budget")
        )

    def diagnose(self, depth: Depth) -> None:
        if self.can_experiment:
            with self.experiments() as experiments:
                diagnose(self.run, experiments, depth, self.progress)
            self.run = Run(self.run.path)


@contextlib.contextmanager
def open_run(
    verb: str,
    source: object,
    args: Any,
    options: Options,
    *,
    reuse: bool = False,
    vet: Callable[[Source, Run, Toolchain], None] = lambda *_: None,
) -> Iterator[OpenRun]:
    """With `reuse`, a whole run that no option would change is worked on in place."""
    options = given(options)
    resolved = resolve(source, args, options)
    if verb != "check" and isinstance(resolved, EarlierRun):
        _note_failed_check(resolved.run, options.get("progress", Progress()))
    with (
        plain_disk_errors(),
        open_toolchain(options) as toolchain,
        BackgroundPacker() as packer,
    ):
        if reuse and isinstance(resolved, EarlierRun) and _suits(resolved, options, toolchain):
            amend_manifest(resolved.run.path, options=lowering_options(resolved, options))
            opened = OpenRun(Run(resolved.run), toolchain, options)
            opened.progress.started(opened.run.path)
        else:
            run = make_run(
                verb,
                resolved,
                options,
                toolchain,
                lambda run: vet(resolved, run, toolchain),
                before_capture=packer.begin,
            )
            opened = OpenRun(run, toolchain, options)
        yield opened
        opened.progress.status("writing the report")
        opened.run = Run(opened.run.path)
        write_report(opened.run, packer=packer)


def _note_failed_check(run: Run, progress: Progress) -> None:
    if run.check and run.failure:
        again = shlex.join(["mlirinspect", "check", str(run.path)])
        progress.note(f"{run.path} failed only once it was run, which takes `{again}` to repeat")


def _suits(source: EarlierRun, options: Options, toolchain: Toolchain) -> bool:
    """Lowering it again would give the same run."""
    manifest = source.run.manifest
    stored = asdict(manifest.options)
    changed = {name for name, value in options.items() if stored.get(name) != value}
    same_program = manifest.versions.get("opt") == toolchain.versions().get("opt")
    return manifest.complete and same_program and changed <= _LEAVE_A_RUN_AS_IT_IS
