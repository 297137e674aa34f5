"""Tells whether the other pipelines lower a blocker."""

from dataclasses import replace

from mlirinspect.diagnose.experiments import Experiments
from mlirinspect.errors import MlirInspectError
from mlirinspect.ir import roles
from mlirinspect.ir.model import Module
from mlirinspect.records.pipeline import (
    LLVM_STAGE,
    SOURCE_STAGE,
    Pass,
    Pipeline,
    shipped_pipeline_file,
    shipped_pipelines,
)

_MEETING_STAGE = "linalg"


def passes_to_judge_by(plan: Pipeline, failing_stage: str) -> tuple[Pass, ...]:
    """Take the passes up to where the pipelines meet, since the rest is shared and slow."""
    names = plan.stage_names
    meeting = names.index(_MEETING_STAGE) if _MEETING_STAGE in names else len(names)
    return replace(plan, stages=plan.stages[: max(meeting, plan.position(failing_stage))]).passes


def whose_fault(own_route_is_right: bool | None) -> tuple[str, ...]:
    """Say where to report a fault in IREE, which lowers torch ops with torch-mlir's code."""
    if own_route_is_right is None:
        return ()
    if own_route_is_right:
        return ("Report it to IREE: torch-mlir's own route through linalg does not have it.",)
    return ("Report it to torch-mlir: its own route through linalg, which IREE uses, has it too.",)


def other_routes(own: Pipeline, module: Module) -> dict[str, Pipeline]:
    """Give torch-mlir's other pipelines. Their first stage depends on the kind of source."""
    routes = {}
    for name, pipeline in shipped_pipelines().items():
        first, *rest = pipeline.stages
        if own.stages[0].name == first.name:
            first = own.stages[0]
        elif own.has_phases and any('"onnx.' in roles.title(op) for op in module.walk()):
            [first] = shipped_pipeline_file("stages/torch-backend-from-onnx.toml").stages
        routes[name] = replace(pipeline, stages=(first, *rest))
    return {name: each for name, each in routes.items() if name != own.name}


def other_pipelines(
    module: Module, failing_stage: str, experiments: Experiments
) -> dict[str, bool]:
    """Try each other pipeline on `module`, the ops of step 0 that lead to the blocker."""
    own = experiments.plan
    if experiments.lowering.first_stage != SOURCE_STAGE or not any(
        op.name.startswith("torch.") for op in module.walk()
    ):
        return {}
    verdicts = {}
    for name, other in other_routes(own, module).items():
        passes = passes_to_judge_by(
            other, LLVM_STAGE if failing_stage == LLVM_STAGE else SOURCE_STAGE
        )
        try:
            with experiments.borrow() as toolchain:
                toolchain.expand(passes)
        except MlirInspectError:
            continue
        verdicts[name] = experiments.lowers(module, passes)
    return verdicts
