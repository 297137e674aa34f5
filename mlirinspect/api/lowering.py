"""Lowers a source: import, plan, and run the passes, into a run or without storing anything."""

import contextlib
import errno
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from mlirinspect.api.command import command_for, given_for
from mlirinspect.api.planning.own_program import notes_on, plan_with
from mlirinspect.api.planning.parts import choose_part
from mlirinspect.api.planning.passes import choose_pipeline, lowering_options, pipeline_for
from mlirinspect.api.planning.saved_ir import start_of_saved_ir
from mlirinspect.api.planning.sparse import adapted_to_sparse
from mlirinspect.capture import Recorder, capture
from mlirinspect.diagnose.lowering import Lowering
from mlirinspect.errors import InputError, SetupError
from mlirinspect.importing.result import Imported, LoggedPasses
from mlirinspect.postconditions import refuse_if_nothing_would_run, run_checked
from mlirinspect.process import Limits, scratch_folder
from mlirinspect.progress import Progress
from mlirinspect.records.findings import NewBlocker
from mlirinspect.records.options import Options
from mlirinspect.records.pipeline import SOURCE_STAGE
from mlirinspect.run import format
from mlirinspect.run.files import timestamp
from mlirinspect.run.format import Manifest
from mlirinspect.run.store import RunStore
from mlirinspect.sources import Source
from mlirinspect.toolchain import Form, InvalidIR, Toolchain
from mlirinspect.toolchain.base import PassResult
from mlirinspect.toolchain.codegen.steps import mlir_passes
from mlirinspect.versions import own_versions

_NO_PASS_RAN = "there may be more blockers: no pass has run"
_BARE_FUNCTION = {"builtin.module", "func.func", "func.return"}

Vet = Callable[[Source, Lowering, Toolchain], None]
"""Sees a source once it is imported, before any pass runs, and may still refuse it."""


@contextlib.contextmanager
def make_run(
    verb: str,
    source: Source,
    options: Options,
    toolchain: Toolchain,
    vet: Vet | None = None,
    *,
    before_capture: Callable[[Path], None] = lambda run: None,
) -> Iterator[RunStore]:
    """Import the source and capture its lowering. Bad input leaves nothing behind."""
    progress, output = options.get("progress", Progress()), options.get("output")
    source, manifest = _prepare(verb, source, options, toolchain)
    with RunStore.create(
        manifest, Path(output) if output else None, force=options.get("force", False)
    ) as store:
        with contextlib.closing(source):
            imported, lowering = _import(source, manifest, store.source_file, options, toolchain)
            store.save_import(lowering.manifest, imported.provenance)
            if vet and lowering.manifest.plan:
                vet(source, lowering, toolchain)
        if why_not := store.keep(source.file):
            progress.note(why_not)
        progress.started(store.path)
        for note in store.run.notes:
            progress.note(note)

        failure, plan = imported.failure, lowering.manifest.plan
        if imported.logged:
            _record_logged(store, imported.logged, progress)
        elif plan:
            before_capture(store.path)
            limits = Limits.of(manifest.options)
            with _loadable(source):
                failure = capture(
                    store, lowering.first_stage, plan.passes, toolchain, limits, progress
                )
        elif imported.broken_ir:
            Recorder(store, SOURCE_STAGE).record(
                None, PassResult(ir=imported.broken_ir, failure=failure)
            )
        store.update(complete=not imported.logged or imported.logged.complete, failure=failure)
        if imported.blockers:
            store.save_blockers([NewBlocker(each) for each in imported.blockers], [_NO_PASS_RAN])
        yield store


@contextlib.contextmanager
def lower_unstored(source: Source, options: Options, toolchain: Toolchain) -> Iterator[Lowering]:
    """For trials: it can be diagnosed and checked until the block ends, and leaves nothing."""
    source, manifest = _prepare("lower", source, options, toolchain)
    with scratch_folder() as scratch:
        imported, lowering = _import(source, manifest, scratch / format.SOURCE, options, toolchain)
        failure, plan = imported.failure, lowering.manifest.plan
        if plan and not imported.logged:
            passes, limits = mlir_passes(plan.passes), Limits.of(manifest.options)
            with _loadable(source):
                failure = run_checked(toolchain, lowering.source_file, passes, limits).failure
        yield replace(lowering, manifest=replace(lowering.manifest, complete=True, failure=failure))


