"""Runs a lowered model, and holds it to its reference."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from mlirinspect.diagnose.lowering import Lowering
from mlirinspect.diagnose.numerics.attribution import UNDETERMINED
from mlirinspect.diagnose.numerics.program import Program
from mlirinspect.diagnose.numerics.reference import Reference
from mlirinspect.diagnose.numerics.rounding import allowing_for
from mlirinspect.diagnose.numerics.tolerance import (
    Tolerance,
    are_comparable,
    default_for,
    distances,
)
from mlirinspect.errors import InputError
from mlirinspect.ir.arrays import Array, DType, dtype_of, is_inexact
from mlirinspect.ir.generic import parse_generic
from mlirinspect.process import Limits
from mlirinspect.records.failure import Failure, Kind
from mlirinspect.records.values import Check, Comparison
from mlirinspect.toolchain import Form, Toolchain
from mlirinspect.toolchain.codegen.steps import mlir_passes
from mlirinspect.toolchain.execution.executor import Executor
from mlirinspect.wording import joined

_STATE = ("input ", "buffer ", "parameter ", "state[")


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
    declared: tuple[DType | None, ...]
    """The dtype of each result in the imported IR."""
    precisions: tuple[float, ...]
    evaluator: str
    rtol: float | None = None
    atol: float | None = None

    @classmethod
    def choose(
        cls, reference: Reference, program: Program, rtol: float | None, atol: float | None
    ) -> "Criterion":
        results = program.results
        if not results or len(reference.outputs) != len(results):
            counts = f"the model returns {len(reference.outputs)} values and the IR {len(results)}"
            hint = "Wrap the model so that it returns only tensors and numbers."
            raise InputError(f"the outputs cannot be compared: {counts}", hint)
        declared = tuple(dtype_of(each.type) for each in results)
        return cls(
            reference,
            declared,
            tuple(map(program.precision, results)),
            program.evaluator,
            rtol,
            atol,
        )

    def compare(self, results: Sequence[Array]) -> tuple[Comparison, ...]:
        """What the model returns comes first, and then its state."""
        comparisons = []
        for index, (name, expected, actual) in self._paired(results):
            comparison = self._tolerance(index, expected, actual).compare(name, expected, actual)
            if self.declared[index] == actual.dtype != expected.dtype:
                # No pass narrowed it: the import has the wrong type.
                comparison = replace(comparison, problem="dtype")
            comparisons.append(comparison)
        return tuple(sorted(comparisons, key=lambda each: each.name.startswith(_STATE)))

    def differ(self, expected: Sequence[Array], actual: Sequence[Array]) -> bool:
        return any(
            self._tolerance(index, right, got).error(right, got) > 1
            for index, (right, got) in enumerate(zip(expected, actual, strict=True))
        )

    def as_returned(self, results: Sequence[Array]) -> "Criterion":
        """A narrowed output is only as exact as its new type, whoever computes it."""
        precisions = map(max, self.precisions, (default_for(each.dtype) for each in results))
        return replace(self, precisions=tuple(precisions)) if results else self

    def notes_on(self, results: Sequence[Array]) -> tuple[str, ...]:
        """Where the comparison was more lenient than the types and the values suggest."""
        narrowed, allowed = [], []
        for index, (name, expected, actual) in self._paired(results):
            if self.declared[index] != actual.dtype and are_comparable(expected, actual):
                narrowed.append(f"{name} to {actual.dtype}")
            final = self._tolerance(index, expected, actual)
            if final != self._plain(index, expected, actual) and final.error(expected, actual) <= 1:
                allowed.append(name)
        notes = list(self.reference.notes)
        if narrowed:
            notes.append(f"The pipeline narrows {_some(narrowed)}, so only values are compared.")
        if allowed:
            why = "other rounding moves the reference's own result about as far"
            notes.append(f"The atol of {_some(allowed)} is raised, since {why}.")
        return tuple(notes)

    def _paired(self, results: Sequence[Array]) -> Iterable[tuple[int, tuple[str, Array, Array]]]:
        outputs = self.reference.outputs
        return enumerate(zip(outputs, outputs.values(), results, strict=True))

    def _plain(self, index: int, expected: Array, actual: Array) -> Tolerance:
        default = Tolerance.default(
            expected, max(self.precisions[index], default_for(actual.dtype))
        )
        return Tolerance(
            default.rtol if self.rtol is None else self.rtol,
            default.atol if self.atol is None else self.atol,
        )

    def _tolerance(self, index: int, expected: Array, actual: Array) -> Tolerance:
        plain = self._plain(index, expected, actual)
        if self.atol is None and is_inexact(expected.dtype) and are_comparable(expected, actual):
            wrong = plain.errors(expected, distances(expected, actual)) > 1
            spreads = self.reference.spreads() if wrong.any() else ()
            if spreads and spreads[index].shape == wrong.shape:
                moved = float(spreads[index][wrong].max())
                return allowing_for(plain, moved, expected, self.reference.inputs.values())
        return plain


def _some(names: Sequence[str]) -> str:
    return joined([*names[:3], f"{len(names) - 3} more"] if len(names) > 4 else names)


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
    check = Check(reference=criterion.evaluator)
    if results:
        check = replace(
            check, outputs=criterion.compare(results), notes=criterion.notes_on(results)
        )
    wrong = (f"{each.name} {each.summary}" for each in check.outputs if not each.matches)
    mismatch = next((Failure(Kind.MISMATCH, message, UNDETERMINED) for message in wrong), None)
    return Compared(check, execution.failure or mismatch, results)
