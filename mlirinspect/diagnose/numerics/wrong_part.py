"""A part of a model, with inputs on which it may go wrong."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from mlirinspect.diagnose.numerics.part_runner import PartRunner
from mlirinspect.ir.arrays import Array
from mlirinspect.ir.model import Value
from mlirinspect.ir.tensors import tensor_type
from mlirinspect.pytorch.model import CannotEvaluate
from mlirinspect.records.failure import Failure, Kind
from mlirinspect.records.pipeline import Pass
from mlirinspect.records.values import Comparison
from mlirinspect.reference.program import Program, Values, arrays
from mlirinspect.reference.tolerance import Tolerance, default_for


@dataclass(frozen=True)
class Repro:
    program: Program
    known: Values
    """The known values include the inputs, perhaps larger than the program has come to need."""
    focus: dict[int, int] = field(default_factory=dict)
    """Cropping a dimension of one of these sizes must keep the index that the size maps to."""
    to_scale: bool = False
    """The error is too small to show at the scale of 1."""

    @cached_property
    def inputs(self) -> Values:
        return {each.id: self._cropped(each) for each in self.program.arguments}

    @cached_property
    def expected(self) -> list[Array]:
        values = self.program.evaluate(list(self.inputs.values()))
        return arrays(self.program.results, values)

    def run(
        self, runner: PartRunner, passes: Sequence[Pass] | None = None
    ) -> Sequence[Array] | None:
        return runner.execute(self.program, self.inputs, passes).outputs

    def judge(self, actual: Sequence[Array], against: Sequence[Array] = ()) -> Comparison:
        """Compare the results, and return the first that is wrong, or else the last."""
        for value, right, got in zip(
            self.program.results, against or self.expected, actual, strict=True
        ):
            tolerance = (
                Tolerance.default(right, default_for(got.dtype))
                if self.to_scale
                else self.program.tolerance(value, right, got).at_unit_scale
            )
            if not (comparison := tolerance.compare("result", right, got)).matches:
                break
        return comparison

    def mismatch(self, runner: PartRunner) -> Comparison | None:
        """Run the repro and say how it is wrong.

        Return None if it is right, or cannot be judged.
        """
        with contextlib.suppress(CannotEvaluate, KeyError):
            if self.expected and (actual := self.run(runner)):
                comparison = self.judge(actual)
                return None if comparison.matches else comparison
        return None

    def ends_like(self, failure: Failure, runner: PartRunner) -> bool:
        with contextlib.suppress(CannotEvaluate, KeyError):
            # If PyTorch refuses the inputs too, the compiled code is right to stop.
            ended = self.expected and runner.execute(self.program, self.inputs).failure
            return isinstance(ended, Failure) and ended.signature == failure.signature
        return False

    def _cropped(self, argument: Value) -> Array:
        array, tensor = np.asarray(self.known[argument.id]), tensor_type(argument.type)
        window = []
        for size, wanted in zip(array.shape, tensor.shape if tensor else (), strict=True):
            start = min(self.focus.get(size, 0), size - (wanted or size))
            window.append(slice(start, start + (wanted or size)))
        return np.array(array[tuple(window)], order="C")


def wrong_result(values: Comparison, stage: str, pass_name: str | None) -> Failure:
    return Failure(Kind.MISMATCH, f"the repro's result {values.summary}", stage, pass_name)
