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
from mlirinspect.api.planning.passes import pipeline_for
from mlirinspect.api.planning.plan import Plan, reaches_torch_backend
from mlirinspect.api.planning.saved_ir import start_of_saved_ir
from mlirinspect.api.planning.sparse import adapted_to_sparse
from mlirinspect.capture import StepRecorder, capture
from mlirinspect.errors import InputError, SetupError
from mlirinspect.files import link_or_copy
from mlirinspect.importing.result import Imported, LoggedPasses
from mlirinspect.postconditions import refuse_if_nothing_would_run, run_checked
from mlirinspect.process import scratch_folder
from mlirinspect.progress import Progress
from mlirinspect.records.findings import NewBlocker
from mlirinspect.records.pipeline import SOURCE_STAGE
from mlirinspect.run import format
from mlirinspect.run.files import timestamp
from mlirinspect.run.format import Manifest
from mlirinspect.run.lowering import Lowering
from mlirinspect.run.store import RunStore
from mlirinspect.sources import Source
from mlirinspect.toolchain import Form, InvalidIR, Toolchain
from mlirinspect.toolchain.base import Checkpoint, PassResult
from mlirinspect.toolchain.codegen.steps import mlir_passes
from mlirinspect.versions import own_versions

_NO_PASS_RAN = "there may be more blockers: no pass has run"
_STOPPED = "the command was stopped before it had finished comparing values"
_BARE_FUNCTION = {"builtin.module", "func.func", "func.return"}

Vet = Callable[[Source, Lowering, Toolchain], Checkpoint | None]
"""A vet sees a source once it is imported, before any pass runs, and may still refuse it.
It may ask for the IR of a later step."""


@contextlib.contextmanager
def make_run(
    verb: str,
    plan: Plan,
    toolchain: Toolchain,
    vet: Vet | None = None,
    *,
    before_capture: Callable[[Path], None] = lambda run: None,
) -> Iterator[RunStore]:
    """Import the source and capture its lowering. Bad input leaves nothing behind."""
    plan, manifest = _prepare(verb, plan, toolchain)
    source, progress, output = plan.source, plan.progress, plan.options.get("output")
    force = plan.options.get("force", False)
    with (
        RunStore.create(manifest, Path(output) if output else None, force=force) as store,
        contextlib.closing(source),
    ):
        imported, lowering = _import(plan, manifest, store.source_file, toolchain)
        store.save_import(lowering.manifest, imported.provenance)
        checkpoint = None
        if vet and lowering.manifest.plan:
            # The source stays open, since its model runs again and may import its own modules.
            checkpoint = vet(source, lowering, toolchain)
        else:
            source.close()
        if why_not := store.keep(source.file):
            progress.note(why_not)
        progress.started(store.path)
        for note in store.run.notes:
            progress.note(note)

        failure, stages = imported.failure, lowering.manifest.plan
        if imported.logged:
            _record_logged(store, imported.logged, progress)
        elif stages:
            before_capture(store.path)
            with _loadable(source):
                failure = capture(
                    store,
                    lowering.first_stage,
                    stages.passes,
                    toolchain,
                    plan.limits,
                    progress,
                    checkpoint,
                )
        elif imported.broken_ir:
            StepRecorder(store, SOURCE_STAGE).record(
                None, PassResult(ir=imported.broken_ir, failure=failure)
            )
        store.update(complete=not imported.logged or imported.logged.complete, failure=failure)
        if imported.blockers:
            store.save_blockers([NewBlocker(each) for each in imported.blockers], [_NO_PASS_RAN])
        yield store


@contextlib.contextmanager
def lower_unstored(plan: Plan, toolchain: Toolchain) -> Iterator[Lowering]:
    """Lower a source for a trial. It can be diagnosed until the block ends, and leaves nothing."""
    plan, manifest = _prepare("lower", plan, toolchain)
    with scratch_folder() as scratch:
        imported, lowering = _import(plan, manifest, scratch / format.SOURCE, toolchain)
        failure, stages = imported.failure, lowering.manifest.plan
        if stages and not imported.logged:
            passes = mlir_passes(stages.passes)
            with _loadable(plan.source):
                failure = run_checked(toolchain, lowering.source_file, passes, plan.limits).failure
        yield replace(lowering, manifest=replace(lowering.manifest, complete=True, failure=failure))


