"""Adds what a checkout of torch-mlir says to the blockers that a run has stored."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePosixPath

from mlirinspect.diagnose.upstream.lookup import Lookup
from mlirinspect.diagnose.upstream.staleness import why_it_may_differ
from mlirinspect.records.blocker import Blocker, Reason
from mlirinspect.records.findings import NewFile
from mlirinspect.run import Run
from mlirinspect.run.store import RunStore
from mlirinspect.toolchain import CompilerLocation, bundled_opt, find_opt
from mlirinspect.toolchain.opt.program import torch_mlir_version
from mlirinspect.views.issue import issue_text


def looked_up(run: Run, lookup: Lookup, compiler: CompilerLocation) -> list[Blocker]:
    """Return the run's blockers with their lines of C++. The run is not changed."""
    if not (run.blockers and run.manifest.plan):
        return list(run.blockers)
    if run.manifest.plan.has_phases:
        # IREE has a copy of torch-mlir of its own, and does not say of which version.
        program = version = None
    elif "opt" in run.manifest.versions:
        program = find_opt(compiler.program).path if compiler.program else None
        version = torch_mlir_version() if program and program == bundled_opt() else None
    else:
        program, version = bundled_opt(), run.manifest.versions.get("torch-mlir")
    caveat = why_it_may_differ(lookup.checkout, version, program)
    return [lookup.add_to(each, run.manifest.plan.passes, caveat) for each in run.blockers]


def add_cpp_lines(store: RunStore, lookup: Lookup | None, compiler: CompilerLocation) -> None:
    """Without a checkout, a blocker that was diagnosed again keeps the lines that it had."""
    run = store.run
    if lookup:
        blockers = looked_up(run, lookup, compiler)
    else:
        blockers = [_with_earlier_lines(each, store.earlier.blockers) for each in run.blockers]
    if any(each.upstream for each in blockers):
        store.revise_blockers([(each, list(_new_issue(each, store))) for each in blockers])


def _with_earlier_lines(blocker: Blocker, earlier: tuple[Blocker, ...]) -> Blocker:
    for old in earlier:
        if old.upstream and (old.cause, _words(old)) == (blocker.cause, _words(blocker)):
            return replace(blocker, reasons=old.reasons, upstream=old.upstream)
    return blocker


def _words(blocker: Blocker) -> tuple[Reason, ...] | None:
    return blocker.reasons and tuple(Reason(each.text, each.pattern) for each in blocker.reasons)


def _new_issue(blocker: Blocker, store: RunStore) -> Iterator[NewFile]:
    """An issue quotes the other files, so it is left alone once the user has edited any of them."""
    run, unedited = store.run, store.unedited_repros()
    has_issue = any(each.role == "issue" for each in blocker.files)
    if has_issue and all(each.path in unedited for each in blocker.files):
        files = [
            NewFile(f.role, PurePosixPath(f.path).name, run.read(f.path), f.command, f.private)
            for f in blocker.files
        ]
        yield NewFile("issue", "issue.md", issue_text(blocker, files, store.manifest).encode())
