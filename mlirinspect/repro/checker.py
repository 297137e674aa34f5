"""Runs a lowered model, holds it to its reference, and stores what was found."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from mlirinspect.diagnose.experiments import Experiments, OutOfTime
from mlirinspect.diagnose.numerics.attribution import UNDETERMINED
from mlirinspect.diagnose.numerics.program import Program, Values, arrays
from mlirinspect.diagnose.numerics.reference import Reference
from mlirinspect.diagnose.numerics.runner import PartRunner
from mlirinspect.diagnose.numerics.tolerance import Tolerance
from mlirinspect.errors import InputError
from mlirinspect.ir.arrays import Array
from mlirinspect.ir.generic import parse_generic
from mlirinspect.process import Limits
from mlirinspect.progress import Progress
from mlirinspect.pytorch.model import CannotEvaluate
from mlirinspect.records.blocker import Check, Comparison, Findings
from mlirinspect.records.failure import Failure, Kind
from mlirinspect.records.pipeline import SOURCE_STAGE
from mlirinspect.repro.pinning import Pinner
from mlirinspect.run import Run, amend_manifest, save_findings
from mlirinspect.toolchain import Form, Toolchain
from mlirinspect.toolchain.execution.executor import Executor


def load_program(run: Run, toolchain: Toolchain, *, weights: bool) -> Program:
    limits = Limits.of(run.manifest.options)
    form = Form.GENERIC_WITH_WEIGHTS if weights else Form.GENERIC
    return Program(parse_generic(toolchain.run(run.source_file, (), limits, form=form).ir or ""))


@dataclass(frozen=True)
class Criterion:
    """The outputs that a model should have, and how near to them is near enough."""

    reference: Reference
    tolerances: tuple[Tolerance, ...]

    @classmethod
    def choose(
        cls, reference: Reference, program: Program, rtol: float | None, atol: float | None
    ) -> "Criterion":
        expected = list(reference.outputs.values())
        if not expected or len(expected) > len(program.results):
            counts = f"PyTorch returns {len(expected)} values and the IR {len(program.results)}"
            hint = "Wrap the model so that it returns only tensors and numbers."
            raise InputError(f"the outputs cannot be compared: {counts}", hint)
        defaults = map(program.tolerance, program.results[-len(expected) :], expected)
        chosen = (
            Tolerance(each.rtol if rtol is None else rtol, each.atol if atol is None else atol)
            for each in defaults
        )
        return cls(reference, tuple(chosen))

    def compare(self, results: Sequence[Array]) -> tuple[Comparison, ...]:
        outputs = self.reference.outputs
        triples = (outputs, outputs.values(), self._outputs_among(results))
        return tuple(map(Tolerance.compare, self.tolerances, *triples))

    def differ(self, expected: Sequence[Array], actual: Sequence[Array]) -> bool:
        sides = map(self._outputs_among, (expected, actual))
        return any(error > 1 for error in map(Tolerance.error, self.tolerances, *sides))

    def _outputs_among(self, results: Sequence[Array]) -> Sequence[Array]:
        """An export first returns the inputs and buffers that the model writes to."""
        return results[-len(self.tolerances) :]


def check_run(
    run: Run,
    criterion: Criterion,
    experiments: Experiments,
    progress: Progress,
    *,
    seconds: float,
    pin: bool,
) -> None:
    """`seconds` limits compiling the whole model, and again running it."""
    with Executor(experiments.toolchain, experiments.limits) as executor:
        runner = PartRunner(experiments, executor, experiments.plan.passes)
        progress.status("compiling and running the model")
        inputs = list(criterion.reference.inputs.values())
        execution = executor.run(run.source_file, runner.passes, inputs, seconds)
        results = execution.outputs or ()
        check = Check(criterion.compare(results) if results else ())
        failure = execution.failure or _mismatch(check.outputs)
        _store(run, failure, Findings(check=check))
        if failure and pin:
            experiments.renew_budget()
            _store(run, *_diagnose(run, failure, check, results, criterion, runner, progress))


def _mismatch(outputs: Sequence[Comparison]) -> Failure | None:
    wrong = (f"{each.name} {each.summary}" for each in outputs if not each.matches)
    return next((Failure(Kind.MISMATCH, message, UNDETERMINED) for message in wrong), None)


def _diagnose(
    run: Run,
    failure: Failure,
    check: Check,
    results: Sequence[Array],
    criterion: Criterion,
    runner: PartRunner,
    progress: Progress,
) -> tuple[Failure, Findings]:
    progress.status("evaluating the model op by op in PyTorch")
    model = load_program(run, runner.experiments.toolchain, weights=True)
    try:
        right = model.evaluate(list(criterion.reference.inputs.values()))
    except CannotEvaluate as error:
        return failure, Findings(check=check, untried=(f"no op can be blamed: {error}",))
    expected = arrays(model.results, right)

    def differs(values: Values) -> bool:
        return criterion.differ(expected, arrays(model.results, values))

    pinner, untried = Pinner(run, model, right, runner, progress), []
    if not all(each.matches for each in criterion.compare(expected)):
        pinner.notes.append(
            "The imported IR already differs from eager PyTorch, before any pass runs: "
            "the export, its decompositions or the import changed what the model computes."
        )
        failure = replace(failure, stage=SOURCE_STAGE) if results else failure
    try:
        if not results:
            pinner.pin_ending(failure)
        elif failure.stage != SOURCE_STAGE or criterion.differ(expected, results):
            pinner.pin_mismatch(failure, differs)
    except OutOfTime:
        untried.append(
            f"the budget of {runner.experiments.budget:g} s ran out; --budget gives more"
        )

    if pinner.blockers:
        blamed = pinner.blockers[0].failure
        failure = replace(failure, stage=blamed.stage, pass_name=blamed.pass_name)
    check = replace(
        check,
        errors=pinner.errors,
        notes=tuple(pinner.notes),
        model_runs=round(1 + runner.ops_run / max(len(model.work), 1), 2),
        experiments=runner.runs,
    )
    return failure, Findings(tuple(pinner.blockers), untried=tuple(untried), check=check)


def _store(run: Run, failure: Failure | None, findings: Findings) -> None:
    save_findings(run.path, findings)
    amend_manifest(run.path, failure=failure)
