"""Plans for the user's own program: what it lacks, and what the wheel does in its place."""

from dataclasses import replace

from mlirinspect.api.planning.passes import make_plan
from mlirinspect.errors import InputError
from mlirinspect.records.options import LoweringOptions
from mlirinspect.records.pipeline import Pipeline, shipped_pipelines
from mlirinspect.toolchain import Bindings, Toolchain, UnknownPass


def plan_with(
    toolchain: Toolchain, pipeline: Pipeline, start: str, options: LoweringOptions
) -> Pipeline:
    """Expand the stages, or else say what the user's program lacks and what to do about that."""
    try:
        plan = make_plan(pipeline, start, options, toolchain)
    except UnknownPass as unknown:
        if not toolchain.program_name:
            raise
        raise _lacking(
            toolchain.program_name, pipeline.between(start, options.to), unknown
        ) from None
    if 0 < len(plan.passes) == len(toolchain.left_to_the_wheel(plan.passes)):
        message = f"{toolchain.program_name} cannot run the first stage, '{plan.passes[0].stage}'"
        raise InputError(message, "The wheel would do all the work: leave out --opt.")
    return plan


def notes_on(plan: Pipeline | None, toolchain: Toolchain) -> tuple[str, ...]:
    """Say which of the passes do not run in the user's program."""
    if not plan:
        return ()
    borrowed = toolchain.left_to_the_wheel(plan.passes)
    own_stages = {each.stage for each in plan.passes if each not in borrowed}
    passes = dict.fromkeys(each.name for each in borrowed if each.stage in own_stages)
    stages = dict.fromkeys(each.stage for each in borrowed if each.stage not in own_stages)
    notes, wheel_runs = [], "the installed torch-mlir runs"
    if passes:
        listed = ", ".join(passes)
        notes.append(f"{wheel_runs} {listed}: {toolchain.program_name} cannot run these by name")
    if stages:
        notes.append(f"{wheel_runs} these stages: {', '.join(stages)}")
    return tuple(notes)


def _lacking(program: str, wanted: Pipeline, unknown: UnknownPass) -> InputError:
    missing = next((each for each in wanted.passes if each.name == unknown.name), None)
    if missing is None:
        return unknown
    if wanted.name not in shipped_pipelines():
        with Bindings() as wheel:
            try:
                wheel.expand([replace(missing, options=())])
            except UnknownPass:
                return unknown
    position = wanted.position(missing.stage)
    hint = (
        "Add --then-wheel to go on from there with the installed torch-mlir, "
        f"or lower it only --to {wanted.stage_names[position - 1]}."
        if position > 1
        else "Name its own passes with --pass-pipeline or --pipeline, or use another program."
    )
    message = f"{program} cannot run the stage '{missing.stage}'"
    return InputError(f"{message}: it has no pass '{missing.name}'", hint)
