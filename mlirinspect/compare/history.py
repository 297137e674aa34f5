"""The steps of a run as listings and diffs, and the origins of each of their lines."""

from functools import lru_cache

from mlirinspect.compare.diff import Diff
from mlirinspect.ir.listing import Listing, Origins
from mlirinspect.ir.syntax import syntax_of
from mlirinspect.run import Run, Step


def read_step(step: Step) -> Listing:
    return Listing(step.ir, syntax_of(step.snapshot))


class History:
    """Keeps the last few listings and diffs: go through the steps in order to read each once."""

    def __init__(self, run: Run) -> None:
        self.run = run
        steps = {step.snapshot: step for step in run.steps}
        self._listing = lru_cache(4)(lambda snapshot: read_step(steps[snapshot]))
        self._diff = lru_cache(2)(lambda old, new: Diff(self._listing(old), self._listing(new)))
        self._origins: list[list[Origins]] = []

    def listing(self, step: Step) -> Listing:
        return self._listing(step.snapshot)

    def diff(self, before: Step, after: Step) -> Diff:
        return self._diff(before.snapshot, after.snapshot)

    def origins(self, step: Step) -> list[Origins]:
        """For each line: those of its location, else those that it had before, else none."""
        for each in self.run.steps[len(self._origins) : step.index + 1]:
            self._origins.append(self._recover(each))
        return self._origins[step.index]

    def _recover(self, step: Step) -> list[Origins]:
        if not step.index:
            return self.listing(step).origins
        previous, earlier = self.run.steps[step.index - 1], self._origins[-1]
        if previous.snapshot == step.snapshot:
            return earlier
        listing = self.listing(step)
        origins = list(listing.origins)
        for line, op in enumerate(listing.ops):
            if op and not origins[line]:
                was = self.diff(previous, step).line_before(line)
                origins[line] = () if was is None else earlier[was]
        return origins
