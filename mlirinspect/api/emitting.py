"""`emit`: write one step of a run with its weights, for the next tool."""

import io
import shlex
import shutil
from pathlib import Path

from mlirinspect.api.lowering import plain_disk_errors
from mlirinspect.errors import InputError, SetupError
from mlirinspect.files import replacing
from mlirinspect.process import Limits, scratch_folder
from mlirinspect.progress import Progress
from mlirinspect.records.options import Options, StrPath, given
from mlirinspect.run import Run, Step, format
from mlirinspect.toolchain import Form, InvalidIR, Toolchain, open_toolchain
from mlirinspect.toolchain.base import RunOptions

_BYTECODE_SUFFIXES = (".mlirbc", ".bc")
_FILES_OF_A_RUN = (format.SOURCE, format.MANIFEST, format.STEPS, format.FINDINGS, format.ORIGINS)


def emit(
    run: StrPath,
    step: int | str | None = None,
    *,
    output: StrPath,
    bytecode: bool | None = None,
    opt: StrPath | None = None,
    then_wheel: bool = False,
    progress: Progress | None = None,
) -> Step:
    """Write the IR of a step, by default the last, with its weights. Return that step.

    A snapshot has no weights, so the passes run again on the stored import.
    """
    stored, file, progress = Run(run), Path(output), progress or Progress()
    chosen = _step_of(stored, step)
    _check_destination(stored, file)
    stored.verify_source()
    if not stored.manifest.has_weights:
        progress.note(f"{stored.path} has no weights, so {file} has placeholders for them")
    options: Options = given({"opt": opt, "then_wheel": then_wheel})
    as_text = not (file.suffix in _BYTECODE_SUFFIXES if bytecode is None else bytecode)
    with plain_disk_errors(), open_toolchain(options) as toolchain, scratch_folder() as scratch:
        if stored.manifest.compiler not in ("", toolchain.fingerprint()):
            progress.note(f"another build of the compiler made {stored.path}, so the IR may differ")
        progress.status(f"running the passes up to step {chosen.index}")
        made = scratch / "emitted"
        wanted = RunOptions(form=Form.PLAIN) if as_text else RunOptions(file=made)
        text = _run_passes(stored, chosen, toolchain, wanted)
        file.parent.mkdir(parents=True, exist_ok=True)
        with (
            replacing(file) as stream,
            io.BytesIO(text.encode()) if text else made.open("rb") as ir,
        ):
            shutil.copyfileobj(ir, stream)
    return chosen


def _step_of(run: Run, name: int | str | None) -> Step:
    run.step(0)
    good = [each for each in run.steps if each.suffix == ".mlir" and not each.failed]
    if name is None and (run.status == "incomplete" or run.steps[-1].failed):
        earlier = [each.stage for each in good if each.stage != run.steps[-1].stage]
        hint = f"Name a step that it passed, such as {earlier[-1] if earlier else 0}."
        raise InputError(f"{run.path} did not reach its last stage", hint)
    step = good[-1] if name is None else run.step(name)
    if step.failed:
        hint = f"Step {step.index - 1} has the IR that went in." if step.index else ""
        raise InputError(f"step {step.index}, {step.title}, failed", hint)
    if step.suffix != ".mlir":
        show = shlex.join(["mlirinspect", "show", str(run.path), str(step.index)])
        hint = f"Emit step {good[-1].index} and translate that, or read this one with `{show}`."
        raise InputError(f"step {step.index} is past MLIR, where the weights are external", hint)
    planned = [each.name for each in run.manifest.plan.passes] if run.manifest.plan else []
    if planned[: step.index] != [each.pass_name for each in run.steps[1 : step.index + 1]]:
        hint = f"`mlirinspect show` prints what {run.manifest.source} has of it."
        raise InputError(f"step {step.index} was read from a log, and cannot be made again", hint)
    return step


def _check_destination(run: Run, file: Path) -> None:
    if file.is_dir():
        raise InputError(f"{file} is a folder", "Give -o the name of a file.")
    if file.resolve() in {(run.path / name).resolve() for name in _FILES_OF_A_RUN}:
        raise InputError(f"{file} is part of the run", "Give -o another name.")


def _run_passes(run: Run, step: Step, toolchain: Toolchain, options: RunOptions) -> str | None:
    passes = run.manifest.plan.passes[: step.index] if run.manifest.plan else ()
    hint = "If the run was made with --opt, name the same program."
    limits = Limits.of(run.manifest.options)
    try:
        *_, last = toolchain.results(run.source_file, passes, limits, options)
    except InvalidIR as invalid:
        raise InputError(f"cannot load the stored import: {invalid.error.message}", hint) from None
    if last.failure:
        raise SetupError(f"{last.failure.pass_name} fails now: {last.failure.brief}", hint)
    return last.ir
