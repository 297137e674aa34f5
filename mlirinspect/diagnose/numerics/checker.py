"""Runs a lowered model, and holds it to its reference."""

from collections.abc import Sequence
from dataclasses import dataclass

from mlirinspect.diagnose.lowering import Lowering
from mlirinspect.diagnose.numerics.attribution import UNDETERMINED
from mlirinspect.diagnose.numerics.program import Program
from mlirinspect.diagnose.numerics.reference import Reference
from mlirinspect.diagnose.numerics.tolerance import Tolerance
from mlirinspect.errors import InputError
from mlirinspect.ir.arrays import Array
from mlirinspect.ir.generic import parse_generic
from mlirinspect.process import Limits
from mlirinspect.records.failure import Failure, Kind
from mlirinspect.records.values import Check, Comparison
from mlirinspect.toolchain import Form, Toolchain
from mlirinspect.toolchain.codegen.steps import mlir_passes
from mlirinspect.toolchain.execution.executor import Executor


def load_program(lowering: Lowering, toolchain: Toolchain, *, weights: bool) -> Program:
    limits = Limits.of(lowering.manifest.options)
    form = Form.GENERIC_WITH_WEIGHTS if weights else Form.GENERIC
    return Program(
        parse_generic(toolchain.run(lowering.source_file, (), limits, form=form).ir or "")
    )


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


@dataclass(frozen=True)
class Compared:
    check: Check
    failure: Failure | None
    results: Sequence[Array]
    """Empty if the compiled code did not return."""


def run_and_compare(
    lowering: Lowering, criterion: Criterion, executor: Executor, seconds: float
) -> Compared:
    """`seconds` limits compiling the whole model, and again running it."""
    assert lowering.manifest.plan
    passes, inputs = mlir_passes(lowering.manifest.plan.passes), criterion.reference.inputs
    execution = executor.run(lowering.source_file, passes, list(inputs.values()), seconds)
    results = execution.outputs or ()
    check = Check(criterion.compare(results) if results else ())
    wrong = (f"{each.name} {each.summary}" for each in check.outputs if not each.matches)
    mismatch = next((Failure(Kind.MISMATCH, message, UNDETERMINED) for message in wrong), None)
    return Compared(check, execution.failure or mismatch, results)
