"""`emit`: write one step of a run with its weights, for the next tool."""

import mmap
import shlex
import shutil
import zlib
from pathlib import Path

from mlirinspect.api.lowering import plain_disk_errors
from mlirinspect.errors import InputError, SetupError
from mlirinspect.files import replacing
from mlirinspect.process import Limits, scratch_folder
from mlirinspect.progress import Progress
from mlirinspect.records.failure import EXECUTION_STAGE, Kind
from mlirinspect.records.options import Options, StrPath, given
from mlirinspect.records.origin import label
from mlirinspect.records.pipeline.passes import DROP_UNPARSABLE, Pass
from mlirinspect.records.pipeline.stages import COMPILED_STAGE
from mlirinspect.run import Run, Step, format, is_run
from mlirinspect.toolchain import Form, InvalidIR, Toolchain, open_toolchain
from mlirinspect.toolchain.base import RunOptions

_BYTECODE_SUFFIXES = (".mlirbc", ".bc")
_FILES_OF_A_RUN = (format.SOURCE, format.MANIFEST, format.STEPS, format.FINDINGS, format.ORIGINS)
_SIGNATURE = b"// Written by mlirinspect emit, with the checksum %08x.\n"
_SAME_PROGRAM = "If the run was made with --opt, name the same program."


def emit(
    run: StrPath,
    step: int | str | None = None,
    *,
    output: StrPath,
    bytecode: bool | None = None,
    force: bool = False,
    opt: StrPath | None = None,
    then_wheel: bool = False,
    progress: Progress | None = None,
) -> Step:
    """Write the IR of a step, by default the last, with its weights. Return that step.

    A snapshot has no weights, so the passes run again on the stored import. Only with `force`
    does it replace a file that it did not write, or emit a model that is known to be wrong.
    """
    stored, file, progress = Run(run), Path(output), progress or Progress()
    chosen = _step_of(stored, step)
    options: Options = given({"opt": opt, "then_wheel": then_wheel})
    as_text = not (file.suffix in _BYTECODE_SUFFIXES if bytecode is None else bytecode)
    with (
        plain_disk_errors(),
        open_toolchain(options, stored.manifest.pipeline) as toolchain,
        scratch_folder() as scratch,
    ):
        _check_destination(file, force=force)
        _check_values(stored, progress, force=force)
        stored.verify_source()
        if not stored.manifest.has_weights:
            progress.note(f"{stored.path} has no weights, so {file} has placeholders for them")
        if not stored.was_made_with(toolchain.fingerprint(), toolchain.versions()):
            progress.note(f"another build of the compiler made {stored.path}, so the IR may differ")
        progress.status(f"running the passes up to step {chosen.index}")
        made = scratch / "emitted"
        passes = stored.manifest.plan.passes[: chosen.index] if stored.manifest.plan else ()
        is_compiled = bool(passes) and passes[-1].stage == COMPILED_STAGE
        is_module = file.suffix == f".{COMPILED_STAGE}"
        if is_module and not is_compiled:
            message = f"step {chosen.index} is IR, and no module for IREE's runtime"
            raise InputError(message, f"Emit the stage {COMPILED_STAGE}, or name a .mlir file.")
        passes = passes[:-1] if is_compiled and not is_module else passes
        _make(made, stored, passes, toolchain, as_text=as_text and not is_module)
        if not is_module and (unreadable := _complaint_about(made, stored, toolchain)):
            # A pipeline may attach a TOSA target and not drop it, or may stop in between.
            _make(made, stored, (*passes, Pass(DROP_UNPARSABLE)), toolchain, as_text=as_text)
            if _complaint_about(made, stored, toolchain):
                message = f"the compiler cannot parse its own IR of step {chosen.index}"
                raise InputError(f"{message}: {unreadable}", "Emit another step.")
            progress.note("an attribute of the module is left out, since MLIR cannot parse it")
        _deliver(made, file)
    return chosen


