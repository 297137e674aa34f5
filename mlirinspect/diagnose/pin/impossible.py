"""Moves the blame for an impossible op from the pass that trips over it to the pass that made it.

The verifiers of torch ops do not check shapes, so such an op lives on until a much later pass.
Take ONNX's NonMaxSuppression with two classes. Its conversion squeezes the dimension of the
classes and declares the result to be [?], where torch-mlir's own shape function gives [2,?].
Lowering to linalg then fails on the squeeze, but the fault is the conversion's.
"""

from collections.abc import Iterator, Sequence

from mlirinspect.diagnose.case import Case
from mlirinspect.diagnose.experiments import Experiments
from mlirinspect.diagnose.inference import Inference
from mlirinspect.ir.edits import cut
from mlirinspect.ir.graph import Graph
from mlirinspect.ir.model import Module
from mlirinspect.records.failure import Failure, Kind


def flaws_of_culprits(cases: Sequence[Case], experiments: Experiments) -> list[str | None]:
    """Say for each case what is impossible about its culprit, if anything is."""
    suspects = [
        case
        for case in cases
        if case.culprit.name.startswith("torch.aten.") and not case.failure.kind.is_runaway
    ]
    alone = [cut(case.graph, [case.culprit]) for case in suspects]
    flaws = dict(zip(suspects, Inference(experiments).contradictions(alone), strict=True))
    return [flaws.get(case) for case in cases]


def failure_of_maker(
    name: str, flaw: str, source: Case, experiments: Experiments
) -> Failure | None:
    """Find the pass that makes an impossible op of this name out of some ops of step 0."""
    inference = Inference(experiments)
    if any(inference.contradictions([source.module])):
        # The source was impossible to begin with, and the pass only handed that on.
        return None
    maker, count = None, sum(op.name == name for op in source.graph.work)
    for applied, module in zip(source.passes, _steps(source, experiments), strict=False):
        graph = Graph(module)
        ops = [op for op in graph.work if op.name == name]
        # The op may prove impossible only once a later pass has refined its types.
        maker, count = applied if len(ops) > count else maker, len(ops)
        if maker and any(inference.contradictions([cut(graph, [op]) for op in ops])):
            message = f"the pass makes a '{name}' that is impossible: {flaw}"
            return Failure(
                Kind.VERIFY, message, maker.stage, maker.name, surfaces_as=source.failure
            )
    return None


def _steps(source: Case, experiments: Experiments) -> Iterator[Module]:
    module: Module | None = source.module
    for applied in source.passes[:-1]:
        if module := module and experiments.lower(module, [applied]):
            yield module
