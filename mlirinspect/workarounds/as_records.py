"""Turns what the search found into the records that a run stores."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from torch import fx
from torch.export import ExportedProgram

from mlirinspect.importing.provenance import Texts
from mlirinspect.pytorch.model import Model
from mlirinspect.pytorch.nodes import place_of
from mlirinspect.records.sizes import Sizes
from mlirinspect.records.workaround import Attempt, Cost, Place, Unfixed, Workaround
from mlirinspect.wording import joined
from mlirinspect.workarounds import excerpts
from mlirinspect.workarounds.culprits import FailingCall
from mlirinspect.workarounds.cures import NEEDS_ASSUMPTIONS
from mlirinspect.workarounds.excerpts import CallKey
from mlirinspect.workarounds.recipe import Remedy
from mlirinspect.workarounds.rewrites import Rank
from mlirinspect.workarounds.rewrites.any_op import ASSERTIONS
from mlirinspect.workarounds.rewrites.common import name_of
from mlirinspect.workarounds.rewrites.registry import replacement_in_words
from mlirinspect.workarounds.search import WorkaroundSearch
from mlirinspect.workarounds.transforms import TRANSFORMS, assumptions_of

_KINDS = {Rank.DECOMPOSITION: "decomposition", Rank.NARROWING: "interface"}
_BOUND = re.compile(r"expression u\d+ (>= 0|<= \d+) on node")
"""The export asserts such bounds of a size that depends on values, and they always hold."""

Explain = Callable[[bytes], tuple[str, ...]]
"""Given a module's bytecode, this says why the compiler's patterns decline it."""


def workarounds_of(
    search: WorkaroundSearch, explain: Explain, *, has_script: bool
) -> tuple[Workaround, ...]:
    def reasons_of(culprit: FailingCall) -> tuple[str, ...]:
        if "failed to legalize" not in culprit.problem:
            return ()
        with search.trials.engine.off_budget():
            imported = search.trials.imported(culprit.excerpt.module)
        return () if imported.problem else explain(imported.file.read_bytes())

    return tuple(
        _of_step(each, search, has_script)
        if each.step
        else replace(_of_cures(each), reasons=reasons_of(each.cures[0].culprit))
        for each in search.recipe.changes
    )


def workaround_of_sizes(sizes: Sizes, model: Model) -> Workaround:
    names = [f"{model.options.func_name or 'main'}_{each}" for each in sizes.values]
    if sizes.pads:
        note = "Padding with zeros gives the same results, so `serve` takes every length"
        note += f" up to {sizes.values[-1]}."
    else:
        why = f": {sizes.why_not_padded}" if sizes.why_not_padded else ", as padding was not tried"
        note = f"No other length is served{why}."
    return Workaround(
        "interface",
        f"the dynamic dimension {sizes.dimension}",
        f"a static function for each size: {joined(names)}",
        ("at_size", "serve"),
        notes=(note,),
    )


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
            (*search.attempts.get(culprits[0].call, ()), *_withheld(culprits[0].node, search)),
        )
        for (_, problem), culprits in groups.items()
    )


def _withheld(node: fx.Node, search: WorkaroundSearch) -> Iterator[Attempt]:
    """A transform that would take the node away may wait for `--allow assumptions`."""
    for step, why in search.declined.items():
        if why == NEEDS_ASSUMPTIONS and TRANSFORMS[step].is_for(node):
            yield Attempt(replacement_in_words(step), why, (TRANSFORMS[step].assumes,))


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
        assumptions=_distinct(each for cure in cures for each in cure.assumptions),
        dropped_checks=_distinct([*(each.drops for each in rewrites[:1]), *_checks_in(nodes)]),
        notes=_distinct(each.note for each in rewrites[:1]),
    )


def _of_step(change: Remedy, search: WorkaroundSearch, has_script: bool) -> Workaround:
    assert change.step
    program = search.programs.seen_by(change.step, search.recipe.without(change))
    declared = TRANSFORMS[change.step]
    kept = checks_of(search.programs.seen_by(change.step, search.recipe))
    nodes = list(filter(declared.is_for, program.graph.nodes))
    arguments = [f"{each.name}={each.meta['val']!r}" for each in nodes if each.op == "placeholder"]
    return Workaround(
        declared.kind,
        declared.replaces.format(joined(arguments or [""])),
        replacement_in_words(change.step),
        (change.step.__name__,),
        places=_places(nodes),
        count=len(nodes) or 1,
        assumptions=assumptions_of(change.step, program.graph.nodes),
        dropped_checks=_distinct(each for each in checks_of(program) if each not in kept),
        notes=_distinct([declared.note, declared.note_on_script * has_script]),
    )


def checks_of(program: ExportedProgram) -> list[str]:
    return _checks_in(node for each in program.graph_module.modules() for node in each.graph.nodes)


def _checks_in(nodes: Iterable[fx.Node]) -> list[str]:
    """Word each assertion among the nodes, so that it continues "it no longer checks"."""
    checks = []
    for node in (each for each in nodes if name_of(each.target) in ASSERTIONS):
        message = next((each for each in node.args if isinstance(each, str)), "a range")
        place = next(iter(_places([node])), None)
        source = place.source if place else ""
        if _BOUND.search(message) and not re.search("check|assert", source):
            continue
        if name_of(node.target) == "_linalg_check_errors":
            words = f"that {message} succeeds"
        else:
            # The export's own message speaks of its symbols, as in "u0 >= 2".
            words = f"what `{source}` asserts" if source else f'"{message}"'
        checks.append(f"{words} ({place.file}:{place.line})" if place else words)
    return checks


def _distinct(texts: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, texts)))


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
            places.append(Place(frame.file, frame.line, known.source or frame.source, known.module))
    return tuple(dict.fromkeys(places))


def _cost(module: fx.GraphModule) -> Cost:
    return Cost(len(excerpts.work_in(module)), excerpts.largest_tensor(module))
