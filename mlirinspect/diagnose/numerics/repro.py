"""Shrinks the ops at fault into a small program, with inputs on which it goes wrong."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from mlirinspect.diagnose.experiments import OutOfTime
from mlirinspect.diagnose.numerics.program import Program, Values, arrays
from mlirinspect.diagnose.numerics.runner import PartRunner
from mlirinspect.diagnose.numerics.search import Culprit
from mlirinspect.diagnose.numerics.tolerance import Tolerance
from mlirinspect.diagnose.reduce import reductions
from mlirinspect.diagnose.reduce.reducer import Reducer
from mlirinspect.diagnose.reduce.shapes import shrink_sizes
from mlirinspect.ir.arrays import Array, is_inexact
from mlirinspect.ir.graph import Graph
from mlirinspect.ir.model import Module, Value
from mlirinspect.ir.tensors import tensor_type
from mlirinspect.pytorch.model import CannotEvaluate
from mlirinspect.records.blocker import Comparison
from mlirinspect.records.failure import Failure, Kind
from mlirinspect.records.pipeline import Pass

_MOST_OPS_TO_MAGNIFY = 3
_REDUCTIONS = (
    reductions.narrow_signatures,
    reductions.replace_weights,
    reductions.forward_operands,
    reductions.tidy_glue,
    reductions.drop_attributes,
    shrink_sizes,
)


@dataclass(frozen=True)
class Repro:
    program: Program
    known: Values
    """Holds its inputs, perhaps larger than the program has come to need."""
    focus: dict[int, int] = field(default_factory=dict)
    """By the size of a dimension: an index in it that cropping must keep."""
    to_scale: bool = False
    """The error is too small for the default tolerance."""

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
        """The first result that is wrong, or else the last."""
        for value, right, got in zip(
            self.program.results, against or self.expected, actual, strict=True
        ):
            default = self.program.tolerance(value, right)
            tolerance = Tolerance.to_scale(right) if self.to_scale else default
            if not (comparison := tolerance.compare("result", right, got)).matches:
                break
        return comparison

    def mismatch(self, runner: PartRunner) -> Comparison | None:
        """None if it is right, or cannot be judged."""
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


def smallest_mismatch(
    culprit: Culprit, model: Program, right: Values, runner: PartRunner
) -> tuple[Repro, Comparison] | None:
    """The culprit with the ops that magnify its error; or without them, if they are many."""
    ops = [*culprit.ops, *culprit.path]
    last = model.products(ops[-1]) if culprit.path else None
    starts = [Repro(model.cut(ops, last), right)]
    if culprit.path or not starts[0].mismatch(runner):
        starts.append(Repro(model.cut(culprit.ops), right, to_scale=True))
    best = None
    for start in starts:
        if found := start.mismatch(runner):
            best = _shrink_mismatch(start, found, culprit, model, runner)
            if len(best[0].program.work) <= _MOST_OPS_TO_MAGNIFY:
                break
    return best


def smallest_ending(
    culprit: Culprit, failure: Failure, model: Program, right: Values, runner: PartRunner
) -> Repro | None:
    start = Repro(model.cut(culprit.ops), right)
    if failure.kind.is_runaway:
        # The search has seen it hang, and each further trial would cost a whole timeout.
        return start
    if not start.ends_like(failure, runner):
        return None
    return _shrink(start, culprit, model, lambda repro: repro.ends_like(failure, runner))


def weights_among(repro: Repro, model: Program) -> list[Value]:
    """The inputs that still hold what the model computes from its weights alone."""
    varying = {value.id for value in model.arguments}
    for op in model.body:
        if any(value.id in varying for value in op.operands):
            varying.update(value.id for value in op.results)
    return [
        each
        for each in repro.program.arguments
        if each.id not in varying and is_inexact(repro.inputs[each.id].dtype)
    ]


def _shrink_mismatch(
    start: Repro, found: Comparison, culprit: Culprit, model: Program, runner: PartRunner
) -> tuple[Repro, Comparison]:
    latest = found

    def still_wrong(repro: Repro) -> bool:
        nonlocal latest
        comparison = repro.mismatch(runner)
        if same := comparison is not None and comparison.problem == found.problem:
            latest = comparison or latest
        return same

    worst = found.samples[0].index if found.samples else ()
    shape = next((each.shape for each in start.expected if each.ndim == len(worst)), ())
    start = replace(start, focus=dict(zip(shape, worst, strict=True)))
    return _shrink(start, culprit, model, still_wrong), latest


def _shrink(
    start: Repro, culprit: Culprit, model: Program, fails: Callable[[Repro], bool]
) -> Repro:
    best = start
    needed = {
        op.id for op in (*culprit.ops, culprit.magnifier) if op
    } & start.program.graph.ops.keys()

    def still_fails(module: Module) -> bool:
        program = Program(module)
        return needed <= program.graph.ops.keys() and fails(replace(start, program=program))

    def keep(graph: Graph) -> None:
        nonlocal best
        best = replace(start, program=Program(graph.module))

    with contextlib.suppress(OutOfTime):
        Reducer(start.program.module, still_fails, culprit.ops[-1].id, keep).run(_REDUCTIONS)
        # Repros get attached to public issues, so weights stay only if they must.
        if weights := weights_among(best, model):
            stand_ins = {each.id: _noise_like(best.inputs[each.id]) for each in weights}
            anonymous = replace(best, known=best.inputs | stand_ins)
            best = anonymous if fails(anonymous) else best
    return best


def _noise_like(array: Array) -> Array:
    real = array.real.astype(float)
    finite = real[np.isfinite(real)]
    low, high = (float(f"{bound:.1g}") for bound in (finite.min(initial=0), finite.max(initial=0)))
    return np.asarray(np.random.default_rng(0).uniform(low, high, array.shape)).astype(array.dtype)


def wrong_result(values: Comparison, stage: str, pass_name: str | None) -> Failure:
    return Failure(Kind.MISMATCH, f"the repro's result {values.summary}", stage, pass_name)
