"""Finds the ops that make a model's outputs wrong."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mlirinspect.diagnose.numerics.part_runner import PartRunner
from mlirinspect.diagnose.numerics.trace import Trace
from mlirinspect.diagnose.subsets import needed_subset
from mlirinspect.ir import roles
from mlirinspect.ir.arrays import dtype_of
from mlirinspect.ir.model import Op
from mlirinspect.pytorch.model import CannotEvaluate
from mlirinspect.records.failure import Failure
from mlirinspect.reference.program import Program, Values
from mlirinspect.reference.tolerance import error_of

_MOST_OPS_TOGETHER = 5
_LEAST_GAIN = 30
"""An op magnifies an error if it makes it this many times larger. Rounding builds up slowly."""


@dataclass(frozen=True)
class Culprit:
    ops: tuple[Op, ...]
    """This is one op, or else ops that are wrong only together."""
    path: tuple[Op, ...] = ()
    """A small error of the culprit grows through these ops, up to where it is too large."""
    magnifier: Op | None = None
    twins: tuple[Op, ...] = ()
    """These other ops of the same kind are wrong too."""
    only_rounds: bool = False

    @property
    def how(self) -> str:
        return "magnified" if self.magnifier else "together" if len(self.ops) > 1 else "alone"


class CulpritSearch:
    def __init__(
        self, program: Program, right: Values, runner: PartRunner, differs: Callable[[Values], bool]
    ) -> None:
        """`differs` says whether the model's outputs among these values are too far off."""
        self._program = program
        self._right = right
        self._runner = runner
        self._differs = differs
        self._known: dict[tuple[Op, ...], Values | None] = {}
        self.harmless: list[Op] = []
        """These stand for the kinds of op that are off, but not enough to spoil an output."""

    def wrong_alone(self, trace: Trace) -> Iterator[Culprit]:
        """Yield each kind of op that stood out in the trace, if it is wrong given right inputs."""
        kinds: dict[object, list[Op]] = defaultdict(list)
        for op, error in trace.own_errors.items():
            if error > 1:
                kinds[op.name, *(dtype_of(each.type) for each in op.operands)].append(op)
        confirmed = [[op for op in ops if self._is_off([op])] for ops in kinds.values()]
        confirmed = list(filter(None, confirmed))
        decisive = [ops for ops in confirmed if self._matters(self._each_alone(ops))]
        everything = [op for ops in confirmed for op in ops]
        if not decisive and self._matters(self._each_alone(everything)):
            decisive = confirmed
        self.harmless = [ops[0] for ops in confirmed if ops not in decisive]
        for ops in decisive:
            first = next((op for op in ops if self._exceeds_default([op])), None)
            first = first or next((op for op in ops if self._matters(self._compiled([op]))), ops[0])
            culprit = self._explain([first], least_gain=0) or Culprit((first,))
            twins = tuple(op for op in ops if op is not first)
            yield replace(culprit, twins=twins)

    def only_accumulates(self, trace: Trace) -> bool:
        """Tell whether the outputs are wrong though each op is right, and none adds a leap."""
        stood_out = {op.name for op, error in trace.own_errors.items() if error > 1}
        if stood_out - {op.name for op in self.harmless} or not self._differs(trace.values):
            return False
        first_wrong = next((op for op, error in trace.errors.items() if error > 1), None)
        path = self._path_to(first_wrong, trace.values, ()) if first_wrong else []
        return all(self._gain(op, trace.values) < _LEAST_GAIN for op in path[-1:])

    def by_bisection(self) -> Culprit | None:
        """Find the fewest ops that spoil the outputs when they alone are compiled."""

        def spoil(ops: list[Op]) -> bool:
            return self._matters(self._compiled(ops))

        ops = needed_subset(self._program.work, spoil, _MOST_OPS_TOGETHER)
        return self._explain(ops, _LEAST_GAIN) if ops and spoil(ops) else None

    def demoted_together(self) -> Iterator[Culprit]:
        """Find each stretch of ops in f64 that spoils the outputs, where the compiler demotes f64.

        Such a stretch is wrong only as a whole, and is blamed on the op that begins it.
        """
        passes, program = self._runner.passes, self._program
        if self._runner.experiments.runtime.passes_for_part(passes, {"f64"}) == passes:
            return
        stretch_of: dict[Op | None, list[Op]] = {}
        for op in program.work:
            wide = (each for each in program.feeds(op) if dtype_of(each.type) == np.float64)
            feeding = (stretch_of.get(program.graph.producer(each), []) for each in wide)
            stretch = program.graph.in_order({op, *(each for ops in feeding for each in ops)})
            stretch_of |= dict.fromkeys(stretch, stretch)
        for first, *rest in dict.fromkeys(map(tuple, stretch_of.values())):
            # An assertion that stayed outside would make the part return an f64.
            users = (u for op in (first, *rest) for v in op.results for u in program.graph.users(v))
            asserts = dict.fromkeys(each for each in users if "assert" in each.name)
            if rest and self._matters(self._compiled(ops := (*asserts, *rest, first))):
                yield Culprit(ops)

    def ending_like(self, failure: Failure) -> Culprit | None:
        """Find the fewest ops whose compiled code crashes or hangs as the model's did."""

        def end_alike(ops: list[Op]) -> bool:
            part = self._program.cut(ops) if ops else None
            ended = part and part.results and self._runner.execute(part, self._right).failure
            return bool(ended and ended.signature == failure.signature)

        ops = needed_subset(self._program.work, end_alike, _MOST_OPS_TOGETHER)
        return Culprit(tuple(ops)) if ops and end_alike(ops) else None

    def _compiled(self, ops: Sequence[Op]) -> Values:
        """Compile these ops together, and run them on right inputs."""
        key = tuple(ops)
        if ops and key not in self._known:
            results = self._runner.results(self._program.cut(ops), self._right)
            # Only small groups are asked for again, and a large one's results may fill memory.
            if len(ops) > _MOST_OPS_TOGETHER:
                return results or {}
            self._known[key] = results
        return self._known.get(key) or {}

    def _each_alone(self, ops: Sequence[Op]) -> Values:
        return {key: value for op in ops for key, value in self._compiled([op]).items()}

    def _matters(self, changed: Values) -> bool:
        try:
            return bool(changed) and self._differs(self._program.propagate(self._right, changed))
        except CannotEvaluate:
            return True

    def _is_off(self, ops: Sequence[Op]) -> bool:
        pairs = ((np.asarray(self._right[key]), each) for key, each in self._compiled(ops).items())
        return any(error_of(right, each) > 1 for right, each in pairs)

    def _exceeds_default(self, ops: Sequence[Op]) -> bool:
        results = self._compiled(ops)
        products = (each for op in ops for each in self._program.products(op) if each.id in results)
        return self._program.error(products, self._right, results) > 1

    def _explain(self, ops: Sequence[Op], least_gain: float) -> Culprit | None:
        """There is no culprit if the ops only round, and nothing magnifies that."""
        if self._exceeds_default(ops):
            return Culprit(tuple(ops))
        try:
            values = self._program.propagate(self._right, self._compiled(ops))
        except CannotEvaluate:
            return Culprit(tuple(ops))
        later = (op for op in self._program.work if op not in ops)
        first_wrong = next((op for op in later if self._error(op, values) > 1), None)
        path = self._path_to(first_wrong, values, ops) if first_wrong else []
        magnifier = max(path, key=lambda op: self._gain(op, values), default=None)
        if magnifier and (self._is_off(ops) or self._gain(magnifier, values) >= least_gain):
            return Culprit(tuple(ops), tuple(path), magnifier, only_rounds=not self._is_off(ops))
        return Culprit(tuple(ops)) if self._is_off(ops) else None

    def _path_to(self, last: Op, values: Values, start: Sequence[Op]) -> list[Op]:
        """List the ops after `start` through which the most error reaches `last`."""
        graph, path = self._program.graph, [last]
        while feeds := [each for each in self._program.feeds(path[0]) if dtype_of(each.type)]:
            errors = {each: self._program.error([each], self._right, values) for each in feeds}
            worst = max(errors, key=errors.__getitem__)
            producer = graph.producer(worst) if errors[worst] else None
            while producer and roles.unpacks_list(producer.name):
                producer = graph.producer(producer.operands[0])
            if not producer or producer in start:
                break
            path.insert(0, producer)
        return path

    def _error(self, op: Op, values: Values) -> float:
        return self._program.error(self._program.products(op), self._right, values)

    def _gain(self, op: Op, values: Values) -> float:
        feeds = [each for each in self._program.feeds(op) if dtype_of(each.type)]
        return self._error(op, values) / (self._program.error(feeds, self._right, values) or 1e-30)
