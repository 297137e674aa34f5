"""Holds a translation to the original's own reference, and never to itself."""

import contextlib
import copy
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

from mlirinspect.diagnose.numerics.judge import Judge
from mlirinspect.ir.arrays import Array
from mlirinspect.ir.model import Value, new_id
from mlirinspect.pytorch.export import quietly
from mlirinspect.pytorch.model import CannotEvaluate
from mlirinspect.pytorch.modes.levels import levels_made_by
from mlirinspect.pytorch.modes.rounding import rounding_differently
from mlirinspect.pytorch.tensors import to_numpy, to_torch
from mlirinspect.records.check_request import CheckRequest
from mlirinspect.records.values import PYTORCH, Rounding
from mlirinspect.reference.base import Outputs, Reference, Wrapping
from mlirinspect.reference.inputs import Arrays
from mlirinspect.reference.program import Program
from mlirinspect.runtime import Execution


class OfTheOriginal(Wrapping):
    """The outputs are the original's. The translation only shows how far rounding moves them."""

    def __init__(self, original: Reference, module: Any, elided: Arrays, *, is_onnx: bool) -> None:
        """The module takes the `elided` weights as inputs, and the original has them inside."""
        super().__init__(original)
        self._module, self._elided, self.reruns_the_import = module, elided, True
        self.example, self._is_onnx = original.example | elided, is_onnx
        self.ranges = {**original.ranges, **dict.fromkeys(elided)}
        shapes = {name: each.shape for name, each in elided.items()}
        self.other_shapes = [{**each, **shapes} for each in original.other_shapes]

    def on_example(self) -> Outputs:
        return self.inner.with_example(self._own(self.example)).on_example()

    def on(self, inputs: Arrays) -> Outputs:
        return self.inner.on(self._own(inputs))

    def rounded_otherwise(self, inputs: Arrays, rounding: Rounding) -> Sequence[Array]:
        if rounding.break_ties:
            # Such a rerun takes the place of the outputs, so it must be the original's.
            return self.inner.rounded_otherwise(self._own(inputs), rounding)
        rounding = rounding._replace(approximates=self._is_onnx)
        with contextlib.suppress(CannotEvaluate), rounding_differently(rounding):
            return self._translated(list(inputs.values()))
        return ()

    def difference(self, program: Program, request: CheckRequest) -> str:
        """Say how the translation differs in eager PyTorch, before any compiler has seen it.

        This may raise CannotEvaluate, and InputError if there is no reference.
        """
        judge, program = Judge(self, request), copy.copy(program)
        # Only a padded model has one more result: its count.
        extra = len(judge.example.expected.arrays) - len(program.results)
        program.results = [*program.results, *[Value(new_id(), "!torch.int")] * extra]

        def execute(inputs: Sequence[Array]) -> Execution:
            run = partial(self._translated, inputs)
            return Execution(tuple(run()), levels=partial(levels_made_by, run))

        compared = judge.verdict(program, (), execute, PYTORCH)
        return f"on {compared.inputs.name}, {compared.failure.brief}" if compared.failure else ""

    def _translated(self, inputs: Sequence[Array]) -> list[Array]:
        with torch.no_grad(), quietly():
            return list(map(to_numpy, self._module(*(to_torch(each.copy()) for each in inputs))))

    def _own(self, inputs: Arrays) -> Arrays:
        return {name: each for name, each in inputs.items() if name not in self._elided}
