"""Which passes, and which part of the model, a failure needs."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass

from mlirinspect.diagnose.case import same_failure, same_failure_ignoring_glue
from mlirinspect.diagnose.experiments import Experiments
from mlirinspect.diagnose.pin.culprit import ops_of
from mlirinspect.diagnose.subsets import needed_subset
from mlirinspect.ir.edits import cut, without
from mlirinspect.ir.graph import Graph
from mlirinspect.ir.text import dialect_of
from mlirinspect.records.failure import Kind
from mlirinspect.records.origin import Origin
from mlirinspect.records.pipeline import Pass
from mlirinspect.run import Run


@dataclass(frozen=True)
class Prefix:
    """The first `lowers` of the model's `ops` lower; with `breaking` added, they do not."""

    lowers: int
    ops: int
    breaking: Origin | None


def needed_passes(run: Run, source: Graph, experiments: Experiments) -> tuple[Pass, ...] | None:
    """Find the earlier passes that the failure cannot do without, and the failing one."""
    assert run.failure
    failure = run.failure
    *earlier, failing = experiments.plan.passes[: run.steps[-1].index]
    if failure.kind is Kind.LEFTOVER or failing.phase:
        # With any pass left out, the op is left over all the more. And no phase can be.
        return (*earlier, failing)
    blamed = ops_of(source, [origin.id for each in run.blockers for origin in each.origins])
    healthy = without(source, blamed)
    # A pass that comes too early refuses healthy ops too, and often with the same message.
    has_control = not same_failure(experiments.failure(healthy, (*earlier, failing)), failure)

    def fails(numbers: Sequence[int]) -> bool:
        passes = (*(earlier[number] for number in numbers), failing)
        outcome = experiments.run(source.module, passes)
        if (
            not outcome
            or outcome.completed < len(numbers)
            or not same_failure(outcome.failure, failure)
        ):
            return False
        return not (
            has_control
            and same_failure_ignoring_glue(experiments.failure(healthy, passes), failure)
        )

    everything = list(range(len(earlier)))
    if not same_failure(experiments.failure(source.module, (*earlier, failing)), failure):
        return None
    needed = needed_subset(everything, fails) if fails(everything) else everything
    return (*(earlier[number] for number in needed or ()), failing)


def helpful_skips(run: Run, source: Graph, experiments: Experiments) -> tuple[str, ...]:
    """Find the passes for which `--skip` alone makes the whole lowering succeed."""
    plan = experiments.plan
    target = plan.stages[-1]
    ran = dict.fromkeys(each.name for each in plan.passes[: run.steps[-1].index] if not each.phase)

    def helps(skipped: str) -> bool:
        if not (passes := plan.without_pass(skipped).passes):
            return False
        lowered = (
            experiments.lower(source.module, passes)
            if experiments.lowers(source.module, passes)
            else None
        )
        if not lowered:
            return False
        # Skipping a conversion or a check "succeeds" too, but leaves the ops where they were.
        reached = run.manifest.pipeline.stage_of({dialect_of(op.name) for op in lowered.walk()})
        return not target.dialects or reached in (target.name, None)

    return tuple(name for name, good in zip(ran, experiments.map(helps, ran), strict=True) if good)


def longest_prefix(run: Run, source: Graph, experiments: Experiments) -> Prefix | None:
    assert run.failure
    passes = experiments.plan.passes
    known = [run.failure, *(blocker.failure for blocker in run.blockers)]
    last = max(experiments.plan.position(each.stage) for each in known)
    passes = tuple(each for each in passes if experiments.plan.position(each.stage) <= last)
    called = source.symbols_needed(source.functions)
    ops = [
        op
        for op in source.work
        if not source.is_nested(op) and source.function_of(op) not in called
    ]

    def breaks(count: int) -> bool:
        # Any other failure comes from the cut, which returns values that the model does not.
        failure = experiments.failure(cut(source, ops[:count]), passes)
        return any(same_failure_ignoring_glue(failure, each) for each in known)

    if not ops or not breaks(len(ops)):
        return None
    count = max(bisect_left(range(len(ops)), True, key=breaks), 1)
    origins = ops[count - 1].origins
    return Prefix(count - 1, len(ops), run.origins[origins[0]] if origins else None)
