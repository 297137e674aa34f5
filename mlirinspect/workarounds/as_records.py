"""Turns what the search found into the records that a run stores."""

from collections.abc import Iterable, Sequence

from torch import fx

from mlirinspect.importing.provenance import Texts
from mlirinspect.pytorch.nodes import place_of
from mlirinspect.records.workaround import Attempt, Cost, Place, Unfixed, Workaround
from mlirinspect.wording import joined
from mlirinspect.workarounds import excerpts
from mlirinspect.workarounds.cures import FailingCall
from mlirinspect.workarounds.excerpts import CallKey
from mlirinspect.workarounds.recipe import Remedy
from mlirinspect.workarounds.rewrites import Rank
from mlirinspect.workarounds.rewrites.registry import replacement_in_words
from mlirinspect.workarounds.search import WorkaroundSearch
from mlirinspect.workarounds.transforms import TRANSFORMS

_KINDS = {Rank.DECOMPOSITION: "decomposition", Rank.NARROWING: "interface"}


def workarounds_of(search: WorkaroundSearch) -> tuple[Workaround, ...]:
    changes = search.recipe.changes
    return tuple(_of_step(each, search) if each.step else _of_cures(each) for each in changes)


def unfixed_of(search: WorkaroundSearch) -> tuple[Unfixed, ...]:
    """Calls of one op that fail in the same words are told together, by the first of them."""
    groups: dict[tuple[str, str], list[FailingCall]] = {}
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


def _of_cures(change: Remedy) -> Workaround:
    cures, rewrites = change.cures, list(dict.fromkeys(change.rules.values()))
    if rewrites:
        is_narrowed = any(each.rank is Rank.NARROWING for each in rewrites)
        kind = "interface" if is_narrowed else _KINDS.get(rewrites[0].rank, "rewrite")
        replacement = rewrites[0].description
    else:
        legal = change.legal_op and f'kept whole by backend_legal_ops=["{change.legal_op}"]'
        kind, replacement = "option", f"itself, {legal or 'left out of the decomposition table'}"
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


def _of_step(change: Remedy, search: WorkaroundSearch) -> Workaround:
    assert change.step
    program = search.programs.before_rewrites(search.recipe.without(change))
    declared = TRANSFORMS[change.step]
    nodes = list(filter(declared.is_for, program.graph.nodes))
    arguments = [f"{each.name}={each.meta['val']!r}" for each in nodes if each.op == "placeholder"]
    return Workaround(
        declared.kind,
        declared.replaces.format(joined(arguments or [""])),
        replacement_in_words(change.step),
        (change.step.__name__,),
        places=_places(nodes),
        count=len(nodes) or 1,
        assumptions=(declared.assumes,) if declared.assumes else (),
    )


def _nodes_like(culprits: Sequence[FailingCall]) -> list[fx.Node]:
    calls = {each.call for each in culprits}
    work = excerpts.work_in(culprits[0].node.graph.owning_module)
    return [
        node
        for node in work
        if node.target is culprits[0].node.target and CallKey.of(node) in calls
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
