"""A lit file is run by its parts, and the run keeps the one that most needs a look."""

from mlirinspect.api.own_program import plan_with
from mlirinspect.api.planning import lowering_options, pipeline_for
from mlirinspect.errors import InputError
from mlirinspect.ir.text import count_ops
from mlirinspect.process import Limits
from mlirinspect.progress import Progress
from mlirinspect.records.failure import headline
from mlirinspect.records.options import Options
from mlirinspect.sources import IRFile
from mlirinspect.toolchain import InvalidIR, Toolchain

_INVALID, _FAILS, _LOWERS, _MEANT_TO_BE_INVALID = range(4)


def choose_part(file: IRFile, options: Options, toolchain: Toolchain, limits: Limits) -> IRFile:
    parts = file.parts
    if wanted := options.get("part"):
        if wanted > len(parts):
            hint = f"Its parts are 1 to {len(parts)}."
            raise InputError(f"{file.description} has no part {wanted}", hint)
        return file.only(parts[wanted - 1], f"this run is part {wanted} of {len(parts)}")
    ranks, notes = [], []
    for done, part in enumerate(parts):
        options.get("progress", Progress()).status("trying each part", done, len(parts))
        rank, result = _try(file.only(part), options, toolchain, limits)
        ranks.append(rank)
        notes.append(f"part {done + 1} (line {part.line}) {result}")
    kept = ranks.index(min(ranks))
    last = f"this run is part {kept + 1} of {len(parts)}; --part N keeps another"
    return file.only(parts[kept], *notes, last)


def _try(part: IRFile, options: Options, toolchain: Toolchain, limits: Limits) -> tuple[int, str]:
    ops = {*count_ops(part.text), *(["onnx"] if 'operator "onnx.' in part.text else [])}
    try:
        toolchain.run(part.text, (), limits)
        pipeline, start = pipeline_for(part, options, ops)
        plan = plan_with(toolchain, pipeline, start, lowering_options(part, options))
        failure = toolchain.run(part.text, plan.passes, limits).failure
    except InvalidIR as invalid:
        rank = _MEANT_TO_BE_INVALID if "expected-error" in part.text else _INVALID
        return rank, f"is not valid IR: {headline(invalid.error.message)}"
    if failure:
        return _FAILS, f"fails in {failure.pass_name}: {failure.brief}"
    return _LOWERS, "lowers"
