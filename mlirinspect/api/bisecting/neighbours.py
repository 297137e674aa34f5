"""Finds two neighbouring versions of a compiler between which the verdict on a source changes.

The source goes through both ends first, and the end that fails gives repros. Those are far quicker
to compile, so the halving is done with them. But a repro shows one way to fail, and the source may
have others, so the two neighbours then get the source itself. If it disagrees, the halving starts
again with the source, between the closest versions that the source has been through.

For example, of releases 1 to 9 the source passes with 1 and fails with 9. The repro passes with 5
and 7, and fails with 8. If the source passes with 7 and fails with 8, those are the answer. If it
fails with 7 too, the source is bisected from 1 to 7.
"""

from collections.abc import Hashable, Iterator, Sequence
from itertools import pairwise

from mlirinspect.api.bisecting.judging import VersionJudge
from mlirinspect.diagnose.bisect.halving import narrow
from mlirinspect.errors import InputError
from mlirinspect.records.failure import Kind
from mlirinspect.records.version_search import FAILS, PASSES, SKIPPED, SOURCE, TriedVersion
from mlirinspect.run import Run

_ONE_BY_ONE = 4


class NeighbourSearch:
    def __init__(self, versions: Sequence[str], judge: VersionJudge) -> None:
        self._versions, self._judge = versions, judge
        count = len(versions)
        self.newest = self._usable_end(range(count - 1, 0, -1))
        self._repros = self._with_repros(self.newest)
        self.oldest = self._usable_end(range(self.newest))
        """The ends are the outermost versions that could be tried."""
        self._both_fail = {self._on_source(each).verdict for each in self._ends} == {FAILS}

    def neighbours(self) -> tuple[int, int] | None:
        """Return None if the verdict is the same at both ends."""
        if self._is_as_newest(self.oldest):
            return None
        if repros := self._telling_repros():
            newest = self._on_source(self.newest).verdict

            def repro_is_as_newest(index: int) -> bool | None:
                verdict = self._judge.on_repros(self._versions[index], repros).verdict
                return None if verdict == SKIPPED else verdict == newest

            # The one that was tried last goes first, since a commit of that one is still built.
            pair = narrow(*self._ends, repro_is_as_newest)
            latest = self._judge.tried[-1].version
            for index in sorted(pair, key=lambda each: self._versions[each] != latest):
                self._on_source(index)
        return narrow(*self._closest_on_source(), self._is_as_newest)

    def further_change(self, low: int, high: int) -> tuple[int, int] | None:
        """If a neighbour fails otherwise than its end of the range, return those two."""
        for pair in ((high, self.newest), (self.oldest, low)):
            if len({self._how_it_fails(index) for index in pair}) > 1:
                return pair
        return None

    @property
    def _ends(self) -> tuple[int, int]:
        return self.oldest, self.newest

    def _on_source(self, index: int) -> TriedVersion:
        return self._judge.on_source(self._versions[index])

    def _is_as_newest(self, index: int) -> bool | None:
        if self._on_source(index).verdict == SKIPPED:
            return None
        return self._outcome(index) == self._outcome(self.newest)

    def _outcome(self, index: int) -> Hashable:
        """If both ends fail, the search is for where the failure moves or changes its kind."""
        how = self._how_it_fails(index)
        return how if self._both_fail else bool(how)

    def _how_it_fails(self, index: int) -> Hashable:
        """Messages are reworded and passes renamed, which makes no other failure."""
        failure = self._judge.run_of(self._versions[index]).failure
        return failure and (failure.kind, failure.kind is Kind.MISMATCH or failure.stage)

    def _closest_on_source(self) -> tuple[int, int]:
        """Of the versions that have judged the source, find the closest two that disagree."""
        known = (self._judge.known(each, SOURCE) for each in self._versions)
        judged = [index for index, each in enumerate(known) if each and each.verdict != SKIPPED]
        changes = (
            (low, high)
            for low, high in pairwise(judged)
            if not self._is_as_newest(low) and self._is_as_newest(high)
        )
        return min(changes, key=lambda pair: pair[1] - pair[0])

    def _telling_repros(self) -> Run | None:
        """Repros are of no use if they fail at the end where the source passes."""
        if self._both_fail or self.newest - self.oldest < 2:
            return None
        if not self._repros:
            # That the newest gets them through is not worth building it again.
            return self._with_repros(self.oldest)
        tried = self._judge.on_repros(self._versions[self.oldest], self._repros)
        return self._repros if tried.verdict == PASSES and tried.on != SOURCE else None

    def _with_repros(self, index: int) -> Run | None:
        run = self._judge.run_of(self._versions[index])
        return run if any(each.confirmed for each in run.blockers) else None

    def _usable_end(self, inwards: range) -> int:
        for index in _ever_further(inwards):
            if self._on_source(index).verdict != SKIPPED:
                return index
        skipped = [each for each in self._judge.tried if each.verdict == SKIPPED]
        usable = "only one version" if len(skipped) < len(self._judge.tried) else "no version"
        hint = f"The last was skipped, as {skipped[-1].detail}"
        raise InputError(f"{usable} of that range could be tried", hint)


def _ever_further(indices: range) -> Iterator[int]:
    """Go one by one at first, and then in doubling strides, as a whole era may fail to build."""
    place = 0
    while place < len(indices) - 1:
        yield indices[place]
        place += 1 if place < _ONE_BY_ONE else place
    yield from indices[-1:]
