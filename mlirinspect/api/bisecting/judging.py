"""Gives a version of the compiler the source or its repros, and remembers how that went."""

import contextlib
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import msgspec

from mlirinspect.api.checking import check_planned
from mlirinspect.api.open_run import open_run
from mlirinspect.api.planning.plan import Plan
from mlirinspect.api.replaying.repros import run_again, with_plan_for
from mlirinspect.diagnose.engine import OutOfTime
from mlirinspect.diagnose.experiments import Experiments
from mlirinspect.errors import InputError, MlirInspectError
from mlirinspect.files import write_atomically
from mlirinspect.progress import Progress
from mlirinspect.records.check_request import CheckRequest
from mlirinspect.records.version_search import FAILS, PASSES, REPRO, SKIPPED, SOURCE, TriedVersion
from mlirinspect.repro.finish import Depth
from mlirinspect.run import Run
from mlirinspect.run.files import as_json
from mlirinspect.toolchain import CompilerLocation
from mlirinspect.toolchain.other_versions.base import Unavailable, VersionRange
from mlirinspect.views.facts import outcome

_JOURNAL = "tried.json"


class VersionJudge:
    """The folder has the verdicts and the runs so far, from which a later judge goes on."""

    def __init__(self, plan: Plan, versions: VersionRange, folder: Path, *, checks: bool) -> None:
        self._plan, self._versions, self._folder, self._checks = plan, versions, folder, checks
        self.tried: list[TriedVersion] = []
        with contextlib.suppress(OSError, msgspec.DecodeError):
            stored = msgspec.json.decode((folder / _JOURNAL).read_bytes(), type=list[TriedVersion])
            self.tried = stored

    def known(self, version: str, on: str) -> TriedVersion | None:
        """A version that was skipped stays so, whatever it is to be given."""
        own = (each for each in self.tried if each.version == version)
        return next((each for each in own if each.on == on or each.verdict == SKIPPED), None)

    def run_of(self, version: str) -> Run:
        """Open the run of a version that has judged the source."""
        return Run(self._folder / version)

    def on_source(self, version: str) -> TriedVersion:
        if known := self.known(version, SOURCE):
            return known
        if not (compiler := self._compiler(version, SOURCE)):
            return self.tried[-1]
        shutil.rmtree(self._folder / version, ignore_errors=True)
        try:
            run = self._make_run(version, compiler)
        except InputError as refusal:
            # What two compilers refuse alike, and none takes, is itself at fault.
            said = {each.detail for each in self.tried}
            if refusal.message in said and all(each.verdict == SKIPPED for each in self.tried):
                raise
            return self._add(TriedVersion(version, SOURCE, SKIPPED, refusal.message))
        verdict = {"lowered": PASSES, "failed": FAILS}.get(run.status, SKIPPED)
        return self._add(TriedVersion(version, SOURCE, verdict, str(outcome(run))))

    def on_repros(self, version: str, run: Run) -> TriedVersion:
        """Replay the repros of a failed run. Where they leave a doubt, the source decides."""
        if known := self.known(version, REPRO):
            return known
        if not (compiler := self._compiler(version, REPRO)):
            return self.tried[-1]
        self._plan.progress.status(f"{self._versions.label(version)}: replaying the repro")
        with contextlib.suppress(InputError, OutOfTime):
            statuses = list(_replayed(run, compiler))
            if "fails" in statuses:
                return self._add(TriedVersion(version, REPRO, FAILS, "the repro fails as before"))
            if set(statuses) == {"lowers"}:
                return self._add(TriedVersion(version, REPRO, PASSES, "the repro gets through"))
        return self.on_source(version)

    def _compiler(self, version: str, on: str) -> CompilerLocation | None:
        """Provide a version that starts, or else record it as skipped."""
        try:
            compiler = self._versions.compiler(version, self._plan.progress)
            try:
                compiler.open().close()
            except MlirInspectError as error:
                raise Unavailable(f"it does not start: {error.message}") from None
        except Unavailable as why:
            self._add(TriedVersion(version, on, SKIPPED, str(why)))
            return None
        return compiler

    def _make_run(self, version: str, compiler: CompilerLocation) -> Run:
        progress = _OfVersion(self._versions.label(version), self._plan.progress)
        options = self._plan.options | {"output": self._folder / version, "progress": progress}
        plan = replace(self._plan, options=options, compiler=compiler)
        if self._checks:
            return check_planned(plan, CheckRequest())
        with open_run("lower", plan) as opened:
            opened.diagnose(Depth.REDUCE, root_causes=False)
        return opened.result

    def _add(self, tried: TriedVersion) -> TriedVersion:
        self.tried.append(tried)
        write_atomically(self._folder / _JOURNAL, as_json(self.tried))
        label = self._versions.label(tried.version)
        said = f"skipped, as {tried.detail}" if tried.verdict == SKIPPED else tried.detail
        self._plan.progress.note(f"{label}: {said}")
        return tried


def _replayed(run: Run, compiler: CompilerLocation) -> Iterator[str]:
    with (
        compiler.open() as toolchain,
        Experiments(with_plan_for(run, toolchain), toolchain, jobs=1) as experiments,
    ):
        for blocker in run.blockers:
            if blocker.confirmed:
                yield run_again(blocker, run, experiments).status


class _OfVersion(Progress):
    """Most runs of a search are thrown away, so only what they are doing is of interest."""

    def __init__(self, label: str, outer: Progress) -> None:
        self._label, self._outer = label, outer

    def status(self, message: str, done: int = 0, total: int = 0) -> None:
        self._outer.status(f"{self._label}: {message}", done, total)
