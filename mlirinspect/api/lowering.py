"""Makes a run from a source: import, plan, capture."""

import contextlib
import errno
from collections.abc import Callable, Iterator
from pathlib import Path

from mlirinspect.api.command import command_for, given_for
from mlirinspect.api.own_program import notes_on, plan_with
from mlirinspect.api.parts import choose_part
from mlirinspect.api.planning import choose_pipeline, lowering_options, pipeline_for
from mlirinspect.capture import Recorder, capture
from mlirinspect.errors import InputError, SetupError
from mlirinspect.importing.result import Imported, LoggedPasses
from mlirinspect.process import Limits
from mlirinspect.progress import Progress
from mlirinspect.records.options import Options
from mlirinspect.records.pipeline import SOURCE_STAGE
from mlirinspect.run import Manifest, Run, RunWriter, format
from mlirinspect.run.files import timestamp
from mlirinspect.sources import IRFile, ModelSource, Source
from mlirinspect.toolchain import (
    InvalidIR,
    PassResult,
    Toolchain,
)
from mlirinspect.versions import own_versions


def make_run(
    verb: str,
    source: Source,
    options: Options,
    toolchain: Toolchain,
    vet: Callable[[Run], None] | None = None,
    *,
    before_capture: Callable[[Path], None] = lambda run: None,
) -> Run:
    """Import the source and capture its lowering. Bad input leaves nothing behind.

    `vet` sees the run once the source is in, and may still refuse it.
    """
    progress = options.get("progress", Progress())
    lowering = lowering_options(source, options)
    limits = Limits.of(lowering)
    pipeline = choose_pipeline(source, options, [SOURCE_STAGE])
    if isinstance(source, ModelSource):
        # A misspelt pass should not have to wait for the export.
        plan_with(toolchain, pipeline, lowering.from_ or SOURCE_STAGE, lowering)
    if isinstance(source, IRFile) and source.parts:
        source = choose_part(source, options, toolchain, limits)

    manifest = Manifest(
        format.FORMAT,
        format.VERSION,
        name=source.name,
        source=source.description,
        command=command_for(verb, source, options, toolchain),
        given=given_for(source, options),
        created=timestamp(),
        versions=own_versions() | toolchain.versions(),
        pipeline=pipeline,
        options=lowering,
    )
    output = options.get("output")
    writer = RunWriter(
        manifest, Path(output) if output else None, force=options.get("force", False)
    )
    try:
        imported = source.load(writer.source_file, toolchain, limits, progress)
        origins = imported.provenance.origins
        ops = {name for origin in origins for name in (origin.op, origin.operator) if name}
        pipeline, start = pipeline_for(source, options, ops)
        plan = None
        if imported.logged:
            pipeline = plan = imported.logged.plan
        elif not imported.failure:
            plan = plan_with(toolchain, pipeline, start, lowering)
        writer.save_provenance(imported.provenance)
        writer.update(
            pipeline=pipeline,
            plan=plan,
            has_weights=imported.has_weights,
            notes=imported.notes,
            toolchain_notes=notes_on(plan, toolchain),
            versions=imported.versions | manifest.versions,
        )
        if vet and plan:
            vet(Run(writer.path))
    except BaseException:
        writer.discard()
        raise
    writer.commit()
    progress.started(writer.path)
    for note in Run(writer.path).notes:
        progress.note(note)

    failure = imported.failure
    if imported.logged:
        _record_logged(writer, imported.logged, progress)
    elif plan is None:
        _record_broken_import(writer, imported)
    else:
        before_capture(writer.path)
        source.release()
        try:
            failure = capture(writer, start, plan.passes, toolchain, limits, progress)
        except InvalidIR as invalid:
            message = f"the toolchain cannot load the stored source: {invalid.error.message}"
            hint = f"Name the program that made it with --opt, or lower {source.description} again."
            raise InputError(message, hint) from None
    writer.update(complete=not imported.logged or imported.logged.complete, failure=failure)
    return Run(writer.path)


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


def _record_logged(writer: RunWriter, logged: LoggedPasses, progress: Progress) -> None:
    recorder = Recorder(writer, logged.plan.name)
    for number, (applied, result) in enumerate(logged.steps):
        progress.status(f"storing step {number}")
        recorder.record(applied, result)


def _record_broken_import(writer: RunWriter, imported: Imported) -> None:
    if imported.broken_ir:
        result = PassResult(ir=imported.broken_ir, failure=imported.failure)
        Recorder(writer, SOURCE_STAGE).record(None, result)