def _prepare(verb: str, plan: Plan, toolchain: Toolchain) -> tuple[Plan, Manifest]:
    """Settle all that can be settled before the import, such as the part of a file to lower."""
    pipeline = plan.pipeline
    if plan.source.is_slow_to_load:
        # A misspelt pass should not have to wait for the export.
        plan.stages(toolchain)
    if plan.source.parts:
        plan = replace(plan, source=choose_part(plan, toolchain))
    source, earlier = plan.source, plan.source.earlier
    return plan, Manifest(
        format.FORMAT,
        format.VERSION,
        name=source.name,
        source=source.description,
        command=command_for(verb, plan, toolchain),
        given=given_for(verb, source, plan.options),
        created=timestamp(),
        versions=own_versions() | toolchain.versions(),
        compiler=toolchain.fingerprint(),
        pipeline=pipeline,
        options=plan.lowering,
        recorded_by=source.recorded_by,
        unproved=(_STOPPED,) if verb in ("check", "fix") else (),
        input_ranges=earlier.manifest.input_ranges if earlier else {},
        padding=source.padding,
        rewritten=verb == "fix" or _has_workarounds(plan),
    )


def _has_workarounds(plan: Plan) -> bool:
    run = plan.source.earlier
    inherits = run and (run.manifest.rewritten or (run.fix and run.fix.workarounds))
    return "workarounds" in plan.options or bool(inherits)


def _import(
    plan: Plan, manifest: Manifest, bytecode: Path, toolchain: Toolchain
) -> tuple[Imported, Lowering]:
    source = plan.source
    imported = source.load(bytecode, toolchain, plan.limits, plan.progress)
    if source.original and source.original.exists():
        link_or_copy(source.original, bytecode.with_name(format.ORIGINAL))
    if imported.legal_ops and reaches_torch_backend(plan.options):
        legal_ops = dict.fromkeys((*manifest.options.backend_legal_ops, *imported.legal_ops))
        options = replace(manifest.options, backend_legal_ops=tuple(legal_ops))
        manifest = replace(manifest, options=options)
    origins = imported.provenance.origins
    ops = {name for origin in origins for name in (origin.op, origin.operator) if name}
    if ops and ops <= _BARE_FUNCTION and not (imported.failure or imported.logged):
        # It only returns its arguments, so their types alone tell its dialect.
        ir = toolchain.run(bytecode, (), plan.limits, form=Form.GENERIC).ir
        ops.update(re.findall(r"!(torch\.\w+)", ir or ""))
    pipeline, start = pipeline_for(source, plan.options, plan.lowering, ops)
    stages, notes = None, imported.notes
    if imported.logged:
        pipeline = stages = imported.logged.plan
    elif not imported.failure:
        pipeline = adapted_to_sparse(pipeline, bytecode)
        if start == SOURCE_STAGE:
            later, more = start_of_saved_ir(source, bytecode, pipeline, manifest.options, toolchain)
            start, notes = later or start, notes + more
            if later:
                manifest = replace(manifest, options=replace(manifest.options, from_=later))
        stages = plan_with(toolchain, pipeline, start, manifest.options)
        refuse_if_nothing_would_run(pipeline, start, stages, origins, toolchain)
    manifest = replace(
        manifest,
        pipeline=pipeline,
        plan=stages,
        has_weights=imported.has_weights,
        sizes=imported.sizes,
        notes=notes,
        toolchain_notes=notes_on(stages, toolchain),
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
    recorder = StepRecorder(store, logged.plan.name)
    for number, (applied, result) in enumerate(logged.steps):
        progress.status(f"storing step {number}")
        recorder.record(applied, result)
