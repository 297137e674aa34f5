"""`check`: lower a model, run it, and compare it with PyTorch."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack

from mlirinspect.api.diagnosing import Diagnosis
from mlirinspect.api.open_run import OpenRun, open_run
from mlirinspect.api.planning.plan import Plan
from mlirinspect.api.references import reference_for
from mlirinspect.diagnose.engine import OutOfTime
from mlirinspect.diagnose.experiments import Experiments
from mlirinspect.diagnose.numerics.blame import Blame
from mlirinspect.diagnose.numerics.decomposition import blame_decompositions
from mlirinspect.diagnose.numerics.judge import Compared, Judge
from mlirinspect.diagnose.numerics.levels import compiled_with_levels
from mlirinspect.diagnose.numerics.loading import load_program
from mlirinspect.diagnose.numerics.part_runner import PartRunner
from mlirinspect.diagnose.numerics.sized_judge import SizedJudge, of_any_size
from mlirinspect.errors import InputError
from mlirinspect.ir.text import dialect_of
from mlirinspect.process import scratch_folder
from mlirinspect.pytorch.model import CannotEvaluate
from mlirinspect.records.check_request import CheckRequest, Ranges
from mlirinspect.records.findings import NewBlocker
from mlirinspect.records.options import Options, StrPath, flags_for
from mlirinspect.records.origin import public_path
from mlirinspect.records.pipeline import SOURCE_STAGE
from mlirinspect.reference.evaluated import without_weights
from mlirinspect.reference.inputs import Arrays
from mlirinspect.reference.npz import as_npz, read_arrays
from mlirinspect.reference.program import Program
from mlirinspect.repro.finish import Depth
from mlirinspect.repro.inline_inputs import inputs_in
from mlirinspect.repro.wrong_values import WrongValues
from mlirinspect.run import Run
from mlirinspect.run.lowering import Lowering
from mlirinspect.run.store import RunStore
from mlirinspect.sources import Source
from mlirinspect.toolchain import Toolchain
from mlirinspect.toolchain.base import Checkpoint

SECONDS_TO_RUN = 600.0
"""Where weights are globals, LLVM's JIT takes 100 s over resnet-50: near the limit for a pass."""


def check(
    source: object,
    args: Any = None,
    *,
    inputs: StrPath | Mapping[str, Any] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    range: Ranges = (),
    example_only: bool = False,
    diagnose: bool = True,
    **options: Unpack[Options],
) -> Run:
    """Lower a model, run it, and compare each output with PyTorch's. Pin what goes wrong."""
    if options.get("no_weights"):
        raise without_weights("a model that is loaded with --no-weights")
    plan = Plan.of(source, args, options)
    asked = CheckRequest.of(rtol, atol, range, example_only)
    return check_planned(plan, asked, inputs, diagnose=diagnose)


def check_planned(
    plan: Plan,
    asked: CheckRequest,
    inputs: StrPath | Mapping[str, Any] | None = None,
    *,
    diagnose: bool = True,
) -> Run:
    given = inputs_in(plan.source.file) if inputs is None else read_arrays(inputs)
    chosen = _chosen(plan.source.earlier, asked, inputs)
    has_own_inputs = given is not None or "inputs" in chosen
    request = CheckRequest.of(**{name: each for name, each in chosen.items() if name != "inputs"})
    request = replace(request, example_only=request.example_only or has_own_inputs)
    if request.example_only and asked.ranges:
        hint = "Leave it out, or check the model without --inputs and --example-only."
        raise InputError("--range has no effect where no inputs are generated", hint)
    with scratch_folder() as scratch:
        checker = _Checker(request, given, scratch)
        with open_run("check", plan, vet=checker.vet) as opened:
            store = opened.store
            command = f"{store.manifest.command} {shlex.join(flags_for(chosen))}".strip()
            store.update(command=command, checked_with=chosen)
            if checker.judge and checker.program:
                save_example(store, checker.judge, checker.program)
            if checker.obstacle and not store.manifest.failure:
                store.update(unproved=(f"its values were not checked: {checker.obstacle}",))
            elif checker.judge and checker.program and not store.manifest.failure:
                compared = compare(opened, checker.judge, checker.program, checker.checkpoint)
                store_and_blame(opened, compared, diagnose=diagnose)
                store.update(unproved=compared.unproved)
            elif diagnose:
                opened.diagnose(Depth.REDUCE)
    return opened.result


