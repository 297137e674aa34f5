"""Compares two runs: where their steps first differ, and which blockers came and went."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

from mlirinspect.compare.diff import Diff
from mlirinspect.compare.history import History
from mlirinspect.compare.sequences import common_streaks
from mlirinspect.records.blocker import Blocker
from mlirinspect.run import Run, Step


@dataclass(frozen=True)
class StepPair:
    """The same pass in both runs, or a pass that only one of them ran."""

    before: Step | None
    after: Step | None
    same: bool
    """Both left the same IR and ended the same way, or a pass of only one run did nothing."""

    @property
    def step(self) -> Step:
        step = self.after or self.before
        assert step
        return step


class RunComparison:
    def __init__(self, before: Run, after: Run) -> None:
        self.before, self.after = before, after
        self._histories = History(before), History(after)
        self._by_origin = same_origins(before, after)
        self._differs: dict[tuple[str, str], bool] = {}

    def __bool__(self) -> bool:
        """A comparison is true if the runs differ."""
        failures = {run.failure and run.failure.signature for run in (self.before, self.after)}
        return bool(self.parting or self.fixed or self.new or len(failures) > 1)

    @cached_property
    def pairs(self) -> tuple[StepPair, ...]:
        return tuple(StepPair(*steps, self._same(*steps)) for steps in self._aligned())

    @property
    def parting(self) -> StepPair | None:
        """Find the first step at which the runs differ."""
        return next((pair for pair in self.pairs if not pair.same), None)

    @property
    def parting_of_ops(self) -> StepPair | None:
        """Find the first step that ends otherwise, or that leaves other kinds or numbers of ops."""

        def gist(step: Step | None) -> object:
            return step and (step.failed, step.op_counts)

        differing = (pair for pair in self.pairs if not pair.same)
        return next((pair for pair in differing if gist(pair.before) != gist(pair.after)), None)

    @property
    def agreed(self) -> int:
        """Count the steps before the first difference, without idle passes that one run lacks."""
        alike = takewhile(lambda pair: pair.same, self.pairs)
        return sum(bool(pair.before and pair.after) for pair in alike)

    def steps_at(self, pair: StepPair) -> tuple[Step, Step] | None:
        """Find the last step that each run had made by this pair, or None if a run has no steps."""
        so_far = self.pairs[self.pairs.index(pair) :: -1]
        before = next((each.before for each in so_far if each.before), None)
        after = next((each.after for each in so_far if each.after), None)
        return (before, after) if before and after else None

    def diff(self, before: Step, after: Step) -> Diff:
        """Compare a step of the first run with a step of the second."""
        old, new = self._histories
        return Diff(old.listing(before), new.listing(after), by_origin=self._by_origin)

    @property
    def fixed(self) -> tuple[Blocker, ...]:
        gone = _missing(self.before, self.after)
        return tuple(blocker for blocker in gone if self._was_retried(blocker))

    @property
    def unreached(self) -> tuple[Blocker, ...]:
        """List the first run's blockers that the second stopped short of, or did not search for."""
        gone = _missing(self.before, self.after)
        return tuple(blocker for blocker in gone if not self._was_retried(blocker))

    @property
    def new(self) -> tuple[Blocker, ...]:
        return _missing(self.after, self.before)

    @property
    def remaining(self) -> tuple[Blocker, ...]:
        return tuple(blocker for blocker in self.after.blockers if blocker not in self.new)

    def _aligned(self) -> Iterator[tuple[Step | None, Step | None]]:
        olds, news = self.before.steps, self.after.steps
        keys = ([hash((step.stage, step.pass_name)) for step in side] for side in (olds, news))
        i = j = 0
        for a, b, size in (*common_streaks(*keys), (len(olds), len(news), 0)):
            yield from ((step, None) for step in olds[i:a])
            yield from ((None, step) for step in news[j:b])
            i, j = a + size, b + size
            yield from zip(olds[a:i], news[b:j], strict=True)

    def _same(self, before: Step | None, after: Step | None) -> bool:
        if not before or not after:
            return not any(step and (step.changed or step.failed) for step in (before, after))
        if before.failed != after.failed or before.op_counts != after.op_counts:
            return False
        key = before.snapshot, after.snapshot
        if key not in self._differs:
            self._differs[key] = key[0] != key[1] and bool(self.diff(before, after))
        return not self._differs[key]

    def _was_retried(self, blocker: Blocker) -> bool:
        """Tell whether the second run would have met the blocker, or got around its stage."""
        after = self.after
        searched = bool(after.blockers) and not after.findings.untried
        if self.before.check:
            return bool(after.check) and (searched or not after.failure)
        wanted = blocker.failure.stage, blocker.pass_name
        if uses := [step for step in after.steps if (step.stage, step.pass_name) == wanted]:
            return searched or not uses[-1].failed
        if after.status != "lowered":
            return False
        stages = list(dict.fromkeys(step.stage for step in self.before.steps))
        earlier = (
            stages[: stages.index(blocker.failure.stage)]
            if blocker.failure.stage in stages
            else stages
        )
        return self.after.steps[-1].stage not in earlier


def same_origins(run: Run, other: Run) -> bool:
    """Tell whether an origin's id means the same op in both runs."""
    return [each.op for each in run.origins] == [each.op for each in other.origins]


def _missing(run: Run, other: Run) -> tuple[Blocker, ...]:
    known = {blocker.cause for blocker in other.blockers}
    return tuple(blocker for blocker in run.blockers if blocker.cause not in known)
