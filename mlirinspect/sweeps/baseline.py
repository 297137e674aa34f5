"""Compares a sweep with an earlier one: what did today's commit break, and what did it fix?"""

from collections.abc import Iterable, Sequence

import msgspec

from mlirinspect.sweeps.results import Result

_VERDICTS = ("regression", "fix", "changed", "added", "removed")


class Change(msgspec.Struct, frozen=True):
    model: str
    pipeline: str
    verdict: str
    """The verdict is `regression`, `fix`, `added`, `removed`, or `changed` (no better or worse)."""
    before: str | None
    after: str | None
    new_blockers: tuple[str, ...] = ()
    gone_blockers: tuple[str, ...] = ()

    @property
    def summary(self) -> str:
        parts = [self.after or f"was: {self.before}"]
        if self.after and self.before and self.before != self.after:
            parts.append(f"was: {self.before}")
        if self.new_blockers:
            parts.append(f"new: {', '.join(self.new_blockers)}")
        if self.gone_blockers:
            parts.append(f"gone: {', '.join(self.gone_blockers)}")
        return "; ".join(parts)


def compare(baseline: Iterable[Result], results: Sequence[Result]) -> tuple[Change, ...]:
    """List what changed since the baseline, with the regressions first."""
    earlier = {each.key: each for each in baseline if each.status != "pending"}
    changes = []
    for after in results:
        before = earlier.pop(after.key, None)
        if after.status == "pending":
            continue
        if not before:
            changes.append(Change(*after.key, "added", None, after.summary))
        elif change := _change(before, after):
            changes.append(change)
    changes += [Change(*each.key, "removed", each.summary, None) for each in earlier.values()]
    return tuple(sorted(changes, key=lambda change: _VERDICTS.index(change.verdict)))


def _change(before: Result, after: Result) -> Change | None:
    # By op alone, so that a reworded message or a renamed pass breaks nobody's build.
    new, gone = _ops_only_in(after, before), _ops_only_in(before, after)
    if verdict := _verdict(before, after, bool(new), bool(gone)):
        return Change(*after.key, verdict, before.summary, after.summary, new, gone)
    return None


def _ops_only_in(result: Result, other: Result) -> tuple[str, ...]:
    """List the ops that block only `result`. A search that was cut short rules no op out."""
    if not other.has_every_blocker:
        return ()
    known = {each.op for each in other.blockers}
    return tuple(dict.fromkeys(each.title for each in result.blockers if each.op not in known))


def _verdict_of_values(before: Result, after: Result) -> str | None:
    """Judge a change that only a check can see. Values that go wrong are never progress."""
    if after.has_wrong_values:
        return None if before.has_wrong_values else "regression"
    if after.unproved:
        return {"lowered": "regression", "failed": "changed"}.get(before.status)
    if (before.has_wrong_values or before.unproved) and after.status == "lowered":
        # A model that is no longer checked has not been mended.
        return "fix" if after.check else "changed"
    return None


def _verdict(before: Result, after: Result, has_new: bool, has_gone: bool) -> str | None:
    if "error" in (before.status, after.status) and not after.has_wrong_values:
        if before.status == after.status:
            return None
        return {"error": "regression", "lowered": "fix"}.get(after.status, "changed")
    if verdict := _verdict_of_values(before, after):
        return verdict
    # Stages that only one of the two was meant to reach say nothing.
    old, new = (
        [stage for stage in each.reached if stage in before.stages and stage in after.stages]
        for each in (before, after)
    )
    if len(old) != len(new):
        return "regression" if len(new) < len(old) else "fix"
    if before.status != after.status:
        if before.stages.keys() != after.stages.keys():
            return "changed"
        return "fix" if after.status == "lowered" else "regression"
    if has_new or has_gone:
        return "regression" if has_new else "fix"
    alike = {each.identity for each in before.causes} == {each.identity for each in after.causes}
    return None if alike else "changed"
