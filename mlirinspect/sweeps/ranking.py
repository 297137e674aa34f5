"""Merges the blockers of all models, to say which op to implement next."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property

from mlirinspect.records.upstream import CheckoutLine
from mlirinspect.sweeps.results import Cause, Result
from mlirinspect.views.upstream_facts import cited_lines, cpp_lines


@dataclass(frozen=True)
class RankedBlocker:
    """One blocker, with every run that has it."""

    occurrences: tuple[tuple[Result, Cause], ...]

    @property
    def cause(self) -> Cause:
        """Pick one run's record of the blocker, if possible one with a confirmed repro."""
        return max((cause for _, cause in self.occurrences), key=lambda cause: cause.confirmed)

    @cached_property
    def blocks(self) -> tuple[str, ...]:
        """Name the models that have this blocker."""
        return tuple(dict.fromkeys(result.model for result, _ in self.occurrences))

    @cached_property
    def unblocks(self) -> tuple[str, ...]:
        """List the models in which a whole search found no other blocker, in some pipeline."""
        alone = (r for r, _ in self.occurrences if r.has_every_blocker and len(r.blockers) == 1)
        return tuple(dict.fromkeys(result.model for result in alone))

    @cached_property
    def reasons(self) -> tuple[str, ...]:
        """Say why the compiler refused the op. Each pattern that declined it has its own reason."""
        known = [cause.reasons for _, cause in self.occurrences if cause.reasons is not None]
        counts = Counter(str(reason) for reasons in known for reason in reasons)
        if known and not counts:
            return ("no pattern for this op",)
        return tuple(reason for reason, _ in counts.most_common())

    @cached_property
    def cpp_lines(self) -> tuple[str, ...]:
        """With a checkout of torch-mlir, these say where to work. The most common comes first."""
        lines = (line for _, c in self.occurrences for line in cpp_lines(c.reasons, c.upstream))
        return tuple(line for line, _ in Counter(lines).most_common())

    @property
    def cited(self) -> list[CheckoutLine]:
        return [each for _, c in self.occurrences for each in cited_lines(c.reasons, c.upstream)]

    @property
    def pipelines(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(result.pipeline for result, _ in self.occurrences))

    @property
    def places(self) -> int:
        """Count the places in all models. One that fails in two pipelines counts once."""
        by_run: dict[tuple[str, str], int] = defaultdict(int)
        for result, cause in self.occurrences:
            by_run[result.key] += cause.count
        by_model: dict[str, int] = defaultdict(int)
        for (model, _), count in by_run.items():
            by_model[model] = max(by_model[model], count)
        return sum(by_model.values())


def rank(results: Iterable[Result]) -> tuple[RankedBlocker, ...]:
    merged: dict[Hashable, list[tuple[Result, Cause]]] = defaultdict(list)
    for result in results:
        for cause in result.causes:
            merged[cause.identity].append((result, cause))
    ranked = (RankedBlocker(tuple(each)) for alike in merged.values() for each in _by_reason(alike))
    return tuple(sorted(ranked, key=_priority))


def _by_reason(occurrences: list[tuple[Result, Cause]]) -> list[list[tuple[Result, Cause]]]:
    """Split the failures of one op by the compiler's reasons, since each needs its own fix.

    One whose reasons are unknown joins the others only if those all agree.
    """
    groups: dict[frozenset[str] | None, list[tuple[Result, Cause]]] = defaultdict(list)
    for result, cause in occurrences:
        said = None if cause.reasons is None else frozenset(each.text for each in cause.reasons)
        groups[said].append((result, cause))
    return list(groups.values()) if len(groups.keys() - {None}) > 1 else [occurrences]


def _priority(blocker: RankedBlocker) -> tuple[int, int, int, str]:
    return -len(blocker.blocks), -len(blocker.unblocks), -blocker.places, blocker.cause.title
