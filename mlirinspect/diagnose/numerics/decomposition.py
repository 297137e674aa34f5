"""Why an import differs from eager PyTorch: the trace, a decomposition, or the importer.

The model is traced again, and the graph is run in PyTorch: first as it is, and then with its ops
decomposed. If only the second is wrong, a bisection finds the fewest calls whose decompositions
spoil an output. All calls of that op are then left whole, and the search goes on with the others.
"""

import contextlib
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from mlirinspect.diagnose.subsets import needed_subset
from mlirinspect.ir import roles
from mlirinspect.records.blocker import Blocker
from mlirinspect.records.failure import Failure
from mlirinspect.records.origin import Origin, public_path
from mlirinspect.reference.criterion import Criterion
from mlirinspect.sources import Source

if TYPE_CHECKING:
    from mlirinspect.pytorch.variations.decomposed import DecomposedCall

_MOST_CALLS = 5
_TRACE_DIFFERS = (
    "The graph that torch.export traces differs before any op is decomposed. "
    "Look for Python that acts otherwise under export, or that depends on the inputs' values."
)
_IMPORTER_DIFFERS = (
    "The traced graph is right, also with its ops decomposed, "
    "which leaves export's own rewrites and the importer."
)
_WORKAROUNDS_DIFFER = (
    "With the workarounds of {}, the graph gives other values than the original model before any "
    "pass runs. `mlirinspect fix` writes new ones, and proves them."
)
_MANY_DIFFER = (
    f"Decompositions change the values, but no {_MOST_CALLS} of them do so by themselves."
)


def blame_decompositions(
    source: Source, criterion: Criterion, failure: Failure, origins: Sequence[Origin]
) -> tuple[list[Blocker], list[str]]:
    """Find the ops whose decompositions spoil an output, and note what else does."""
    with contextlib.closing(source), contextlib.redirect_stdout(sys.stderr):
        if not source.model:
            return [], []
        if workarounds := source.model.workarounds:
            return [], [_WORKAROUNDS_DIFFER.format(workarounds.name)]
        from mlirinspect.pytorch.variations.decomposed import TracedGraph

        graph = TracedGraph(source.model, source.signature, criterion.inputs)
        # State comes first, and is not compared if the import does not return it.
        compared = slice(-len(criterion.outputs), None)

        def spoil(calls: Sequence["DecomposedCall"]) -> bool:
            outputs = graph.outputs(calls)
            return bool(outputs) and criterion.differ(graph.eager[compared], outputs[compared])

        if not (graph.eager and graph.outputs(graph.calls)):
            return [], []
        if spoil([]):
            return [], [_TRACE_DIFFERS]
        blockers, left = list[Blocker](), graph.calls
        while spoil(left):
            if not (needed := needed_subset(left, spoil, _MOST_CALLS)):
                return blockers, [_MANY_DIFFER]
            *partners, call = needed
            twins = (c for c in left if c.op == call.op and c is not call and spoil([c]))
            blockers.append(_blocker([call, *twins], partners, failure, origins))
            left = [each for each in left if each.op != call.op]
        return blockers, [] if blockers else [_IMPORTER_DIFFERS]


def _blocker(
    calls: Sequence["DecomposedCall"],
    partners: Sequence["DecomposedCall"],
    failure: Failure,
    origins: Sequence[Origin],
) -> Blocker:
    places = dict.fromkeys(_origins_of(calls, origins))
    note = (
        f"The decomposition of {calls[0].op} changes the values, before any pass runs: "
        "in PyTorch the traced graph is right, and is wrong once that op is decomposed."
    )
    return Blocker(
        _dialect_name(calls[0]),
        replace(failure, pass_name=None),
        count=len(places),
        origins=tuple(places | dict.fromkeys(_origins_of(partners, origins))),
        together_with=tuple(dict.fromkeys(map(_dialect_name, partners))),
        notes=(note,),
    )


def _dialect_name(call: "DecomposedCall") -> str:
    return f"torch.{call.op.removesuffix('.default')}"


def _origins_of(calls: Sequence["DecomposedCall"], origins: Sequence[Origin]) -> Iterator[Origin]:
    """The IR holds only what a call became, so the first of those ops stands for it."""
    for call in calls:
        wanted = [(public_path(file), line, call.place.module) for file, line in call.place.frames]
        there = [each for each in origins if (each.file, each.line, each.module) in wanted[:1]]
        there.sort(key=lambda each: (roles.is_glue(each.op), call.op not in each.decompositions))
        for first in there[:1]:
            yield replace(first, op=_dialect_name(call), operator=None, decompositions=())