def _prepare(
    verb: str, source: Source, options: Options, toolchain: Toolchain
) -> tuple[Source, Manifest]:
    """All that can be settled before the import, and the part of the source to be lowered."""
    lowering = lowering_options(source, options)
    pipeline = choose_pipeline(source, options, [SOURCE_STAGE])
    if source.is_slow_to_load:
        # A misspelt pass should not have to wait for the export.
        plan_with(toolchain, pipeline, lowering.from_ or SOURCE_STAGE, lowering)
    if source.parts:
        source = choose_part(source, options, toolchain, Limits.of(lowering))
    return source, Manifest(
        format.FORMAT,
        format.VERSION,
        name=source.name,
        source=source.description,
        command=command_for(verb, source, options, toolchain),
        given=given_for(source, options),
        created=timestamp(),
        versions=own_versions() | toolchain.versions(),
        compiler=toolchain.fingerprint(),
        pipeline=pipeline,
        options=lowering,
        recorded_by=source.recorded_by,
    )


def _import(
    source: Source, manifest: Manifest, bytecode: Path, options: Options, toolchain: Toolchain
) -> tuple[Imported, Lowering]:
    progress = options.get("progress", Progress())
    imported = source.load(bytecode, toolchain, Limits.of(manifest.options), progress)
    origins = imported.provenance.origins
    ops = {name for origin in origins for name in (origin.op, origin.operator) if name}
    if ops and ops <= _BARE_FUNCTION and not (imported.failure or imported.logged):
        # It only returns its arguments, so their types alone tell its dialect.
        ir = toolchain.run(bytecode, (), Limits.of(manifest.options), form=Form.GENERIC).ir
        ops.update(re.findall(r"!(torch\.\w+)", ir or ""))
    pipeline, start = pipeline_for(source, options, ops)
    plan, notes = None, imported.notes
    if imported.logged:
        pipeline = plan = imported.logged.plan
    elif not imported.failure:
        pipeline = adapted_to_sparse(pipeline, bytecode)
        if start == SOURCE_STAGE:
            later, more = start_of_saved_ir(source, bytecode, pipeline, manifest.options, toolchain)
            start, notes = later or start, notes + more
            if later:
                manifest = replace(manifest, options=replace(manifest.options, from_=later))
        plan = plan_with(toolchain, pipeline, start, manifest.options)
        refuse_if_nothing_would_run(pipeline, start, plan, origins, toolchain)
    manifest = replace(
        manifest,
        pipeline=pipeline,
        plan=plan,
        has_weights=imported.has_weights,
        notes=notes,
        toolchain_notes=notes_on(plan, toolchain),
        versions=imported.versions | manifest.versions,
    )
    return imported, Lowering(manifest, bytecode, origins, start)


@contextlib.contextmanager
def _loadable(source: Source) -> Iterator[None]:
    try:
        yield
    except InvalidIR as invalid:
        message = f"the toolchain cannot load the stored source: {invalid.error.message}"
        hint = f"Name the program that made it with --opt, or lower {source.description} again."
        raise InputError(message, hint) from None


@contextlib.contextmanager
def plain_disk_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            hint = "Free some space, or choose another folder with -o."
            raise SetupError(f"cannot write the run: {error.strerror}", hint) from None
        where = f"{error.filename}: " if error.filename else ""
        raise SetupError(f"{where}{error.strerror or error}") from None


def _record_logged(store: RunStore, logged: LoggedPasses, progress: Progress) -> None:
    recorder = Recorder(store, logged.plan.name)
    for number, (applied, result) in enumerate(logged.steps):
        progress.status(f"storing step {number}")
        recorder.record(applied, result)
