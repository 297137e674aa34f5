"""What stops a model before any pass runs, as blockers with their lines of Python."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import starmap

from mlirinspect.importing.provenance import PythonPlace, Texts, origin_at
from mlirinspect.importing.result import Imported
from mlirinspect.records.blocker import Blocker
from mlirinspect.records.failure import Failure
from mlirinspect.records.origin import Provenance, ids_in

_MOST_LISTED = 8


@dataclass(frozen=True)
class Obstacle:
    """An obstacle is one place at which an export or an import cannot go on."""

    op: str
    failure: Failure
    place: PythonPlace
    is_understood: bool = True
    """An obstacle is understood if its error is of a known kind."""


def stopped_by(obstacles: Sequence[Obstacle], known: Provenance | None = None) -> Imported:
    """The first obstacle is the failure. Their origins come after those that are `known`."""
    texts, known = Texts(), known or Provenance()
    origins, blockers = list(known.origins), dict[tuple[str, str], Blocker]()
    for each in obstacles:
        origins.append(origin_at(len(origins), each.op, each.place, texts))
        failure = replace(each.failure, frames=tuple(starmap(texts.frame, each.place.frames)))
        old = blockers.get((each.op, failure.cause), Blocker(each.op, failure, 0, ()))
        new = replace(old, count=old.count + 1, origins=(*old.origins, origins[-1]))
        blockers[each.op, failure.cause] = new
    found = tuple(map(_with_other_lines, blockers.values()))
    provenance = Provenance(tuple(origins), known.files | texts.files())
    return Imported(provenance, failure=found[0].failure, blockers=found)


def _with_other_lines(blocker: Blocker) -> Blocker:
    _, *others = dict.fromkeys(each.position for each in blocker.origins)
    return blocker.with_note(f"Also at {', '.join(others[:_MOST_LISTED])}.") if others else blocker


def blaming_invalid_op(imported: Imported) -> Imported:
    """If the importer made invalid IR, the op that the verifier refused is the blocker."""
    failure = imported.failure
    if not (failure and (ids := ids_in(failure.location))):
        return imported
    origin = imported.provenance.origins[ids[0]]
    explained = replace(
        failure,
        cause="torch-mlir's importer gave this op operands or results that the op does not allow",
        remedy="write this line with other ops, or report it to torch-mlir",
    )
    blocker = Blocker(origin.op, explained, 1, (origin,))
    return replace(imported, failure=replace(failure, has_graph=True), blockers=(blocker,))
