"""`lower`, `pin` and `reduce`: the same work, taken to different depths."""

from dataclasses import replace
from typing import Any, Unpack

from mlirinspect.api.diagnosing import Diagnosis
from mlirinspect.api.open_run import open_run
from mlirinspect.api.planning.plan import Plan
from mlirinspect.records.options import Options
from mlirinspect.records.pipeline import SOURCE_STAGE
from mlirinspect.repro.finish import Depth
from mlirinspect.repro.user_test import UserTest
from mlirinspect.run import Run
from mlirinspect.sources.apart import apart_if_possible


def lower(
    source: object,
    args: Any = None,
    *,
    diagnose: bool = True,
    **options: Unpack[Options],
) -> Run:
    """Lower a source pass by pass and keep every step. On failure, pin and reduce."""
    with open_run("lower", _plan(source, args, options)) as opened:
        if diagnose:
            opened.diagnose(Depth.REDUCE)
    return opened.result


def pin(source: object, args: Any = None, **options: Unpack[Options]) -> Run:
    """List every blocker up to the target stage."""
    with open_run("pin", _plan(source, args, options), reuse=True) as opened:
        if not opened.is_diagnosed:
            opened.diagnose(Depth.PIN)
    return opened.result


def reduce(
    source: object, args: Any = None, *, test: str | None = None, **options: Unpack[Options]
) -> Run:
    """Write the smallest repros of every blocker, or the smallest IR for which `test` succeeds."""
    if test is None:
        with open_run("reduce", _plan(source, args, options), reuse=True) as opened:
            opened.diagnose(Depth.SCRIPTS)
        return opened.result
    if not any(options.get(name) for name in ("to", "pipeline", "pass_pipeline")):
        options |= {"from_": SOURCE_STAGE, "to": SOURCE_STAGE}
    with open_run("reduce", _plan(source, args, options)) as opened:
        if not opened.run.failure:
            with opened.experiments() as experiments:
                diagnosis = Diagnosis(opened.store, experiments, opened.progress)
                diagnosis.finish([UserTest(test, experiments)], Depth.REDUCE)
    return opened.result


def _plan(source: object, args: Any, options: Options) -> Plan:
    plan = Plan.of(source, args, options)
    return replace(plan, source=apart_if_possible(plan.source))
