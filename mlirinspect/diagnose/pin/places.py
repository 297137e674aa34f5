"""Describes a case as a blocker, with the imported ops at which it occurs."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from mlirinspect.diagnose.case import Case
from mlirinspect.diagnose.pin.culprit import conditions
from mlirinspect.ir import roles
from mlirinspect.ir.graph import Graph
from mlirinspect.ir.model import Op
from mlirinspect.ir.printer import function_type
from mlirinspect.records.blocker import Blocker
from mlirinspect.records.failure import Failure
from mlirinspect.records.origin import Origin
from mlirinspect.wording import counted


class Places:
    def __init__(self, source: Graph, origins: Sequence[Origin]) -> None:
        self._source = source
        self._origins = origins
        self._imported = {each: op for op in source.ops.values() for each in op.origins}

    def blocker(
        self, case: Case, groups: Sequence[Sequence[Op]], source_case: Case | None
    ) -> Blocker:
        """Each group is an op that fails, after those that it fails together with."""
        places = [self._of([group[-1]]) for group in groups]
        partners = self._of(op for group in groups for op in reversed(group[:-1]))
        if source_case:
            # A pattern can give an op its consumer's location, so the experiment goes first.
            proven = self._of([source_case.culprit])
            if set(proven).isdisjoint(each for place in places for each in place):
                places[0], partners = proven, places[0] + partners
            partners += self._of(op for op in source_case.graph.work if _makes_tensors(op))
        culprit = case.culprit
        is_work = culprit in case.graph.work
        blocker = Blocker(
            culprit.name,
            replace(case.failure, location=""),
            count=0,
            origins=(),
            ops=len(groups),
            types=function_type(culprit.operands, culprit.results)
            if is_work
            else roles.attribute(culprit, "function_type") or "",
            conditions=conditions(case.graph, culprit),
            together_with=tuple(
                dict.fromkeys(roles.title(op) for op in case.graph.work if op is not culprit)
            ),
        )
        if unknown := places.count([]):
            which = (
                "its location" if len(groups) == 1 else f"the location of {counted(unknown, 'op')}"
            )
            blocker = blocker.with_note(f"A pass dropped {which}, so the origin is unknown.")
        return _with_places(blocker, [each for place in places for each in place], partners)

    def _of(self, ops: Iterable[Op]) -> list[Origin]:
        ids = (self._unwrapped(each) for op in ops for each in op.origins)
        found = [self._origins[each] for each in ids if each < len(self._origins)]
        # Merging constants and folding lists adds their locations to innocent ops'.
        return [each for each in found if not roles.is_glue(each.op)] or found

    def _unwrapped(self, origin: int) -> int:
        """The slices of a split have the location of its unpacking, which the user never wrote."""
        op = self._imported.get(origin)
        producer = op and roles.unwraps_result(op.name) and self._source.producer(op.operands[0])
        return producer.origins[0] if producer and producer.origins else origin


def merged(old: Blocker, new: Blocker) -> Blocker:
    """Join two findings of one cause into one blocker."""
    # The ops that need one profile feed each other, and are all this one blocker.
    fed_by = () if old.lacking else tuple(dict.fromkeys(old.fed_by + new.fed_by))
    both = replace(old, ops=old.ops + new.ops, fed_by=fed_by)
    return _with_places(both, old.places + new.places, old.origins + new.origins)


def at_maker(blocker: Blocker, source: Case, failure: Failure) -> Blocker:
    """Restate a blocker as the failure of the pass that made its op out of the imported one."""
    culprit, seen = source.culprit, source.failure
    return Blocker(
        culprit.name,
        failure,
        blocker.count,
        blocker.origins,
        types=function_type(culprit.operands, culprit.results),
        notes=(
            f"No verifier notices, and the lowering stops only in {seen.pass_name}: {seen.brief}",
        ),
    )


def without_places(blocker: Blocker, gone: Collection[Origin]) -> Blocker | None:
    """Return None if the blocker had no other places than those."""
    places = [each for each in blocker.places if each not in gone]
    if len(places) == len(blocker.places):
        return blocker
    others = blocker.origins[blocker.count :]
    return _with_places(replace(blocker, ops=0), places, others) if places else None


def _with_places(blocker: Blocker, places: Sequence[Origin], others: Sequence[Origin]) -> Blocker:
    distinct = dict.fromkeys(places or others[:1])
    origins = tuple(distinct | dict.fromkeys(others))
    return replace(blocker, count=len(distinct) or blocker.ops, origins=origins)


def _makes_tensors(op: Op) -> bool:
    return any(not roles.is_parameter(value.type) for value in op.results)
