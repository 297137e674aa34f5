"""`replay`: runs a run's repros again, as after a change to the compiler."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mlirinspect.api.checking import check
from mlirinspect.api.lowering import plain_disk_errors
from mlirinspect.api.planning.own_program import plan_with
from mlirinspect.diagnose.case import same_failure
from mlirinspect.diagnose.experiments import Experiments
from mlirinspect.diagnose.numerics.replay import failure_when_run
from mlirinspect.errors import InputError
from mlirinspect.ir.text import embedded_pipeline
from mlirinspect.process import scratch_folder
from mlirinspect.records.blocker import Blocker
from mlirinspect.records.failure import Failure, Kind
from mlirinspect.records.findings import NewFile
from mlirinspect.records.options import Options, StrPath, given
from mlirinspect.records.pipeline import (
    SOURCE_STAGE,
    Pass,
    named_pipelines,
    parse_passes,
    pipeline_text,
)
from mlirinspect.repro import native
from mlirinspect.repro.failing_pass import SOURCE_REPRO
from mlirinspect.repro.filecheck import filecheck_test
from mlirinspect.run import Run
from mlirinspect.run.lowering import Lowering
from mlirinspect.run.store import RunStore
from mlirinspect.toolchain import Toolchain, UnknownPass, chosen_opt, open_toolchain
from mlirinspect.toolchain.codegen.steps import mlir_passes
from mlirinspect.views.html.page import render_report


@dataclass(frozen=True)
class Replay:
    blocker: Blocker
    repro: Path
    status: str
    """The repro `fails` as before, has `changed` to another failure, is `invalid` IR, lowers but
    is `wrong` when it is run, or `lowers`."""
    failure: Failure | None = None
    unchecked: str | None = None
    """If the repro lowers but its values could not be checked, this says why."""
    filecheck: Path | None = None
    """This is the FileCheck test that was written for a repro that lowers."""


def replay(
    run: StrPath,
    *,
    opt: StrPath | None = None,
    then_wheel: bool = False,
    jobs: int | None = None,
) -> tuple[Replay, ...]:
    """Run each blocker's repro in a fresh process. One that lowers is checked, and gets a test."""
    run = Run(run)
    blockers = [each for each in run.blockers if each.repro]
    if not blockers or not run.failure:
        raise InputError(f"{run.path} has no repro of a failure", _why_none(run))
    options: Options = given({"opt": opt, "then_wheel": then_wheel, "jobs": jobs})
    with (
        open_toolchain(options) as toolchain,
        Experiments(_lowering_of(run, toolchain), toolchain, jobs) as experiments,
    ):
        if run.check:
            # Refuses a program that cannot take the repros as far as the LLVM dialect.
            plan_with(toolchain, run.manifest.pipeline, run.steps[0].stage, run.manifest.options)
        replays = experiments.map(lambda each: _again(each, run, experiments), blockers)
        if not run.check:
            replays = [_checked(each, run, options) for each in replays]
        experiments.renew_budget()
        tests = experiments.map(lambda each: _test_of(each, run, experiments), replays)
    return tuple(_with_tests(replays, tests, run))


def _lowering_of(run: Run, toolchain: Toolchain) -> Lowering:
    """After a failed export the repros are those of a draft, whose plan the run does not keep."""
    manifest = run.manifest
    plan = manifest.plan or plan_with(toolchain, manifest.pipeline, SOURCE_STAGE, manifest.options)
    return replace(Lowering.of(run), manifest=replace(manifest, plan=plan))


def _again(blocker: Blocker, run: Run, experiments: Experiments) -> Replay:
    """`repro.mlir` starts at the failing pass. Only `torch.mlir` shows a fix in an earlier one."""
    first, *imported = _repros_of(blocker, run)
    replayed = _replay_file(blocker, first, run, experiments)
    for file in imported if replayed.status != "lowers" else ():
        if (from_the_start := _replay_file(blocker, file, run, experiments)).status == "lowers":
            return from_the_start
    return replayed


def _repros_of(blocker: Blocker, run: Run) -> list[Path]:
    first, *others = (run.path / f.path for f in blocker.files if f.role in ("repro", "torch"))
    return [first, *filter(Path.exists, others)]


def _text_of(file: Path, run: Run) -> str:
    return run.read(file.relative_to(run.path).as_posix()).decode(errors="replace")


def _replay_file(blocker: Blocker, file: Path, run: Run, experiments: Experiments) -> Replay:
    text = _text_of(file, run)
    if run.check:
        failure = failure_when_run(blocker, text, file.parent, experiments)
    elif outcome := experiments.replay(text, _passes_of(blocker, text, file, experiments)):
        failure = outcome.failure
    else:
        return Replay(blocker, file, "invalid")
    if not failure:
        return Replay(blocker, file, "lowers")
    as_before = (
        same_failure(failure, blocker.failure) or failure.kind is blocker.kind is Kind.MISMATCH
    )
    return Replay(blocker, file, "fails" if as_before else "changed", failure)


