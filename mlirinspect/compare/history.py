"""The steps of a run as listings and diffs, and the origins of each of their lines."""

from functools import cached_property, lru_cache

import numpy as np

from mlirinspect.compare.diff import Diff
from mlirinspect.ir.lines.listing import Listing, Origins
from mlirinspect.ir.lines.scopes import NOWHERE
from mlirinspect.ir.lines.syntax import Role, syntax_of
from mlirinspect.ir.roles import is_container, unwraps_result
from mlirinspect.run import Run, Step


def read_step(step: Step) -> Listing:
    return Listing(step.ir, syntax_of(step.snapshot))


class History:
    """A history keeps the last few listings and diffs, so steps taken in order are read once."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self._steps = {step.snapshot: step for step in run.steps}
        self._listing = lru_cache(4)(lambda snapshot: read_step(self._steps[snapshot]))
        self._diff = lru_cache(2)(lambda old, new: Diff(self._listing(old), self._listing(new)))
        self._origins: list[list[Origins]] = []

    def catch_up(self, run: Run) -> None:
        """Go on with the same run, opened again now that it has more steps."""
        self.run = run
        self._steps |= {step.snapshot: step for step in run.steps}

    def listing(self, step: Step) -> Listing:
        return self._listing(step.snapshot)

    def diff(self, before: Step, after: Step) -> Diff:
        return self._diff(before.snapshot, after.snapshot)

    def origins(self, step: Step) -> list[Origins]:
        """Give each line the origins in its location, or else any that can be recovered."""
        for each in self.run.steps[len(self._origins) : step.index + 1]:
            self._origins.append(self._recover(each))
        return self._origins[step.index]

    @cached_property
    def unpacked(self) -> dict[int, int]:
        """Map the origin of each op that only unpacks a result to that of the op that made it.

        The slices of a `split` get the location of its unpacking, which the user never wrote.
        A blocker names the `split` as their origin, and so must every view.
        """
        source = self.listing(self.run.steps[0]) if self.run.steps else Listing("")
        return {
            unpacking: source.origins[producer][0]
            for line, op in enumerate(source.ops)
            if op and unwraps_result(op)
            for producer in source.producers(line)[:1]
            if source.origins[producer]
            for unpacking in source.origins[line]
        }

    def _recover(self, step: Step) -> list[Origins]:
        if not step.index:
            return self.listing(step).origins
        previous, earlier = self.run.steps[step.index - 1], self._origins[-1]
        if previous.snapshot == step.snapshot:
            return earlier
        if syntax_of(previous.snapshot) is not syntax_of(step.snapshot) or not any(earlier):
            return self.listing(step).origins
        return _with_recovered(self.diff(previous, step), earlier)


def _with_recovered(diff: Diff, earlier: list[Origins]) -> list[Origins]:
    """An op without a location has the origins of what it was, of what holds it, or replaced."""
    listing, origins = diff.after, list(diff.after.origins)
    is_op = listing.has_role(Role.OP)
    unknown = (listing.origin_keys == hash(())) & (is_op | listing.has_role(Role.CONSTANT))
    for line in np.flatnonzero(unknown).tolist():
        was, parent = diff.line_before(line), listing.scopes.parents[line]
        if was is not None:
            # A constant with another value was folded from ops that the matching cannot name.
            if is_op[line] or diff.before.meanings[was] == listing.meanings[line]:
                origins[line] = earlier[was]
        elif is_op[line]:
            held = parent != NOWHERE and not is_container(listing.ops[parent] or "")
            origins[line] = (origins[parent] if held else ()) or _replaced(diff, line, earlier)
    return origins


def _replaced(diff: Diff, line: int, earlier: list[Origins]) -> Origins:
    """Return the origins of the ops that stood where this one stands, if they agree."""
    old_gaps, new_gaps = diff.gaps
    near = np.flatnonzero(old_gaps == new_gaps[line])
    gone = [at for at in near[diff.before.roles[near] == Role.OP] if diff.line_after(at) is None]
    # A pass mostly hands a location on, so an op without one came from another without.
    likely = [at for at in gone if not diff.before.origins[at]] or gone
    candidates = {earlier[at] for at in likely}
    return candidates.pop() if len(candidates) == 1 else ()
