"""Which pipeline a fix of IR has to get through."""

from collections.abc import Iterable
from dataclasses import replace

from mlirinspect.api.planning.plan import Plan
from mlirinspect.records.pipeline import DEFAULT_PIPELINE, LOG_STAGE, parse_passes
from mlirinspect.sources import Source
from mlirinspect.sources.dump_log.source import DumpLog

_BACKENDS = {"tosa": "tosa", "stablehlo": "stablehlo", "linalg": "linalg", "tmtensor": "linalg"}
"""A pass with this word in its name belongs to this pipeline."""


def with_whole_pipeline(plan: Plan) -> tuple[Plan, tuple[str, ...]]:
    """A repro or a log has only the passes up to its failure. Take the pipeline that they are of.

    Also return a note that says so.
    """
    source, options, run = plan.source, plan.options, plan.source.earlier
    passes: list[str] | None = None
    if isinstance(source, DumpLog):
        passes, source = source.pass_names, source.first_dump()
    elif source.embedded_pipeline:
        passes = [each.name for each in parse_passes(source.embedded_pipeline)]
    elif run and run.manifest.pipeline.name in (LOG_STAGE, "custom"):
        is_own = "pass_pipeline" in run.manifest.given and not run.manifest.recorded_by
        passes = None if is_own else [each.pass_name or "" for each in run.steps]
    if passes is None or options.keys() & {"pipeline", "pass_pipeline"}:
        return replace(plan, source=source), ()
    name = _pipeline_of(passes)
    note = f"The whole {name} pipeline took the place of its own passes. --pipeline names another."
    return Plan.of(source, None, options | {"pipeline": name}), (note,)


def from_the_start(plan: Plan, source: Source) -> Plan:
    """A graph is imported afresh, at whichever stage its IR was."""
    return replace(plan, source=source, lowering=replace(plan.lowering, from_=None))


def _pipeline_of(passes: Iterable[str]) -> str:
    found = (name for each in passes for word, name in _BACKENDS.items() if word in each)
    return next(found, DEFAULT_PIPELINE)
