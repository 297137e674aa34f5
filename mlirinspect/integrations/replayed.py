"""The full run of a recorded call: its own IR through its own passes again, one at a time."""

import contextlib
from dataclasses import replace
from pathlib import Path

from mlirinspect.api.open_run import open_run
from mlirinspect.api.planning.plan import Plan
from mlirinspect.errors import InputError
from mlirinspect.files import link_or_copy
from mlirinspect.importing.provenance import Texts, provenance_of
from mlirinspect.importing.result import Imported
from mlirinspect.integrations.recording import RecordingRequest
from mlirinspect.integrations.spool import FAILED_IMPORT, LOCATED, PLACES, SpooledCall, State
from mlirinspect.process import Limits, scratch_folder
from mlirinspect.progress import Progress
from mlirinspect.records.failure import Failure
from mlirinspect.records.origin import with_literals_as_weights
from mlirinspect.repro.finish import Depth
from mlirinspect.run import Run, format
from mlirinspect.run.files import is_bytecode
from mlirinspect.run.store import RunStore
from mlirinspect.sources import Source
from mlirinspect.toolchain import InvalidIR, LabelledOp, Toolchain
from mlirinspect.versions import version_of

_DID_NOT_REPEAT = "the failure did not repeat when the same passes ran in a fresh process"
_FAILS_ONLY_HERE = "the script's own call succeeded: the compiler does not notice this failure"
_WAS_STOPPED = "the script was stopped during this call, so this verdict is from running it again"


def replayed_run(
    call: SpooledCall, folder: Path, request: RecordingRequest, failure: Failure | None
) -> Run:
    """`failure` is the one that the script met. The run never contradicts it in silence."""
    options = call.options | request.options | {"output": folder, "force": False}
    source = _RecordedCall(call, request.command)
    # The script used the installed compiler, whatever other commands are told to use.
    plan = Plan.of(source, None, options)
    plan = replace(plan, compiler=replace(plan.compiler, program=None, then_wheel=False))
    with open_run("record", plan) as opened:
        store = opened.store
        # The call stopped at its output type, but `check` and `fix` must go on to LLVM.
        store.update(options=replace(store.manifest.options, to=None))
        _reconcile(store, call, failure, opened.progress)
        if request.diagnose:
            opened.diagnose(Depth.REDUCE)
    return opened.result


def _reconcile(
    store: RunStore, call: SpooledCall, failure: Failure | None, progress: Progress
) -> None:
    fails = store.manifest.failure is not None
    if failure and not fails:
        store.update(failure=failure)
        store.save_blockers([], [_DID_NOT_REPEAT], flaky=True)
    elif not failure and (fails or call.state is not State.RETURNED):
        note = _FAILS_ONLY_HERE if call.state is State.RETURNED else _WAS_STOPPED
        store.update(toolchain_notes=(*store.manifest.toolchain_notes, note))
        progress.note(note)


class _RecordedCall(Source):
    def __init__(self, call: SpooledCall, command: str) -> None:
        self._call, self._command = call, command
        self.name, self.description = call.name, f"{call.caller.file}:{call.caller.line}"

    @property
    def recorded_by(self) -> str:
        return self._command

    def load(
        self, bytecode: Path, toolchain: Toolchain, limits: Limits, progress: Progress
    ) -> Imported:
        call = self._call
        progress.status(f"reading the call at {self.description}")
        imported: Imported = call.get(FAILED_IMPORT) or self._ingest(bytecode, toolchain, limits)
        if call.program_file.exists():
            link_or_copy(call.program_file, bytecode.with_name(format.PROGRAM))
        versions = {"torch": version_of("torch") or "unknown"}
        return replace(imported, versions=versions, notes=tuple(call.notes))

    def _ingest(self, bytecode: Path, toolchain: Toolchain, limits: Limits) -> Imported:
        call = self._call
        text = "" if is_bytecode(call.ir_file) else call.ir_file.read_text("utf-8", "replace")
        try:
            ops = toolchain.ingest(text or call.ir_file, bytecode, limits)
        except InvalidIR as invalid:
            raise InputError(f"its IR cannot be read: {invalid.error.message}") from None
        if text and (located := call.get(LOCATED)):
            with contextlib.suppress(InvalidIR), scratch_folder() as scratch:
                exported = toolchain.ingest(located, scratch / format.SOURCE, limits)
                ops = list(map(_with_lines_of, ops, exported)) if len(exported) == len(ops) else ops
        texts = Texts(text, lambda line: (f"{call.name}.mlir", line))
        provenance = provenance_of(ops, texts, call.get(PLACES) or ())
        return Imported(with_literals_as_weights(provenance))


def _with_lines_of(op: LabelledOp, exported: LabelledOp) -> LabelledOp:
    """An op that had no line of Python keeps its line of the text that the script passed."""
    return exported if any(file != "-" for file, _ in exported.frames) else op
