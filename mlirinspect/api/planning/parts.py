"""Tries each part of a lit file and picks one to lower: an invalid or failing one, if any."""

from mlirinspect.api.planning.own_program import plan_with
from mlirinspect.api.planning.passes import pipeline_for
from mlirinspect.api.planning.plan import Plan
from mlirinspect.errors import InputError
from mlirinspect.ir.text import count_ops
from mlirinspect.postconditions import run_checked
from mlirinspect.records.failure import headline
from mlirinspect.sources.base import Source, SplitPart
from mlirinspect.toolchain import InvalidIR, Toolchain
from mlirinspect.toolchain.codegen.steps import mlir_passes

_INVALID, _FAILS, _LOWERS, _MEANT_TO_BE_INVALID = range(4)


def choose_part(plan: Plan, toolchain: Toolchain) -> Source:
    file, parts = plan.source, plan.source.parts
    if wanted := plan.options.get("part"):
        if wanted > len(parts):
            hint = f"Its parts are 1 to {len(parts)}."
            raise InputError(f"{file.description} has no part {wanted}", hint)
        return parts[wanted - 1].source([f"this run is part {wanted} of {len(parts)}"])
    ranks, notes = [], []
    for done, part in enumerate(parts):
        plan.progress.status("trying each part", done, len(parts))
        rank, result = _try(part, plan, toolchain)
        ranks.append(rank)
        notes.append(f"part {done + 1} (line {part.line}) {result}")
    kept = ranks.index(min(ranks))
    last = f"this run is part {kept + 1} of {len(parts)}; --part N keeps another"
    return parts[kept].source([*notes, last])


def _try(part: SplitPart, plan: Plan, toolchain: Toolchain) -> tuple[int, str]:
    ops = {*count_ops(part.text), *(["onnx"] if 'operator "onnx.' in part.text else [])}
    source, limits = part.source(()), plan.limits
    try:
        toolchain.run(part.text, (), limits)
        pipeline, start = pipeline_for(source, plan.options, plan.lowering, ops)
        stages = plan_with(toolchain, pipeline, start, plan.lowering)
        failure = run_checked(toolchain, part.text, mlir_passes(stages.passes), limits).failure
    except InvalidIR as invalid:
        rank = _MEANT_TO_BE_INVALID if "expected-error" in part.text else _INVALID
        return rank, f"is not valid IR: {headline(invalid.error.message)}"
    if failure:
        return _FAILS, f"fails in {failure.pass_name}: {failure.brief}"
    return _LOWERS, "lowers"
