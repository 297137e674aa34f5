"""The error along the model, at the cost of about one run of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from mlirinspect.diagnose.numerics.part_runner import PartRunner
from mlirinspect.ir import roles
from mlirinspect.ir.model import Op
from mlirinspect.progress import Progress
from mlirinspect.pytorch.model import CannotEvaluate
from mlirinspect.records.values import ErrorPoint
from mlirinspect.reference.program import Program, Values
from mlirinspect.reference.tolerance import error_of

# LLVM takes more than linear time over a function that returns hundreds of tensors.
_OPS_AT_A_TIME = 48


@dataclass
class Trace:
    """The compiled model, run piece by piece with every value returned."""

    program: Program
    right: Values
    values: Values = field(default_factory=dict)
    errors: dict[Op, float] = field(default_factory=dict)
    """This much error has built up at each op, in multiples of the default tolerance."""
    own_errors: dict[Op, float] = field(default_factory=dict)
    """An op's own error is against PyTorch's result for the very operands that it got."""

    def record(self, runner: PartRunner, progress: Progress) -> None:
        self.values = dict(self.right)
        work = self.program.work
        for start in range(0, len(work), _OPS_AT_A_TIME):
            progress.status("following the error along the model", start, len(work))
            self._run(runner, work[start : start + _OPS_AT_A_TIME])

    @property
    def points(self) -> tuple[ErrorPoint, ...]:
        return tuple(
            ErrorPoint(op.origins[0], _rounded(error), _rounded(self.own_errors[op]))
            for op, error in self.errors.items()
            if op.origins
        )

    def _run(self, runner: PartRunner, ops: Sequence[Op]) -> None:
        products = [value for op in ops for value in self.program.products(op)]
        results = runner.results(self.program.cut(ops, products), self.values)
        if results is None and len(ops) > 1:
            # Some ops lower only where their operands are folded, or their results unused.
            self._run(runner, ops[: len(ops) // 2])
            self._run(runner, ops[len(ops) // 2 :])
            return
        for op in ops:
            self._measure(op, results or {})

    def _measure(self, op: Op, compiled: Values) -> None:
        products = self.program.products(op)
        local = self._in_pytorch(op)
        own = 0.0
        for value in products:
            expected = np.asarray(local[value.id])
            actual = self.values[value.id] = compiled.get(value.id, expected)
            own = max(own, error_of(expected, actual))
        self.own_errors[op] = own
        self.errors[op] = self.program.error(products, self.right, self.values)
        for value in products:
            # Compiled code trusts the shapes of its arguments.
            if np.shape(self.values[value.id]) != np.shape(self.right[value.id]):
                self.values[value.id] = self.right[value.id]

    def _in_pytorch(self, op: Op) -> Values:
        graph = self.program.graph
        lists = [each for each in map(graph.producer, op.operands) if each and each.operands]
        needed = [each for each in lists if roles.packs_list(each.name)]
        values = dict(self.values)
        try:
            for each in (*needed, op, *graph.unwrappers(op)):
                values |= self.program.apply(each, values)
        except CannotEvaluate:
            # An earlier error has made its operands invalid: an index out of range, say.
            return self.right
        return values


def _rounded(error: float) -> float:
    return float(f"{error:.3g}")
