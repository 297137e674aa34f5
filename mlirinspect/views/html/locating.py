"""Finds a blocker's places in the IR."""

from dataclasses import dataclass

from mlirinspect.compare import History
from mlirinspect.ir.lines.listing import Listing
from mlirinspect.records.blocker import Blocker
from mlirinspect.records.origin import Origin
from mlirinspect.run import Run, Step
from mlirinspect.views.html.formats import link
from mlirinspect.views.html.stages import leaves_ops


@dataclass(frozen=True)
class Sighting:
    """A blocker in the last step before the failure that has its op, or else in the very last."""

    step: Step
    listing: Listing
    lines: dict[int, int]
    """This maps each origin to the first line of the blocker's op that comes from it."""
    line: int | None
    """This is the line of the blocker's first place."""

    @property
    def has_origins(self) -> bool:
        """The dumps of a log have no origins, though its blockers do."""
        return any(self.listing.origins)

    def href(self, origin: Origin | None) -> str:
        """Link to a place's op or, if a pass would only make that later, to what it is so far."""
        line = self.lines.get(origin.id) if origin and self.has_origins else self.line
        place = {"op": origin and origin.id} if line is None else {"line": line + 1}
        return link("ir", step=self.step.index, mode="ir", **place)


class BlockerFinder:
    def __init__(self, run: Run) -> None:
        self._history = History(run)
        # What a failing pass leaves is broken.
        self._steps = [
            step for step in run.steps if not (step.failed and step.index) or leaves_ops(run, step)
        ]

    def find(self, blocker: Blocker) -> Sighting | None:
        """Find a blocker in the steps. Return None if the run has no IR."""
        if not self._steps:
            return None
        having = (step for step in reversed(self._steps) if blocker.op in step.op_counts)
        step = next(having, self._steps[-1])
        listing = self._history.listing(step)
        found = [line for line, op in enumerate(listing.ops) if op == blocker.op]
        lines: dict[int, int] = {}
        for line in found:
            for each in listing.origins[line]:
                lines.setdefault(each, line)
                lines.setdefault(self._history.unpacked.get(each, each), line)
        own = (lines[origin.id] for origin in blocker.origins if origin.id in lines)
        return Sighting(step, listing, lines, next(own, found[0] if len(found) == 1 else None))
