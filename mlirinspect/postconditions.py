"""What must hold before a lowering is called a success. No pass checks any of it.

Some passes must have had something to run on, each stage must leave only the dialects that it
declares, and a function must be left.
"""

import contextlib
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from mlirinspect.errors import InputError
from mlirinspect.ir import roles
from mlirinspect.ir.text import count_ops, dialect_of
from mlirinspect.process import Limits
from mlirinspect.records.failure import Failure, Kind
from mlirinspect.records.origin import Origin
from mlirinspect.records.pipeline import Pass, Pipeline
from mlirinspect.toolchain import Form, Outcome, Toolchain

_MODULE = "builtin.module"


def run_checked(
    toolchain: Toolchain,
    source: Path | str,
    passes: Sequence[Pass],
    limits: Limits,
    *,
    form: Form | None = None,
    fresh: bool = False,
) -> Outcome:
    """Run the passes. If they end with a stage, an op that is left over makes it fail."""
    if not (passes and passes[-1].leaves):
        return toolchain.run(source, passes, limits, form=form, fresh=fresh)
    outcome = toolchain.run(source, passes, limits, form=form or Form.SNAPSHOT, fresh=fresh)
    if outcome.ir and (failure := leftover_failure(passes[-1], count_ops(outcome.ir))):
        return Outcome(len(passes) - 1, failure)
    return outcome if form else replace(outcome, ir=None)


def leftover_failure(applied: Pass, ops: Iterable[str]) -> Failure | None:
    if not (foreign := _foreign(ops, applied.leaves)):
        return None
    message = f"'{foreign[0]}' is left over: no pass of the stage {applied.stage} lowers it"
    return Failure(Kind.LEFTOVER, message, applied.stage, applied.name)


def _foreign(ops: Iterable[str], leaves: Collection[str]) -> list[str]:
    """List the ops that a stage may not leave, in an order that any part of the module shares.

    Casts come last, since they stay for the sake of other ops.
    """
    foreign = (op for op in ops if leaves and op not in leaves and dialect_of(op) not in leaves)
    return sorted(foreign, key=lambda op: (roles.is_glue(op), op))


def erasure_failure(applied: Pass, before: Iterable[str], after: Iterable[str]) -> Failure | None:
    if not _has_function(before) or _has_function(after):
        return None
    message = f"{applied.name} erased every function, so nothing was lowered"
    detail = (
        "A private function that nothing calls is dead code. Take `private` off the entry point."
    )
    return Failure(Kind.ERROR, message, applied.stage, detail=detail)


def _has_function(ops: Iterable[str]) -> bool:
    return any(op.endswith("func") for op in ops)


def refuse_if_nothing_would_run(
    pipeline: Pipeline, start: str, plan: Pipeline, origins: Sequence[Origin], toolchain: Toolchain
) -> None:
    """MLIR skips a nested pass in silence where there is no op of its kind."""
    ops = {origin.op for origin in origins[1:]}
    if not plan.stages:
        leaves = next((each.leaves for each in pipeline.stages if each.name == start), ())
        if foreign := _foreign(ops, leaves):
            message = f"no pass would run, yet the source is not at the stage {start}"
            hint = "Leave out --from, or choose a later stage with --to."
            raise InputError(f"{message}: it has '{foreign[0]}'", hint)
        return
    idle = [each for each in plan.passes if not _has_op_to_run_on(each, ops, toolchain)]
    if not plan.passes:
        raise InputError("no pass would run: none is left in the pipeline", "Name at least one.")
    if len(idle) < len(plan.passes):
        # An earlier pass may yet make the op that one of these is nested under.
        idle = [each for each in idle if each.anchors[0] == "any"]
    if idle:
        raise InputError(
            f"{idle[0].text} would not run: the source has no op for it to be nested under",
            "The pipeline runs on the source's module. Nest passes only in ops inside that.",
        )


def _has_op_to_run_on(one: Pass, ops: Collection[str], toolchain: Toolchain) -> bool:
    if "any" not in one.anchors[:1]:
        return set(one.anchors) <= set(ops)
    if _MODULE in ops or len(one.anchors) > 1:
        return _MODULE in ops
    for container in filter(roles.is_container, ops):
        with contextlib.suppress(InputError):
            return bool(toolchain.expand([replace(one, anchors=(container,))]))
    return False
