"""Finds the ops that make a module fail in one way."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from mlirinspect.diagnose.case import same_failure, same_failure_ignoring_glue
from mlirinspect.diagnose.experiments import Experiments
from mlirinspect.diagnose.subsets import needed_subset
from mlirinspect.ir.edits import cut, without
from mlirinspect.ir.graph import Graph
from mlirinspect.ir.model import Module, Op
from mlirinspect.ir.printer import print_generic
from mlirinspect.ir.roles import is_glue
from mlirinspect.records.failure import Failure
from mlirinspect.records.origin import ids_in
from mlirinspect.records.pipeline import Pass

_MOST_OPS_TOGETHER = 12
_MOST_CONFIRMED_IN_THE_WHOLE = 40
"""Of more suspects, each is tried among its neighbours only, or the time would be quadratic."""
_NEIGHBOURHOOD = 4
_FUSED_WITHIN = (1, 2, 4)

OpGroup = tuple[Op, ...]
"""A place is an op, or ops that fail only together, in the order of the text."""


@dataclass(frozen=True)
class Site:
    """A site's places are the same program once they are cut out, so one trial serves all."""

    module: Module
    places: tuple[OpGroup, ...]

    @property
    def ops(self) -> list[Op]:
        """Removing these ops makes the failure go away."""
        return [place[-1] for place in self.places]

    @property
    def origins(self) -> list[int]:
        """The origins of the first place stand for those of all."""
        return [each for op in self.places[0] for each in op.origins]


@dataclass(frozen=True)
class Located:
    site: Site
    in_place: Module
    """The site fails in this module too, among its neighbours and without the other suspects."""


