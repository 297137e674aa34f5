"""The one judge of values."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from mlirinspect.errors import InputError
from mlirinspect.ir.arrays import Array, DType, dtype_of, is_inexact, with_sign_of
from mlirinspect.records.values import PYTORCH, Comparison
from mlirinspect.reference.expected import Reference
from mlirinspect.reference.program import Program
from mlirinspect.reference.spread import allowing_for
from mlirinspect.reference.tolerance import (
    Tolerance,
    are_comparable,
    default_for,
    distances,
)
from mlirinspect.wording import joined

_STATE = ("input ", "buffer ", "parameter ")


@dataclass(frozen=True)
class Criterion:
    """The outputs that a model should have, and how near to them is near enough."""

    reference: Reference
    declared: tuple[DType | None, ...]
    """The dtype of each result in the imported IR."""
    precisions: tuple[float, ...]
    evaluator: str = PYTORCH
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

    @classmethod
    def at_precision(
        cls,
        reference: Reference,
        precision: float,
        rtol: float | None = None,
        atol: float | None = None,
    ) -> "Criterion":
        """Where there is no IR to tell them apart, all outputs have the same precision."""
        dtypes = tuple(each.dtype for each in reference.outputs.values())
        return cls(reference, dtypes, (precision,) * len(dtypes), PYTORCH, rtol, atol)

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

    def with_signs(self, results: Sequence[Array]) -> list[Array]:
        return list(map(with_sign_of, self.declared, results))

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
