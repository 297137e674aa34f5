"""Finds the stage of IR that torch-mlir saved when it failed, so that it fails here too.

Such a file is the input of the pipeline that failed, so it may be at `torch-backend` already. Its
dialects do not tell, and running that stage again can hide the failure: an op that
`backend_legal_ops` kept whole would be decomposed. Two experiments tell. That stage ends with
`canonicalize`, so its output is IR which `canonicalize` leaves as it is. And if the stage succeeds
on the file, the pipeline that failed was a later one.
"""

from dataclasses import replace
from pathlib import Path

from mlirinspect.api.planning.own_program import plan_with
from mlirinspect.ir.text import op_name
from mlirinspect.postconditions import run_checked
from mlirinspect.process import Limits
from mlirinspect.records.options import LoweringOptions
from mlirinspect.records.pipeline import SOURCE_STAGE, Pass, Pipeline
from mlirinspect.sources import Source
from mlirinspect.sources.ir_file import IRFile
from mlirinspect.toolchain import Form, Toolchain

_BACKEND = "torch-backend"
_SECONDS_FOR_A_NOTE = 10
"""A pass that hangs should not have to reach its whole limit twice."""


def start_of_saved_ir(
    source: Source,
    bytecode: Path,
    pipeline: Pipeline,
    options: LoweringOptions,
    toolchain: Toolchain,
) -> tuple[str | None, tuple[str, ...]]:
    """Return a later stage to start from, if IR in the torch dialect is at one, and notes.

    A file that only looks like such IR starts where it otherwise would, with a note.
    """
    if options.from_ or not (isinstance(source, IRFile) and source.may_be_input_of_a_failure):
        return None, ()
    limits = Limits.of(options)
    if not source.is_input_of_a_failure:
        limits = replace(limits, seconds=min(limits.seconds, _SECONDS_FOR_A_NOTE))

    def ops_after(*passes: Pass) -> list[str] | None:
        ir = toolchain.run(bytecode, passes, limits, form=Form.SNAPSHOT).ir
        return None if ir is None else list(filter(None, map(op_name, ir.split("\n"))))

    stages = pipeline.between(SOURCE_STAGE, options.to).stages
    if len(stages) < 2 or stages[0].name != _BACKEND:
        return None, ()
    if (as_it_is := ops_after()) != ops_after(Pass("canonicalize")):
        return None, ()
    plan = plan_with(toolchain, pipeline, SOURCE_STAGE, options)
    first, second = (replace(plan, stages=(stage,)).passes for stage in plan.stages[:2])
    # A user who has changed the first stage wants it to run.
    unchanged = plan_with(toolchain, pipeline, SOURCE_STAGE, LoweringOptions(to=_BACKEND)).passes
    if first != unchanged or not (after_first := ops_after(*first)):
        return None, ()
    if source.is_input_of_a_failure:
        return _BACKEND, (
            f"{source.description} comes from a failure after the stage {_BACKEND}, so that stage "
            f"is not run again (--from {SOURCE_STAGE} runs it). It does not say which backend "
            "failed: name that with --pipeline",
        )
    failure = after_first != as_it_is and run_checked(toolchain, bytecode, second, limits).failure
    if not failure or failure.kind.is_runaway:
        return None, ()
    return None, (
        f"if torch-mlir saved {source.description} when it failed, give --from {_BACKEND}: "
        f"that stage changes it, and without that stage it fails in {failure.pass_name}",
    )
