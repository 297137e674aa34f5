"""Pins a model's blockers so that their repros can be shared.

A repro is cut from the IR that enters the failing pass, where a weight may have been folded into
any constant. So repros are cut from a twin of the model, which never held the real values. Where
those may decide what fails, the model itself says what the blockers are, and one that the twin
lacks has a private repro.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from mlirinspect.diagnose.experiments import Experiments
from mlirinspect.diagnose.pin.search import Pinned, Pinning, pin
from mlirinspect.ir.graph import Graph
from mlirinspect.ir.model import Op
from mlirinspect.ir.tensors import tensor_type
from mlirinspect.ir.weights.stand_ins import is_weight_among, with_stand_ins
from mlirinspect.progress import Progress
from mlirinspect.repro.driver.failing_phase import FailingPhase
from mlirinspect.repro.failing_pass import FailingPass

_MOST_INDICES = 64


def pin_problems(
    experiments: Experiments,
    progress: Progress,
    *,
    is_private: bool = False,
    only_first: bool = False,
) -> tuple[Pinning, list[FailingPass]]:
    """If `is_private`, the source has numbers of the user's in more than its weights."""
    is_weight, twin = is_weight_among(experiments.lowering.origins), Pinning()
    if not is_private:
        twin = pin(
            experiments,
            progress,
            partial(with_stand_ins, is_weight=is_weight),
            only_first=only_first,
        )
        if not _values_may_matter(twin, is_weight):
            return twin, [_problem(each, twin.source, experiments) for each in twin.pinned]
    experiments.renew_budget()
    found = pin(experiments, Progress() if twin.pinned else progress, only_first=only_first)
    twins = {each.blocker.cause: each for each in twin.pinned}

    def problem_of(real: Pinned) -> FailingPass:
        if not (other := twins.get(real.blocker.cause)):
            return _problem(real, found.source, experiments, is_private=True)
        blocker = replace(real.blocker, failure=other.blocker.failure)
        return _problem(replace(other, blocker=blocker), twin.source, experiments)

    return found, [*map(problem_of, found.pinned)]


def _problem(
    pinned: Pinned, source: Graph | None, experiments: Experiments, *, is_private: bool = False
) -> FailingPass:
    kind = FailingPhase if pinned.case.passes[-1].phase else FailingPass
    return kind(pinned, source, experiments, is_private=is_private)


def _values_may_matter(twin: Pinning, is_weight: Callable[[Op], bool]) -> bool:
    """Values matter if the twin does not fail, or if a weight could be an index or a size."""
    weights = list(filter(is_weight, twin.source.ops.values() if twin.source else ()))
    tensors = filter(None, (tensor_type(each.type) for op in weights for each in op.results))
    return bool(weights and twin.needs_weights) or any(
        each.element in ("si32", "si64")
        and math.prod(size or 0 for size in each.shape) <= _MOST_INDICES
        for each in tensors
    )
