"""Makes a run from a source: import, plan, capture."""

import contextlib
import errno
import importlib.metadata
import platform
import shlex
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from mlirinspect.api.planning import choose_pipeline, lowering_options, make_plan, starting_stage
from mlirinspect.capture import Recorder, capture
from mlirinspect.errors import InputError, SetupError
from mlirinspect.ir.text import dialect_of
from mlirinspect.options import LoweringOptions, ModelOptions, Options
from mlirinspect.origin import public_path
from mlirinspect.pipeline import SOURCE_STAGE
from mlirinspect.process import Limits
from mlirinspect.progress import Progress
from mlirinspect.run import Manifest, Run, RunWriter, format
from mlirinspect.sources import Imported, Source
from mlirinspect.toolchain import Bindings, InvalidIR, PassResult, Toolchain


def open_toolchain(source: Source, options: Options) -> Toolchain:
    return Bindings()


def limits_of(options: LoweringOptions) -> Limits:
    return Limits(options.timeout, options.memory_limit)


def make_run(verb: str, source: Source, options: Options, toolchain: Toolchain) -> Run:
    """Import the source and capture its lowering. Bad input leaves nothing behind."""
    progress = options.get("progress", Progress())
    lowering = lowering_options(source, options)
    limits = limits_of(lowering)
    pipeline = choose_pipeline(source, options, [SOURCE_STAGE])
    if source.is_model:
        # A misspelt pass should not have to wait for the export.
        make_plan(pipeline, lowering.from_ or SOURCE_STAGE, lowering, toolchain)

    manifest = Manifest(
        format.FORMAT,
        format.VERSION,
        name=source.name,
        source=source.description,
        command=_command(verb, source, options),
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        versions=_versions(toolchain),
        pipeline=pipeline,
        options=lowering,
    )
    output = options.get("output")
    writer = RunWriter(
        manifest, Path(output) if output else None, force=options.get("force", False)
    )
    try:
        imported = source.load(writer.source_file, toolchain, limits, progress)
        dialects = {dialect_of(origin.op) for origin in imported.provenance.origins}
        pipeline = choose_pipeline(source, options, dialects or [SOURCE_STAGE])
        start = starting_stage(pipeline, lowering, dialects)
        plan = None if imported.failure else make_plan(pipeline, start, lowering, toolchain)
        writer.save_provenance(imported.provenance)
        writer.update(
            pipeline=pipeline,
            plan=plan,
            notes=imported.notes,
            versions=imported.versions | manifest.versions,
        )
    except BaseException:
        writer.discard()
        raise
    writer.commit()
    progress.started(writer.path)
    for note in imported.notes:
        progress.note(note)

    if plan is None:
        _record_broken_import(writer, imported)
        failure = imported.failure
    else:
        try:
            failure = capture(writer, start, plan.passes, toolchain, limits, progress)
        except InvalidIR as invalid:
            message = f"the toolchain cannot load the stored source: {invalid.error.message}"
            raise InputError(message, f"Lower {source.description} again.") from None
    writer.update(complete=True, failure=failure)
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


def _record_broken_import(writer: RunWriter, imported: Imported) -> None:
    if imported.broken_ir:
        result = PassResult(ir=imported.broken_ir, failure=imported.failure)
        Recorder(writer, SOURCE_STAGE).record(None, result)


def _versions(toolchain: Toolchain) -> dict[str, str]:
    return {
        "mlirinspect": importlib.metadata.version("mlirinspect"),
        "python": platform.python_version(),
        "platform": f"{platform.system()} {platform.machine()}",
        **toolchain.versions(),
    }


def _command(verb: str, source: Source, options: Options) -> str:
    """The command that makes this run, rebuilt so that it holds no absolute path."""
    words = ["mlirinspect", verb, source.description]
    chosen = {
        "pipeline": public_path(str(options["pipeline"])) if "pipeline" in options else None,
        "pass_pipeline": options.get("pass_pipeline"),
        **ModelOptions.chosen_in(options),
        **LoweringOptions.chosen_in(options),
    }
    for name, value in chosen.items():
        flag = "--" + name.strip("_").replace("_", "-")
        for each in value if isinstance(value, tuple) else [value]:
            if each is not None:
                words += [flag] if each is True else [flag, str(each)]
    return shlex.join(words)