@dataclass
class _Checker:
    """The reference is chosen before any pass runs, so a refusal is quick and leaves no run."""

    request: CheckRequest
    given: Arrays | None
    scratch: Path
    judge: Judge | None = None
    program: Program | None = None
    checkpoint: Checkpoint | None = None
    obstacle: str = ""

    def vet(self, source: Source, lowering: Lowering, toolchain: Toolchain) -> Checkpoint | None:
        with Experiments(lowering, toolchain) as experiments:
            _require_runnable(experiments)
            self.program = load_program(
                lowering.source_file, toolchain, experiments.limits, weights=False
            )
            sizes, request = lowering.manifest.sizes, self.request
            takes_given = of_any_size(self.program) if sizes and self.given else self.program
            reference = reference_for(source, takes_given, self.given, experiments)
            if lowering.manifest.rewritten and not (source.model or source.original):
                request = replace(request, example_only=True)
            self.judge = (
                SizedJudge(reference, request, sizes) if sizes else Judge(reference, request)
            )
            self.judge.require_comparable(self.program, lowering.origins)
            if obstacle := experiments.runtime.obstacle:
                self.obstacle = obstacle
                return None
            self.judge.refuse_what_is_cut_off(self.program, experiments)
            if stage := experiments.runtime.first_stage:
                before = experiments.plan.between(SOURCE_STAGE, stage).passes
                self.checkpoint = Checkpoint(len(before), self.scratch / stage)
        return self.checkpoint


def _require_runnable(experiments: Experiments) -> None:
    lowering, manifest = experiments.lowering, experiments.lowering.manifest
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
    if last_stage in {*manifest.pipeline.stage_names} - {*experiments.plan.stage_names}:
        stop = experiments.plan.stage_names[-1]
        message = f"check needs the stage {last_stage}, but the lowering would stop at {stop}"
        raise InputError(message, f"Give --to {last_stage}.")


def save_example(store: RunStore, judge: Judge, program: Program) -> None:
    """Store the example and its outputs, so that a later check of the run needs no model.

    An example that was made up is not stored, since it can be made up again.
    """
    store.update(input_ranges=dict(judge.reference.ranges))
    if not judge.reference.is_made_up:
        store.save_reference(
            as_npz(judge.arguments(judge.example, program)),
            as_npz(judge.expected(judge.example, program)),
        )


def compare(
    opened: OpenRun, judge: Judge, program: Program, checkpoint: Checkpoint | None = None
) -> Compared:
    """Run a model that has lowered."""
    store = opened.store
    seconds = opened.plan.options.get("timeout") or max(opened.plan.limits.seconds, SECONDS_TO_RUN)
    with opened.experiments() as experiments:
        last = [step for step in opened.run.steps if step.suffix == ".mlir"][-1]
        if refusal := experiments.runtime.refusal(last.op_counts):
            hint = f"Use a pipeline that includes stages/llvm.toml. The steps are in {store.path}."
            raise InputError(refusal, hint)
        opened.progress.status("compiling and running the model")
        how = store.source_file, experiments.plan.passes, seconds, checkpoint
        with compiled_with_levels(experiments, program, *how) as executable:
            return judge.verdict(
                program, experiments.lowering.origins, executable, experiments.runtime.name
            )


def store_and_blame(opened: OpenRun, compared: Compared, *, diagnose: bool) -> None:
    store, progress, failure = opened.store, opened.progress, compared.failure
    counterexample = None
    if failure and compared.inputs.is_generated:
        counterexample = as_npz(compared.criterion.inputs), as_npz(compared.criterion.outputs)
    store.save_check(compared.check, failure, counterexample)
    # State that the import has lost is the fault of no op.
    if not (failure and diagnose) or (failure.stage == SOURCE_STAGE and compared.results):
        return
    with opened.experiments() as experiments:
        runner = PartRunner(experiments)
        blame = Blame(replace(compared, check=store.run.check or compared.check), runner)
        # The reference is evaluated in this process, and PyTorch's modes are not for threads.
        diagnosis = Diagnosis(store, experiments, progress, in_parallel=False)
        try:
            blame.search(progress)
            if blame.failure.stage == SOURCE_STAGE:
                progress.status("running the traced graph with its ops decomposed")
                origins = experiments.lowering.origins
                found, notes = blame_decompositions(
                    opened.plan.source, compared.criterion, blame.failure, origins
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


def _chosen(earlier: Run | None, asked: CheckRequest, inputs: object) -> dict[str, Any]:
    """The options that are given go over those of an earlier check."""
    chosen: dict[str, Any] = {}
    if inputs is not None:
        chosen["inputs"] = public_path(str(inputs)) if isinstance(inputs, str | Path) else None
    inherited = dict(earlier.manifest.checked_with) if earlier else {}
    inherited.pop("example_only", None)
    ranges = {**CheckRequest.of(range=inherited.get("range", ())).ranges, **asked.ranges}
    return inherited | replace(asked, ranges=ranges).options | chosen