def _step_of(run: Run, name: int | str | None) -> Step:
    run.step(0)
    good = [each for each in run.steps if each.suffix == ".mlir" and not each.failed]
    if not good:
        raise InputError(f"{run.path} has no valid IR", "Its source could not be imported.")
    if name is None and (run.status == "incomplete" or run.steps[-1].failed):
        earlier = [each.stage for each in good if each.stage != run.steps[-1].stage]
        hint = f"Name a step that it passed, such as {earlier[-1] if earlier else 0}."
        raise InputError(f"{run.path} did not reach its last stage", hint)
    step = good[-1] if name is None else run.step(name)
    if step.failed:
        hint = f"Step {step.index - 1} has the IR that went in." if step.index else ""
        raise InputError(f"step {step.index}, {step.title}, failed", hint)
    show = shlex.join(["mlirinspect", "show", str(run.path), str(step.index)])
    if step.suffix != ".mlir":
        hint = f"Emit step {good[-1].index} and translate that, or read this one with `{show}`."
        raise InputError(f"step {step.index} is past MLIR, where the weights are external", hint)
    planned = [each.name for each in run.manifest.plan.passes] if run.manifest.plan else []
    if planned[: step.index] != [each.pass_name for each in run.steps[1 : step.index + 1]]:
        hint = f"`{show}` prints what {run.manifest.source} has of it."
        raise InputError(f"step {step.index} was read from a log, and cannot be made again", hint)
    return step


def _check_values(run: Run, progress: Progress, *, force: bool) -> None:
    failure = run.failure
    if not failure or failure.kind.is_runaway:
        return
    if failure.kind is Kind.MISMATCH or failure.stage == EXECUTION_STAGE:
        what = "gives wrong values" if failure.kind is Kind.MISMATCH else "fails when it is run"
        if not force:
            hint = "Emit the run that `fix` makes of it, or add --force to emit it as it is."
            raise InputError(f"the compiled model of {run.path} {what}", hint)
        progress.note(f"the compiled model of {run.path} {what}")


def _check_destination(file: Path, *, force: bool) -> None:
    if file.is_dir():
        raise InputError(f"{file} is a folder", "Give -o the name of a file.")
    if file.resolve().name in _FILES_OF_A_RUN and is_run(file.resolve().parent):
        raise InputError(f"{file} is part of the run", "Give -o another name.")
    if not force and file.is_file() and file.stat().st_size and not _was_emitted(file):
        raise InputError(
            f"{file} exists, and is not as `emit` wrote it",
            "Give -o another name, or add --force to replace it.",
        )


def _was_emitted(file: Path) -> bool:
    """Bytecode is known by the labels of its origins, and text by its last line."""
    with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
        if data[: len(format.BYTECODE_MAGIC)] == format.BYTECODE_MAGIC:
            return data.rfind(label(0).encode()) >= 0
        end = len(data) - len(_SIGNATURE % 0)
        with memoryview(data) as view:
            return end >= 0 and data[end:] == _SIGNATURE % zlib.crc32(view[:end])


def _make(
    file: Path, run: Run, passes: tuple[Pass, ...], toolchain: Toolchain, *, as_text: bool
) -> None:
    wanted = RunOptions(form=Form.PLAIN) if as_text else RunOptions(file=file)
    limits = Limits.of(run.manifest.options)
    try:
        *_, last = toolchain.results(run.source_file, passes, limits, wanted)
    except InvalidIR as invalid:
        message = f"cannot load the stored import: {invalid.error.message}"
        raise InputError(message, _SAME_PROGRAM) from None
    if last.failure:
        raise SetupError(f"{last.failure.pass_name} fails now: {last.failure.brief}", _SAME_PROGRAM)
    if last.ir:
        text = last.ir.encode()
        with file.open("wb") as stream:
            stream.writelines([text, _SIGNATURE % zlib.crc32(text)])


def _complaint_about(file: Path, run: Run, toolchain: Toolchain) -> str | None:
    """Return what a fresh process says against the file, if it cannot parse it."""
    try:
        toolchain.run(file, (), Limits.of(run.manifest.options), fresh=True)
    except InvalidIR as invalid:
        return invalid.error.message
    return None


def _deliver(made: Path, file: Path) -> None:
    """A link is followed, and a pipe or a device is written to, so that each stays what it is."""
    is_special = file.exists() and not file.is_file()
    file.parent.mkdir(parents=True, exist_ok=True)
    with made.open("rb") as ir, file.open("wb") if is_special else replacing(file.resolve()) as out:
        shutil.copyfileobj(ir, out)
