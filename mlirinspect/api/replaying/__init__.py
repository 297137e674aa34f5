"""`replay`: runs a run's repros again, as after a change to the compiler."""

import shlex
from dataclasses import replace

from mlirinspect.api.planning.own_program import plan_with
from mlirinspect.api.replaying.fixed import filecheck_of, with_tests_stored, with_values_checked
from mlirinspect.api.replaying.repros import Replay, run_again
from mlirinspect.diagnose.experiments import Experiments
from mlirinspect.errors import InputError
from mlirinspect.ir.text import embedded_pipeline
from mlirinspect.records.options import Options, StrPath, given
from mlirinspect.records.pipeline import (
    SOURCE_STAGE,
    parse_passes,
)
from mlirinspect.repro import native
from mlirinspect.run import Run
from mlirinspect.run.lowering import Lowering
from mlirinspect.toolchain import Toolchain, open_toolchain

__all__ = ["Replay", "debugger_command", "replay"]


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
        open_toolchain(options, run.manifest.pipeline) as toolchain,
        Experiments(_lowering_of(run, toolchain), toolchain, jobs) as experiments,
    ):
        if run.check:
            # Refuses a program that cannot take the repros as far as the LLVM dialect.
            plan_with(toolchain, run.manifest.pipeline, run.steps[0].stage, run.manifest.options)
        replays = experiments.map(lambda each: run_again(each, run, experiments), blockers)
        if not run.check:
            replays = [with_values_checked(each, run, options) for each in replays]
        experiments.renew_budget()
        tests = experiments.map(lambda each: filecheck_of(each, run, experiments), replays)
    return tuple(with_tests_stored(replays, tests, run))


def _lowering_of(run: Run, toolchain: Toolchain) -> Lowering:
    """After a failed export the repros are those of a draft, whose plan the run does not keep."""
    manifest = run.manifest
    plan = manifest.plan or plan_with(toolchain, manifest.pipeline, SOURCE_STAGE, manifest.options)
    return replace(Lowering.of(run), manifest=replace(manifest, plan=plan))


def _why_none(run: Run) -> str:
    if run.check and run.failure:
        return "To see whether the values are still wrong, run `mlirinspect check` again."
    if run.failure and run.failure.pass_name:
        return f"`{shlex.join(['mlirinspect', 'reduce', str(run.path)])}` writes them."
    return "No pass failed in it."


def debugger_command(run: Run, debugger: str, opt: StrPath | None = None) -> list[str]:
    """Build the command that replays the run's first crash or hang in a debugger."""
    dying = (each for each in run.blockers if each.kind.ends_process or each.debug_commands)
    if not (repro := next((each.repro for each in dying if each.repro), None)):
        hint = "A debugger needs a pass that crashes or hangs; `mlirinspect pin` finds them."
        raise InputError(f"{run.path} has no repro of a crash", hint)
    pipeline = run.manifest.plan or run.manifest.pipeline
    if phases := [each for each in pipeline.passes if each.phase]:
        with open_toolchain(given({"opt": opt}), pipeline) as toolchain:
            words = toolchain.driver_command(toolchain.expand(phases), str(run.path / repro))
        return [*native.DEBUGGERS[debugger], *words]
    passes = parse_passes(embedded_pipeline(run.read(repro).decode()) or "")
    with open_toolchain(given({"opt": opt})) as toolchain:
        program = toolchain.native_opt(passes)
    return native.debugger_command(debugger, program, (run.path / repro).resolve())