class Locator:
    """A locator serves one stage, whose module loses its blockers one failure at a time."""

    def __init__(self, experiments: Experiments, passes: Sequence[Pass]) -> None:
        self._experiments = experiments
        self._passes = passes
        self._cuts: dict[tuple[int, ...], tuple[str, Module]] = {}

    def locate(self, graph: Graph, failure: Failure, *, connected: bool) -> list[Located]:
        """Find the sites of this failure, the likeliest to have stopped the pass first.

        With `connected`, ops that fail together must feed one another. Unrelated ones may fail
        only because removing earlier blockers made the function return them all.
        """
        located = self._locate(graph, failure)
        first_places = ((each, each.site.places[0]) for each in located)
        return [
            each
            for each, ops in first_places
            if not connected or len(ops) == 1 or graph.connects(ops)
        ]

    def _locate(self, graph: Graph, failure: Failure) -> list[Located]:
        sites = self._distinct(
            graph, [(op,) for op in graph.in_order(graph.work + graph.literals + graph.globals)]
        )
        # A phase takes a hundred times as long as a pass, so there the location is worth a try.
        pointed_at = ids_in(failure.location) if self._passes[-1].phase else ()
        hints = list(filter(graph.is_work, graph.with_origins(pointed_at)))
        kinds = {op.name for op in hints}
        located = self._among(graph, [s for s in sites if s.ops[0].name in kinds], failure)
        located = located or self._around(graph, hints, failure)
        return located or self._among(graph, sites, failure, is_everything=True)

    def _among(
        self, graph: Graph, sites: Sequence[Site], failure: Failure, *, is_everything: bool = False
    ) -> list[Located]:
        """Try each of these sites alone. Of only some, nothing is said unless they explain all."""
        failures = self._experiments.map(
            lambda site: self._experiments.failure(site.module, self._passes), sites
        )
        failing = {site: each for site, each in zip(sites, failures, strict=True) if each}
        suspects = _innermost(
            [site for site in failing if same_failure_ignoring_glue(failing[site], failure)]
        )
        if not (suspects or is_everything):
            return []

        rest = without(graph, [op for site in suspects for op in site.ops])
        if self._fails(rest, failure):
            return self._together(graph, Graph(rest), failure) if is_everything else []
        if len(suspects) == 1:
            return [Located(suspects[0], graph.module)]

        failing_ops = {op for site in failing for op in site.ops}

        def confirm(site: Site) -> Located | None:
            if len(suspects) > _MOST_CONFIRMED_IN_THE_WHOLE:
                around = set(graph.near(site.places[0], _NEIGHBOURHOOD)) - failing_ops
                in_place = cut(graph, [*around, *site.places[0]])
            else:
                in_place = without(graph, _not_needed_by(graph, site, failing_ops))
            return Located(site, in_place) if self._fails(in_place, failure) else None

        pointed_at = set(ids_in(failure.location))
        suspects.sort(
            key=lambda site: (
                not same_failure(failing[site], failure),
                all(pointed_at.isdisjoint(op.origins) for op in site.ops),
            )
        )
        confirmed = list(filter(None, self._experiments.map(confirm, suspects)))
        return confirmed or self._together(graph, graph, failure)

    def _around(self, graph: Graph, ops: Sequence[Op], failure: Failure) -> list[Located]:
        """Search the neighbours of these ops, which may have been fused with them."""
        for distance in _FUSED_WITHIN if ops else ():
            near = [op for op in graph.near(ops, distance) if not graph.is_nested(op)]
            if located := self._together(graph, graph, failure, near):
                return located
        return []

    def _together(
        self, graph: Graph, remainder: Graph, failure: Failure, among: Sequence[Op] | None = None
    ) -> list[Located]:
        """No op of `remainder` fails alone, so search for a group that does."""
        outermost = [op for op in remainder.work if not remainder.is_nested(op)]
        among = outermost if among is None else among
        if not self._fails(cut(remainder, among), failure):
            return []
        group = needed_subset(
            among, lambda ops: self._fails(cut(remainder, ops), failure), _MOST_OPS_TOGETHER
        )
        if not group:
            return []
        twins = filter(None, (_same_pattern(remainder, tuple(group), op) for op in outermost))
        site = self._distinct(remainder, list(dict.fromkeys([tuple(group), *twins])))[0]
        places = tuple(tuple(graph.ops[op.id] for op in place) for place in site.places)
        return [Located(Site(site.module, places), remainder.module)]

    def _distinct(self, graph: Graph, places: Sequence[OpGroup]) -> list[Site]:
        by_text: dict[str, tuple[Module, list[OpGroup]]] = {}
        for place in places:
            text, module = self._cut(graph, place)
            by_text.setdefault(text, (module, []))[1].append(place)
        return [Site(module, tuple(twins)) for module, twins in by_text.values()]

    def _cut(self, graph: Graph, place: OpGroup) -> tuple[str, Module]:
        """Most cuts stay the same from one failure to the next, and are not made again."""
        context = graph.in_order(graph.with_context(place) | graph.symbols_needed(place))
        key = (*(op.id for op in place), *(each.id for op in context for each in op.walk()))
        if key not in self._cuts:
            module = cut(graph, place)
            self._cuts[key] = print_generic(module, data=False), module
        return self._cuts[key]

    def _fails(self, module: Module, failure: Failure) -> bool:
        return same_failure_ignoring_glue(self._experiments.failure(module, self._passes), failure)


def _innermost(suspects: list[Site]) -> list[Site]:
    """Acquit those that fail only because their cut holds another suspect."""
    suspected = {op.id for site in suspects for op in site.ops}
    return [site for site in suspects if sum(op.id in suspected for op in site.module.walk()) <= 1]


def _not_needed_by(graph: Graph, site: Site, ops: Iterable[Op]) -> list[Op]:
    needed = graph.with_context(site.ops)
    needed |= {each for op in needed for each in (*graph.enclosing(op), *op.walk())}
    functions = {graph.function_of(op) for op in site.ops}
    # A call must stay, or the function that holds the site would be dead code.
    return [
        op for op in ops if op not in needed and functions.isdisjoint(graph.symbols_needed([op]))
    ]


def _same_pattern(graph: Graph, group: OpGroup, last: Op) -> OpGroup | None:
    """Find the ops that lead to `last` in the way that the group's lead to its own last."""
    image = {group[-1]: last}
    pending = [group[-1]]
    while pending:
        op = pending.pop()
        if op.name != image[op].name or len(op.operands) != len(image[op].operands):
            return None
        for value, twin_value in zip(op.operands, image[op].operands, strict=True):
            producer, twin = graph.producer(value), graph.producer(twin_value)
            if not producer or not twin or producer in image:
                continue
            if producer in group or is_glue(producer.name):
                image[producer] = twin
                pending.append(producer)
    return tuple(graph.in_order(image[op] for op in group)) if image.keys() >= set(group) else None
