"""Makes a run of each spooled call. A call that succeeded costs one small file."""

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from mlirinspect.errors import InputError, SetupError
from mlirinspect.files import link_or_copy
from mlirinspect.integrations.recording import RecordingRequest
from mlirinspect.integrations.spool import FAILED_IMPORT, SpooledCall, State
from mlirinspect.process.ending import Ending
from mlirinspect.records.failure import Failure, Kind
from mlirinspect.records.options import ImportOptions, LoweringOptions
from mlirinspect.records.pipeline import Pipeline, load_pipeline
from mlirinspect.run import Run, format
from mlirinspect.run.files import timestamp
from mlirinspect.run.format import Manifest
from mlirinspect.run.store import RunStore
from mlirinspect.versions import own_versions, version_of

UNKNOWN_ENDING = Ending("died", Kind.CRASH)
_NOT_CAPTURED = "the call succeeded, so its steps were not captured: `record --all` captures them"


def make_runs(
    calls: Sequence[SpooledCall],
    request: RecordingRequest,
    ending: Ending,
    stopped: Mapping[Path, Ending] = {},
) -> tuple[Run, ...]:
    """`ending` is the process's. `stopped` has, by their folders, the calls that we cut short."""
    try:
        folders = request.folders_for([call.name for call in calls]) if calls else []
        return tuple(
            _run_of(call, folder, request, _failure_of(call, stopped.get(call.folder, ending)))
            for call, folder in zip(calls, folders, strict=True)
        )
    except OSError as error:
        message = f"cannot write the runs: {error.filename}: {error.strerror}"
        raise SetupError(message, "Choose another folder with -o.") from None


def _failure_of(call: SpooledCall, ending: Ending) -> Failure | None:
    """Return the failure that the script met. Being stopped from outside is no failure."""
    if call.state in (State.RETURNED, State.RAISED):
        return call.error
    if not ending.kind or ending.signal in ("SIGINT", "SIGTERM", "SIGHUP"):
        return None
    message = f"the process {ending.description} in {call.function}"
    return Failure(ending.kind, message, signal=ending.signal, frames=(call.caller,))


def _run_of(
    call: SpooledCall, folder: Path, request: RecordingRequest, failure: Failure | None
) -> Run:
    passes_matter = call.state is not State.RAISED or call.raised_in_a_pass
    if (passes_matter and call.ir_file.exists()) or call.get(FAILED_IMPORT):
        # A script that succeeds should not wait for all that this imports.
        from mlirinspect.integrations.replayed import replayed_run

        try:
            return replayed_run(call, folder, request, failure)
        except InputError as refusal:
            call.notes.append(f"its passes could not be run again: {refusal.message}")
    return _verdict_only(call, folder, request, failure)


def _verdict_only(
    call: SpooledCall, folder: Path, request: RecordingRequest, failure: Failure | None
) -> Run:
    options, has_returned = call.options, call.state is State.RETURNED
    named = {name: options[name] for name in ("pipeline", "pass_pipeline") if name in options}
    manifest = Manifest(
        format.FORMAT,
        format.VERSION,
        name=call.name,
        source=f"{call.caller.file}:{call.caller.line}",
        command=request.command,
        created=timestamp(),
        versions=dict(_versions()),
        pipeline=_pipeline_of(named),
        options=LoweringOptions.pick(options | request.options | {"to": None}),
        complete=has_returned or bool(failure),
        failure=failure,
        given=named | ImportOptions.chosen_in(options),
        notes=tuple(call.notes),
        toolchain_notes=(_NOT_CAPTURED,) * has_returned,
        recorded_by=request.command,
        reached=options.get("to", "the end of its pipeline") if has_returned else "",
    )
    with RunStore.create(manifest, folder, force=False) as store:
        if call.program_file.exists():
            link_or_copy(call.program_file, store.path / format.PROGRAM)
    if not has_returned:
        from mlirinspect.api.reporting import write_report

        write_report(store.path)
    return store.run.loaded()


def _pipeline_of(named: Mapping[str, str]) -> Pipeline:
    try:
        text = named.get("pass_pipeline")
        return load_pipeline(named["pipeline"]) if text is None else Pipeline.from_text(text)
    except InputError:
        return Pipeline("custom", ())


@cache
def _versions() -> dict[str, str]:
    return {
        name: version_of(name) or "unknown" for name in ("torch", "torch-mlir")
    } | own_versions()
