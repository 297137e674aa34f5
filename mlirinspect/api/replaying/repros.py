"""Runs a blocker's repros again, and says whether they still fail."""

import contextlib
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from mlirinspect.api.planning.own_program import plan_with
from mlirinspect.diagnose.case import same_failure
from mlirinspect.diagnose.experiments import Experiments
from mlirinspect.diagnose.numerics.replay import failure_when_run
from mlirinspect.errors import InputError
from mlirinspect.ir.text import embedded_pipeline
from mlirinspect.records.blocker import Blocker
from mlirinspect.records.failure import Failure, Kind
from mlirinspect.records.pipeline import (
    Pass,
    parse_passes,
)
from mlirinspect.repro.failing_pass import SOURCE_REPRO
from mlirinspect.run import Run
from mlirinspect.run.lowering import Lowering
from mlirinspect.toolchain import Toolchain, UnknownPass


@dataclass(frozen=True)
class Replay:
    blocker: Blocker
    repro: Path
    status: str
    """The status is `fails`, `changed`, `invalid`, `wrong`, `unproved` or `lowers`."""
    failure: Failure | None = None
    unchecked: str | None = None
    """If the repro lowers but its values could not be checked, this says why."""
    filecheck: Path | None = None
    """This is the FileCheck test that was written for a repro that lowers."""


def run_again(blocker: Blocker, run: Run, experiments: Experiments) -> Replay:
    """`repro.mlir` starts at the failing pass. Only `torch.mlir` shows a fix in an earlier one."""
    first, *imported = repros_of(blocker, run)
    replayed = _replay_file(blocker, first, run, experiments)
    for file in imported if replayed.status != "lowers" else ():
        # A program such as LLVM's own `mlir-opt` cannot start so early.
        with contextlib.suppress(InputError):
            if (from_the_start := _replay_file(blocker, file, run, experiments)).status == "lowers":
                return from_the_start
    return replayed


def with_plan_for(run: Run, toolchain: Toolchain) -> Lowering:
    """Expand the run's stages anew, for another version of the compiler than the run had."""
    lowering, manifest = Lowering.of(run), run.manifest
    plan = plan_with(toolchain, manifest.pipeline, lowering.first_stage, manifest.options)
    return replace(lowering, manifest=replace(manifest, plan=plan))


def repros_of(blocker: Blocker, run: Run) -> list[Path]:
    first, *others = (run.path / f.path for f in blocker.files if f.role in ("repro", "torch"))
    return [first, *filter(Path.exists, others)]


def text_of(file: Path, run: Run) -> str:
    return run.read(file.relative_to(run.path).as_posix()).decode(errors="replace")


def _replay_file(blocker: Blocker, file: Path, run: Run, experiments: Experiments) -> Replay:
    text = text_of(file, run)
    if run.check:
        failure = failure_when_run(blocker, text, file.parent, experiments)
    elif outcome := experiments.replay(text, passes_of(blocker, text, file, experiments)):
        failure = outcome.failure
    else:
        return Replay(blocker, file, "invalid")
    if not failure:
        return Replay(blocker, file, "lowers")
    as_before = (
        same_failure(failure, blocker.failure) or failure.kind is blocker.kind is Kind.MISMATCH
    )
    return Replay(blocker, file, "fails" if as_before else "changed", failure)


def passes_of(blocker: Blocker, text: str, file: Path, experiments: Experiments) -> list[Pass]:
    if file.name == SOURCE_REPRO:
        return passes_up_to(blocker.failure.stage, experiments)
    if any(each.phase and each.stage == blocker.failure.stage for each in experiments.plan.passes):
        return [each for each in experiments.plan.passes if each.phase]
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


def passes_up_to(stage: str, experiments: Experiments) -> list[Pass]:
    """Expand the run's pipeline anew, since a fix may have changed which passes a stage has."""
    manifest, start = experiments.lowering.manifest, experiments.lowering.first_stage
    last = stage if stage in experiments.plan.stage_names else experiments.plan.stage_names[-1]
    with experiments.borrow() as toolchain:
        plan_for = partial(plan_with, toolchain, manifest.pipeline, start)
        edits = replace(manifest.options, to=last)
        # An edit of a pass that does not run is refused, and those of later stages do not.
        unedited = plan_for(replace(edits, set=(), skip=())).passes
        names = {each.name for each in (*unedited, *manifest.pipeline.between(start, last).passes)}
        settings = tuple(each for each in edits.set if each.partition(".")[0] in names)
        skipped = tuple(each for each in edits.skip if each in names)
        return list(plan_for(replace(edits, set=settings, skip=skipped)).passes)
