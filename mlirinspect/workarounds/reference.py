"""What the original model gives in eager PyTorch, which it must still give with its workarounds."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.export import ExportedProgram

from mlirinspect.diagnose.numerics.checker import Criterion
from mlirinspect.diagnose.numerics.reference import Reference
from mlirinspect.diagnose.numerics.rounding import spread
from mlirinspect.errors import InputError
from mlirinspect.ir.arrays import Array
from mlirinspect.pytorch.eager import EagerModel
from mlirinspect.pytorch.model import Model
from mlirinspect.pytorch.rounding import rounding_differently
from mlirinspect.pytorch.tensors import to_numpy
from mlirinspect.records.values import Comparison
from mlirinspect.wording import joined
from mlirinspect.workarounds.edge_cases import Case, model_cases
from mlirinspect.workarounds.trials import Expected, coarsest_precision


@dataclass(frozen=True)
class ExpectedOfModel(Expected):
    """Held to the tolerances of `check`."""

    criterion: Criterion

    def compare(self, actual: Sequence[Array]) -> Sequence[Comparison]:
        return self.criterion.compare(actual)


def expected_of(
    model: Model, program: ExportedProgram, example: Sequence[Any], *tolerances: float | None
) -> list[ExpectedOfModel]:
    """The example first. Raises InputError if PyTorch has no repeatable result for that."""
    eager = EagerModel(model, program.graph_signature)
    # An import that supports mutation returns no state.
    unreturned = eager.state if model.options.experimental_support_mutation else []
    precision, wanted = coarsest_precision(program.graph_module), list[ExpectedOfModel]()
    for case in model_cases(program.graph_module, example):
        try:
            reference = _reference(eager, case, unreturned)
        except InputError:
            if not wanted:
                raise
            continue
        outputs = list(reference.outputs.values())
        dtypes, precisions = tuple(each.dtype for each in outputs), (precision,) * len(outputs)
        criterion = Criterion(reference, dtypes, precisions, "PyTorch", *tolerances)
        wanted.append(ExpectedOfModel(case, outputs, criterion))
    return wanted


def _reference(eager: EagerModel, case: Case, unreturned: Sequence[str]) -> Reference:
    values = (each for each in case.inputs if isinstance(each, Tensor | int | float | complex))
    inputs = dict(zip(eager.examples, map(to_numpy, values), strict=True))
    with torch.random.fork_rng(devices=()):
        before, outputs = torch.get_rng_state(), eager.run(inputs)
        if not torch.equal(before, torch.get_rng_state()):
            raise InputError("it draws random numbers")

    @cache
    def spreads() -> list[Array]:
        arrays = list(outputs.values())
        moved = spread(arrays, lambda seed: eager.run_in(inputs, rounding_differently(seed)))
        return moved[len(unreturned) :]

    returned = {name: each for name, each in outputs.items() if name not in unreturned}
    lost = [*sorted(eager.lost_state), *unreturned]
    notes = (f"What the model writes to {joined(lost)} is not compared.",) if lost else ()
    return Reference(inputs, returned, spreads, notes)