def _checked(replayed: Replay, run: Run, options: Options) -> Replay:
    """Give a repro that lowers to `check`. If it is past the torch dialect, take `torch.mlir`."""
    if replayed.status != "lowers":
        return replayed
    repros, refusal = _repros_of(replayed.blocker, run), ""
    for file in repros[repros.index(replayed.repro) :]:
        try:
            with scratch_folder() as scratch:
                settings = _as_in(run, options) | {"output": scratch / "run"}
                checked = check(file, diagnose=False, **settings)
        except InputError as error:
            refusal = error.message
            continue
        if not (failure := checked.failure):
            return replayed
        if checked.check:
            return replace(replayed, status="wrong", failure=failure)
        if run.manifest.plan and failure.stage in run.manifest.plan.stage_names:
            return replace(replayed, status="changed", failure=failure)
        refusal = f"it fails later, in {failure.pass_name or failure.stage}: {failure.brief}"
    return replace(replayed, unchecked=refusal)


def _as_in(run: Run, options: Options) -> Options:
    """Choose the run's pipeline to its end. The wheel runs the stages that a program lacks."""
    pipeline, edits = run.manifest.pipeline, run.manifest.options
    chosen: Options = {"then_wheel": bool(chosen_opt(options.get("opt"))), "timeout": edits.timeout}
    if named_pipelines().get(pipeline.name) == pipeline:
        chosen |= {"pipeline": pipeline.name}
    else:
        chosen |= {"pass_pipeline": pipeline_text(mlir_passes(pipeline.passes))}
    chosen |= {"set": edits.set, "skip": edits.skip, "backend_legal_ops": edits.backend_legal_ops}
    return options | chosen


def _test_of(replayed: Replay, run: Run, experiments: Experiments) -> NewFile | None:
    if replayed.status != "lowers":
        return None
    blocker, text = replayed.blocker, _text_of(replayed.repro, run)
    if run.check:
        names = experiments.plan.stage_names
        stop = names.index(blocker.failure.stage) + 1 if blocker.failure.stage in names else -1
        passes = [each for each in experiments.plan.passes if each.stage in names[:stop]]
    else:
        passes = _passes_of(blocker, text, replayed.repro, experiments)
    return filecheck_test(blocker, text, passes, experiments)


def _with_tests(
    replays: Sequence[Replay], tests: Sequence[NewFile | None], run: Run
) -> Iterator[Replay]:
    new = {each.blocker.repro: [test] for each, test in zip(replays, tests, strict=True) if test}
    if new:
        with plain_disk_errors(), RunStore.open(run) as store:
            store.revise_blockers([(each, new.get(each.repro, ())) for each in store.run.blockers])
            store.save_report(render_report(store.run))
    for each, test in zip(replays, tests, strict=True):
        yield replace(each, filecheck=each.repro.with_name(test.name)) if test else each


def _passes_of(blocker: Blocker, text: str, file: Path, experiments: Experiments) -> list[Pass]:
    if blocker.kind is Kind.LEFTOVER:
        names = experiments.plan.stage_names
        failing = names.index(blocker.failure.stage)
        stages = names[0 if file.name == SOURCE_REPRO else failing : failing + 1]
        written = [each for each in experiments.plan.passes if each.stage in stages]
    elif not (written := list(parse_passes(embedded_pipeline(text) or ""))):
        raise InputError(f"{file} has lost its pipeline", "`mlirinspect reduce` writes it again.")
    try:
        with experiments.borrow() as toolchain:
            *passes, last = toolchain.expand(written)
    except UnknownPass as unknown:
        message = f"{file} needs the pass '{unknown.name}', which this toolchain lacks"
        raise InputError(message, "Name another with --opt, or add --then-wheel.") from None
    return [*passes, replace(last, stage=written[-1].stage, leaves=written[-1].leaves)]


def _why_none(run: Run) -> str:
    if run.check and run.failure:
        return "To see whether the values are still wrong, run `mlirinspect check` again."
    if run.failure and run.failure.pass_name:
        return f"`{shlex.join(['mlirinspect', 'reduce', str(run.path)])}` writes them."
    return "No pass failed in it."


def debugger_command(run: Run, debugger: str, opt: StrPath | None = None) -> list[str]:
    """The command that replays the run's first crash or hang in a debugger."""
    dying = (each for each in run.blockers if each.kind.ends_process or each.debug_commands)
    if not (repro := next((each.repro for each in dying if each.repro), None)):
        hint = "A debugger needs a pass that crashes or hangs; `mlirinspect pin` finds them."
        raise InputError(f"{run.path} has no repro of a crash", hint)
    passes = parse_passes(embedded_pipeline(run.read(repro).decode()) or "")
    with open_toolchain(given({"opt": opt})) as toolchain:
        program = toolchain.native_opt(passes)
    return native.debugger_command(debugger, program, (run.path / repro).resolve())
