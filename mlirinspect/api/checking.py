"""`check`: lower a model, run it, and compare it with PyTorch."""

import math
import os
import shlex
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from mlirinspect.api.diagnosing import Diagnosis
from mlirinspect.api.open_run import OpenRun, open_run
from mlirinspect.api.planning.plan import Plan
from mlirinspect.diagnose.experiments import Experiments, OutOfTime
from mlirinspect.diagnose.numerics.blame import Blame
from mlirinspect.diagnose.numerics.checker import (
    load_program,
    refuse_what_is_cut_off,
    run_and_compare,
)
from mlirinspect.diagnose.numerics.decomposition import blame_decompositions
from mlirinspect.diagnose.numerics.part_runner import PartRunner
from mlirinspect.errors import InputError
from mlirinspect.ir.arrays import dtype_of
from mlirinspect.ir.text import dialect_of
from mlirinspect.pytorch.model import CannotEvaluate
from mlirinspect.records.findings import NewBlocker
from mlirinspect.records.options import Options, StrPath, flags_for
from mlirinspect.records.origin import public_path
from mlirinspect.records.pipeline import SOURCE_STAGE
from mlirinspect.reference.criterion import Criterion
from mlirinspect.reference.expected import (
    Reference,
    as_npz,
    read_arrays,
    without_weights,
)
from mlirinspect.reference.inputs import PLAIN_TYPES_HINT, Arrays
from mlirinspect.repro.finish import Depth
from mlirinspect.repro.inline_inputs import inputs_in
from mlirinspect.repro.wrong_values import WrongValues
from mlirinspect.run import Run, is_run
from mlirinspect.run.lowering import Lowering
from mlirinspect.sources import Source
from mlirinspect.toolchain import Toolchain

SECONDS_TO_RUN = 600.0
"""LLVM's JIT takes some 100 s over resnet-50, too near the default limit for one pass."""


def check(
    source: object,
    args: Any = None,
    *,
    inputs: StrPath | Mapping[str, Any] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    diagnose: bool = True,
    **options: Unpack[Options],
) -> Run:
    """Lower a model, run it, and compare each output with PyTorch's. Pin what goes wrong."""
    if options.get("no_weights"):
        raise without_weights("a model that is loaded with --no-weights")
    chosen = _chosen(source, inputs, rtol, atol)
    plan = Plan.of(source, args, options)
    given = inputs_in(plan.source.file) if inputs is None else read_arrays(inputs)
    criteria: list[Criterion] = []

    def vet(source: Source, lowering: Lowering, toolchain: Toolchain) -> None:
        """Before any pass runs, so that a refusal is quick and leaves no run."""
        tolerances = chosen.get("rtol"), chosen.get("atol")
        with Experiments(lowering, toolchain) as experiments:
            criteria.append(criterion_for(source, experiments, given, *tolerances))

    with open_run("check", plan, vet=vet) as opened:
        store = opened.store
        command = f"{store.manifest.command} {shlex.join(flags_for(chosen))}".strip()
        store.update(command=command, checked_with=chosen)
        for reference in (each.reference for each in criteria):
            store.save_reference(as_npz(reference.inputs), as_npz(reference.outputs))
        if not store.manifest.failure:
            check_values(opened, criteria[0], diagnose=diagnose)
        elif diagnose:
            opened.diagnose(Depth.REDUCE)
    return opened.result


