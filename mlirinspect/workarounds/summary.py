"""Turns what the search found into the records that a run stores."""

import inspect
from collections.abc import Iterable, Sequence

from torch import fx
from torch.export.graph_signature import ConstantArgument

from mlirinspect.importing.provenance import Texts
from mlirinspect.pytorch.nodes import place_of
from mlirinspect.records.workaround import Attempt, Cost, Place, Unfixed, Workaround
from mlirinspect.wording import joined
from mlirinspect.workarounds import excerpts, steps
from mlirinspect.workarounds.excerpts import Call
from mlirinspect.workarounds.mending import Culprit
from mlirinspect.workarounds.plan import Change, Step
from mlirinspect.workarounds.rewrites import Rank
from mlirinspect.workarounds.search import Search

_KINDS = {Rank.DECOMPOSITION: "decomposition", Rank.NARROWING: "interface"}


def workarounds_of(search: Search) -> tuple[Workaround, ...]:
    changes = search.plan.changes
    return tuple(_of_step(each, search) if each.step else _of_cures(each) for each in changes)


def unfixed_of(search: Search) -> tuple[Unfixed, ...]:
    """Calls of one op that fail in the same words are told together, by the first of them."""
    groups: dict[tuple[str, str], list[Culprit]] = {}
    for call, culprit in search.uncured.items():
        groups.setdefault((call.op, culprit.problem), []).append(culprit)
    return tuple(
        Unfixed(
            *culprits[0].call,
            problem,
            _places(_nodes_like(culprits)),
            tuple(Attempt(*each) for each in search.attempts.get(culprits[0].call, ())),
        )
        for (_, problem), culprits in groups.items()
    )


def _of_cures(change: Change) -> Workaround:
    cures, rewrites = change.cures, list(dict.fromkeys(change.rules.values()))
    if rewrites:
        is_narrowed = any(each.rank is Rank.NARROWING for each in rewrites)
        kind = "interface" if is_narrowed else _KINDS.get(rewrites[0].rank, "rewrite")
        replacement = rewrites[0].description
    elif change.legal_op:
        kind, replacement = (
            "option",
            f'itself, kept whole by backend_legal_ops=["{change.legal_op}"]',
        )
    else:
        kind, replacement = "option", "itself, left out of the decomposition table"
    costliest = max(cures, key=lambda each: excerpts.largest_tensor(each.module))
    nodes = _nodes_like([each.culprit for each in cures])
    stated = (each.assumes for each in rewrites if each.assumes)
    measured = (assumption for each in cures for assumption in each.verdict.assumptions)
    first = cures[0].verdict
    passed = [case for case in first.cases if all(case in each.verdict.cases for each in cures)]
    return Workaround(
        kind,
        cures[0].culprit.call.op,
        replacement,
        tuple(each.name for each in rewrites),
        cures[0].culprit.problem,
        _places(nodes),
        len(nodes),
        _cost(costliest.culprit.excerpt.module),
        _cost(costliest.module),
        "; ".join(dict.fromkeys(each.quadratic for each in rewrites if each.quadratic)),
        checked_on=tuple(case for case in passed if case not in first.extremes),
        max_abs_error=max(each.verdict.error for each in cures),
        extremes=tuple(case for case in passed if case in first.extremes),
        assumptions=tuple(dict.fromkeys((*stated, *measured))),
    )


def _of_step(change: Change, search: Search) -> Workaround:
    assert change.step
    program = search.programs.before_rewrites(search.plan.without(change))
    nodes = [node for node in program.graph.nodes if steps.calls_for(change.step, node)]
    specs = program.graph_signature.input_specs
    frozen = [f"{s.arg.name}={s.arg.value!r}" for s in specs if isinstance(s.arg, ConstantArgument)]
    wording: dict[Step, tuple[str, str, str]] = {
        steps.with_static_sizes: ("interface", "dynamic sizes", "Inputs have the example's sizes."),
        steps.functional: ("rewrite", "in-place ops and grad-mode blocks", ""),
        steps.both_branches: ("rewrite", "torch.cond", "Each branch can run on any input."),
        steps.without_effects: ("rewrite", "calls with side effects", ""),
        steps.scalars_as_tensors: ("rewrite", "a number read from a tensor", ""),
        steps.complex_as_pairs: ("rewrite", "complex numbers", ""),
        steps.without_frozen_arguments: (
            "rewrite",
            f"the argument {joined(frozen or [''])}",
            "The caller of the compiled function leaves it out; the export had frozen its value.",
        ),
    }
    kind, what, assumption = wording[change.step]
    sentence = (inspect.getdoc(change.step) or "").partition("\n")[0].rstrip(".")
    return Workaround(
        kind,
        what,
        sentence[0].lower() + sentence[1:],
        (change.step.__name__,),
        places=_places(nodes),
        count=len(nodes) or 1,
        assumptions=(assumption,) if assumption else (),
    )


def _nodes_like(culprits: Sequence[Culprit]) -> list[fx.Node]:
    calls = {each.call for each in culprits}
    work = excerpts.work_in(culprits[0].node.graph.owning_module)
    return [
        node for node in work if node.target is culprits[0].node.target and Call.of(node) in calls
    ]


def _places(nodes: Iterable[fx.Node]) -> tuple[Place, ...]:
    texts, places = Texts(), []
    for known in map(place_of, nodes):
        for file, line in known.frames[:1]:
            frame = texts.frame(file, line)
            places.append(Place(frame.file, frame.line, frame.source, known.module))
    return tuple(dict.fromkeys(places))


def _cost(module: fx.GraphModule) -> Cost:
    return Cost(len(excerpts.work_in(module)), excerpts.largest_tensor(module))
