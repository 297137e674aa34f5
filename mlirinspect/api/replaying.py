"""`replay`: runs a run's repros again, as after a change to the compiler."""

from dataclasses import dataclass, replace
from pathlib import Path

from mlirinspect.api.planning.own_program import plan_with
from mlirinspect.diagnose.case import same_failure
from mlirinspect.diagnose.experiments import Experiments
from mlirinspect.diagnose.numerics.replay import failure_when_run
from mlirinspect.errors import InputError
from mlirinspect.ir.text import embedded_pipeline
from mlirinspect.records.blocker import Blocker
from mlirinspect.records.failure import Failure, Kind
from mlirinspect.records.options import Options, StrPath, given
from mlirinspect.records.pipeline import Pass, parse_passes
from mlirinspect.repro import native
from mlirinspect.run import Run
from mlirinspect.run.lowering import Lowering
from mlirinspect.toolchain import UnknownPass, open_toolchain


@dataclass(frozen=True)
class Replay:
    blocker: Blocker
    repro: Path
    status: str
    """`fails` as before, `changed` if it fails in another way, `lowers`, or `invalid` IR."""
    failure: Failure | None = None


def replay(
    run: StrPath,
    *,
    opt: StrPath | None = None,
    then_wheel: bool = False,
    jobs: int | None = None,
) -> tuple[Replay, ...]:
    """Run the `repro.mlir` of each blocker in a fresh process. The run is not changed."""
    run = Run(run)
    repros = [(blocker, blocker.repro) for blocker in run.blockers if blocker.repro]
    if not repros or not run.failure:
        raise InputError(f"{run.path} has no repro of a failure", _why_none(run))
    options: Options = given({"opt": opt, "then_wheel": then_wheel, "jobs": jobs})
    with (
        open_toolchain(options) as toolchain,
        Experiments(Lowering.of(run), toolchain, jobs) as experiments,
    ):
        if run.check:
            # Refuses a program that cannot take the repros as far as the LLVM dialect.
            plan_with(toolchain, run.manifest.pipeline, run.steps[0].stage, run.manifest.options)
        return tuple(experiments.map(lambda repro: _again(*repro, run, experiments), repros))


def _again(blocker: Blocker, name: str, run: Run, experiments: Experiments) -> Replay:
    text, file = run.read(name).decode(errors="replace"), run.path / name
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


def _passes_of(blocker: Blocker, text: str, file: Path, experiments: Experiments) -> list[Pass]:
    if blocker.kind is Kind.LEFTOVER:
        written = [each for each in experiments.plan.passes if each.stage == blocker.failure.stage]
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
        return f"`mlirinspect reduce {run.path}` writes them."
    return "No pass failed in it."


def debugger_command(run: Run, debugger: str, opt: StrPath | None = None) -> list[str]:
    """The command that replays the run's first crash or hang in a debugger."""
    dying = (each for each in run.blockers if each.kind.ends_process)
    if not (repro := next((each.repro for each in dying if each.repro), None)):
        hint = "A debugger needs a pass that crashes or hangs; `mlirinspect pin` finds them."
        raise InputError(f"{run.path} has no repro of a crash", hint)
    passes = parse_passes(embedded_pipeline(run.read(repro).decode()) or "")
    with open_toolchain(given({"opt": opt})) as toolchain:
        program = toolchain.native_opt(passes)
    return native.debugger_command(debugger, program, (run.path / repro).resolve())