def criterion_for(
    source: Source,
    experiments: Experiments,
    given: Arrays | None = None,
    rtol: float | None = None,
    atol: float | None = None,
) -> Criterion:
    """What an imported source is held to. Raises InputError if it has no reference."""
    lowering, toolchain = experiments.lowering, experiments.toolchain
    manifest = lowering.manifest
    assert manifest.plan
    ops = {origin.op for origin in lowering.origins}
    dialects = set(map(dialect_of, ops)) - {"builtin", "func"}
    if dialects - {"torch"} or "func.return" not in ops or not lowering.source_file.exists():
        raise InputError(
            f"there is no reference for {manifest.source}: it is no torch-dialect function",
            "Check the PyTorch model that it came from.",
        )
    if not manifest.has_weights:
        raise without_weights(manifest.source)
    last_stage = experiments.runtime.last_stage
    if last_stage in manifest.pipeline.stage_names and not experiments.can_run:
        stop = manifest.plan.stage_names[-1]
        message = f"check needs the stage {last_stage}, but the lowering would stop at {stop}"
        raise InputError(message, f"Give --to {last_stage}.")

    weighted = partial(load_program, lowering, toolchain, weights=True)
    stored = Reference.stored_in(source.earlier.path) if source.earlier and given is None else None
    if stored and source.earlier and not source.earlier.has_expected_outputs():
        given, stored = stored.inputs, None
    onnx_model = source.onnx_model()
    program = load_program(lowering, toolchain, weights=not (stored or source.model or onnx_model))
    for result in program.results:
        if dtype_of(result.type) is None:
            raise InputError(
                f"check cannot compare a result of type {result.type}", PLAIN_TYPES_HINT
            )
    if stored:
        reference = stored.measured_on(weighted)
    elif source.model:
        reference = Reference.of_model(source.model, source.signature, program, lowering, given)
    elif onnx_model:
        reference = Reference.of_onnx(onnx_model, program, lowering, given).measured_on(weighted)
    else:
        reference = Reference.of_ir(program, lowering, given)
    refuse_what_is_cut_off(reference.inputs, program.arguments, experiments)
    return Criterion.choose(reference, program, rtol, atol)


def check_values(opened: OpenRun, criterion: Criterion, *, diagnose: bool) -> None:
    """Run a model that has lowered, and store how it compares."""
    store, progress = opened.store, opened.progress
    seconds = opened.plan.options.get("timeout") or max(
        store.manifest.options.timeout, SECONDS_TO_RUN
    )
    with opened.experiments() as experiments:
        last = [step for step in opened.run.steps if step.suffix == ".mlir"][-1]
        if refusal := experiments.runtime.refusal(last.op_counts):
            hint = f"Use a pipeline that includes stages/llvm.toml. The steps are in {store.path}."
            raise InputError(refusal, hint)
        progress.status("compiling and running the model")
        compared = run_and_compare(experiments, criterion, seconds)
        store.save_check(compared.check, compared.failure)
        if not (compared.failure and diagnose):
            return
        experiments.renew_budget()
        runner = PartRunner(experiments)
        blame = Blame(compared, criterion, runner)
        # The reference is evaluated in this process, and PyTorch's modes are not for threads.
        diagnosis = Diagnosis(store, experiments, progress, in_parallel=False)
        try:
            blame.search(progress)
            if blame.failure.stage == SOURCE_STAGE:
                progress.status("running the traced graph with its ops decomposed")
                origins = experiments.lowering.origins
                found, notes = blame_decompositions(
                    opened.plan.source, criterion, blame.failure, origins
                )
                diagnosis.known = [NewBlocker(each) for each in found]
                blame.notes += notes
        except CannotEvaluate as error:
            diagnosis.untried.append(f"no op can be blamed: {error}")
        except OutOfTime:
            diagnosis.untried.append(f"{experiments.out_of_budget}; raise it with --budget")
        problems = [WrongValues(culprit, blame, runner) for culprit in blame.culprits]
        diagnosis.finish(problems, Depth.REDUCE)
        blamed = problems[0].blocker.failure if problems and not diagnosis.known else blame.failure
        store.save_check(
            blame.check, replace(blame.failure, stage=blamed.stage, pass_name=blamed.pass_name)
        )


def _chosen(
    source: object, inputs: object, rtol: float | None, atol: float | None
) -> dict[str, Any]:
    """The options given, over those of an earlier check."""
    earlier = Path(source) if isinstance(source, str | os.PathLike) else None
    chosen = dict(Run(earlier).manifest.checked_with) if earlier and is_run(earlier) else {}
    for name, value in (("rtol", rtol), ("atol", atol)):
        if value is not None:
            if not 0 <= value < math.inf:
                raise InputError(f"--{name} must be a number of 0 or more, not {value}")
            chosen[name] = float(value)
    if inputs is not None:
        chosen["inputs"] = public_path(str(inputs)) if isinstance(inputs, str | Path) else None
    return chosen
