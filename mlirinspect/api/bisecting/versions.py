"""`bisect --releases` and `--commits`: which version of the compiler changed the verdict."""

import contextlib
import hashlib
import math
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import filelock

from mlirinspect.api.bisecting.judging import VersionJudge
from mlirinspect.api.bisecting.neighbours import NeighbourSearch
from mlirinspect.api.lowering import plain_disk_errors
from mlirinspect.api.planning.plan import Plan
from mlirinspect.compare import RunComparison
from mlirinspect.errors import InputError
from mlirinspect.files import checksum
from mlirinspect.process import scratch_folder
from mlirinspect.records.version_search import TriedVersion
from mlirinspect.run import Run, is_run
from mlirinspect.run.store import RunStore
from mlirinspect.sources.dump_log.source import DumpLog
from mlirinspect.sources.imported_once import ImportedOnce
from mlirinspect.sources.ir_file import IRFile
from mlirinspect.toolchain import Form, InvalidIR
from mlirinspect.toolchain.other_versions.base import VersionRange, cache_folder
from mlirinspect.views.html.comparison import write_comparison
from mlirinspect.views.html.page import render_report

_OTHERS, _PAGE = "versions", "comparison.html"


@dataclass(frozen=True)
class VersionChange:
    """Without a change, `before` and `after` are None, and `comparison` is of the range's ends."""

    before: str | None
    after: str | None
    """The verdict changes from `before` to `after`: releases, or the hashes of commits."""
    tried: tuple[TriedVersion, ...]
    skipped: tuple[str, ...]
    """These lie between the two and could not be tried. Any of them may have made the change."""
    titles: tuple[str, str]
    """These name the two versions that were compared, as a reader knows them."""
    comparison: RunComparison
    page: Path
    checks_values: bool
    further_change: str | None = None
    """The end of the range fails otherwise than the neighbour, and this range has that change."""


def bisect_versions(
    plan: Plan, versions: VersionRange, *, checks: bool
) -> tuple[Run, VersionChange]:
    """The run is that of the neighbour which fails, or else of the newer one."""
    output, force = plan.options.get("output"), plan.options.get("force", False)
    RunStore.require_room(Path(output) if output else None, force=force)
    with plain_disk_errors(), scratch_folder() as scratch, contextlib.closing(plan.source):
        once, identity = _imported(plan, scratch)
        if not checks:
            plan.source.close()
        question = identity, plan.pipeline, plan.lowering, plan.compiler.then_wheel, checks
        with _work_folder(question, versions) as folder:
            judge = VersionJudge(once, versions, folder, checks=checks)
            if judge.tried:
                plan.progress.note("going on with a bisection that was interrupted")
            plan.progress.note(
                versions.announcement(2 + math.ceil(math.log2(len(versions.versions) - 1)))
            )
            search = NeighbourSearch(versions.versions, judge)
            pair = search.neighbours()
            return _stored(plan, versions, judge, search, pair, checks=checks)


def _imported(plan: Plan, scratch: Path) -> tuple[Plan, object]:
    """Import the source for all versions. Also return what tells it from any other source."""
    source, limits = plan.source, plan.limits
    if isinstance(source, IRFile):
        # Each version reads the user's IR by itself.
        return plan, source.identity
    if isinstance(source, DumpLog):
        hint = "Give the run that `mlirinspect lower` makes of it."
        raise InputError("a dump log tells what another compiler did, and is not lowered", hint)
    once = ImportedOnce(source, scratch, limits, plan.progress)
    if failure := once.imported.failure:
        message = f"{source.description} fails before any compiler sees it: {failure.brief}"
        raise InputError(message, "`mlirinspect lower` explains that.")
    try:
        # Without its weights, which may be drawn anew each time that the model is built.
        identity: object = once.text(Form.SNAPSHOT, limits)
    except InvalidIR:
        identity = checksum(once.bytecode)
    earlier = source.earlier and (
        source.earlier.manifest.created,
        source.earlier.manifest.checked_with,
    )
    return replace(plan, source=once), (identity, earlier)


@contextlib.contextmanager
def _work_folder(question: object, versions: VersionRange) -> Iterator[Path]:
    """Yield a folder that outlasts an interruption, for the same question to find again.

    Bad input ends the search too: once the user has mended it, what was skipped gets another try.
    """
    key = hashlib.sha256(ascii((question, versions.identity, versions.versions)).encode())
    folder = cache_folder() / "bisections" / key.hexdigest()[:16]
    # Its runs hold the user's weights.
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / "lock").acquire(blocking=False)
    except filelock.Timeout:
        raise InputError("the same bisection is under way already", "Wait for it.") from None
    goes_on = False
    try:
        with lock:
            yield folder
    except BaseException as error:
        goes_on = not isinstance(error, InputError)
        raise
    finally:
        versions.close(goes_on=goes_on)
        if not goes_on:
            shutil.rmtree(folder, ignore_errors=True)


def _stored(
    plan: Plan,
    versions: VersionRange,
    judge: VersionJudge,
    search: NeighbourSearch,
    pair: tuple[int, int] | None,
    *,
    checks: bool,
) -> tuple[Run, VersionChange]:
    """Bring the two runs out of the work folder, and write the page that compares them."""
    plan.progress.status("writing the reports")
    low, high = pair or (search.oldest, search.newest)
    names = versions.versions[low], versions.versions[high]
    made = {name: judge.run_of(name) for name in names}
    main, other = names if made[names[0]].failure and not made[names[1]].failure else names[::-1]
    output = plan.options.get("output")
    run = RunStore.copy(
        made[main], Path(output) if output else None, force=plan.options.get("force", False)
    )
    for stale in filter(is_run, run.path.glob(f"{_OTHERS}/*")):
        RunStore.remove(stale)
    beside = RunStore.copy(made[other], run.path / _OTHERS / versions.label(other), force=True)
    runs = {
        main: _with_note(run, versions.title(main)),
        other: _with_note(beside, versions.title(other)),
    }
    before, after = (runs[name] for name in names)
    return runs[main], VersionChange(
        names[0] if pair else None,
        names[1] if pair else None,
        tuple(judge.tried),
        tuple(versions.versions[low + 1 : high]) if pair else (),
        (versions.title(names[0]), versions.title(names[1])),
        RunComparison(before, after),
        write_comparison(before, after, run.path / _OTHERS / _PAGE),
        checks,
        pair and _further_change(versions, search, pair),
    )


def _further_change(
    versions: VersionRange, search: NeighbourSearch, pair: tuple[int, int]
) -> str | None:
    ends = search.further_change(*pair)
    return ends and "..".join(versions.label(versions.versions[each]) for each in ends)


def _with_note(run: Run, title: str) -> Run:
    """Other commands on the run would use the installed compiler, so it says which it had."""
    with RunStore.open(run) as store:
        store.update(
            toolchain_notes=(*store.manifest.toolchain_notes, f"bisect made this run with {title}")
        )
        store.save_report(render_report(store.run))
        return store.run.loaded()
