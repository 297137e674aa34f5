"""Sums up a diff as rewrites: which ops became which, and how often."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from math import gcd

from mlirinspect.compare.diff import Diff, Edit
from mlirinspect.compare.rows import Row
from mlirinspect.ir.lines.listing import Origins
from mlirinspect.ir.lines.syntax import Role
from mlirinspect.ir.text import count_dialects

_KINDS = "replaced", "removed", "added", "changed", "rewired", "moved"


@dataclass(frozen=True)
class Rewrite:
    """One change that a pass made alike in `count` places."""

    kind: str
    """The kind is replaced, removed, added, changed, rewired (only operands changed) or moved."""
    count: int
    before: dict[str, int]
    """The ops that went in are counted over all the places."""
    after: dict[str, int]
    origins: Origins
    row: Row
    """The rewrite first shows in this row of the diff."""

    @property
    def title(self) -> str:
        """Word the rewrite, as in "6 x aten.tanh -> tosa.tanh"."""
        before, after = _listed(self.before), _listed(self.after)
        what = (
            f"{before} -> {after}" if self.kind == "replaced" else f"{before or after} {self.kind}"
        )
        return f"{self.count:,} x {what}"


@dataclass(frozen=True)
class Count:
    name: str
    before: int
    after: int


@dataclass(frozen=True)
class Summary:
    rewrites: tuple[Rewrite, ...]
    """Replacements come first, and the commonest of them first."""
    ops: tuple[Count, ...]
    """Every op of either side is counted by its name."""
    dialects: tuple[Count, ...]


def summarise(diff: Diff) -> Summary:
    before, after = diff.before.op_counts, diff.after.op_counts
    return Summary(
        _rewrites(diff),
        _counts(before, after),
        _counts(count_dialects(before), count_dialects(after)),
    )


def _rewrites(diff: Diff) -> tuple[Rewrite, ...]:
    edits = diff.edits()
    places = [("replaced", place) for place in _replacements(edits)]
    replaced = {edit.row for _, place in places for edit in place}
    places += [(edit.kind, [edit]) for edit in edits if edit.row not in replaced]
    groups: dict[tuple[str, Hashable], list[list[Edit]]] = defaultdict(list)
    for kind, place in places:
        groups[kind, frozenset([(edit.kind, edit.form.op) for edit in place])].append(place)
    rewrites = (_rewrite(kind, group) for (kind, _), group in groups.items())
    return tuple(sorted(rewrites, key=lambda each: (_KINDS.index(each.kind), -each.count)))


def _rewrite(kind: str, places: list[list[Edit]]) -> Rewrite:
    edits = [edit for place in places for edit in place]
    before: Counter[str] = Counter()
    after: Counter[str] = Counter()
    for edit in edits:
        if edit.kind != "added":
            before[edit.form.op or ""] += edit.times
        if edit.kind != "removed":
            after[edit.form.op or ""] += edit.times
    # Four muls that became eight adds are the same thing four times.
    count = sum(gcd(*[edit.times for edit in place]) for place in places)
    origins = tuple(sorted({each for edit in edits for each in edit.origins}))
    return Rewrite(kind, count, dict(before), dict(after), origins, edits[0].row)


def _replacements(edits: Iterable[Edit]) -> Iterator[list[Edit]]:
    """Gather the ops of each place where some went and others came."""
    swapped = [edit for edit in edits if edit.kind in ("removed", "added")]
    representatives = _representatives(
        edit.origins for edit in swapped if edit.form.role is Role.OP
    )
    places: dict[Hashable, list[Edit]] = defaultdict(list)
    for edit in swapped:
        first = edit.origins[0] if edit.origins else None
        places[None if first is None else representatives.get(first, first), edit.gap].append(edit)
    for place in places.values():
        # Constants come and go with most rewrites: they are named only where nothing else is.
        kinds = {edit.kind for edit in place if edit.form.role is Role.OP}
        named = [edit for edit in place if edit.form.role is Role.OP or edit.kind not in kinds]
        if len({edit.kind for edit in named}) == 2:
            yield named


def _representatives(origins: Iterable[Origins]) -> dict[int, int]:
    """Origins that were fused are one place, named by one of them."""
    groups: dict[int, set[int]] = {}
    for ids in {ids for ids in origins if len(ids) > 1}:
        group = set(ids).union(*(groups.get(each, ()) for each in ids))
        groups |= dict.fromkeys(group, group)
    return {each: min(group) for each, group in groups.items()}


def _counts(before: dict[str, int], after: dict[str, int]) -> tuple[Count, ...]:
    names = sorted(before.keys() | after.keys())
    return tuple(Count(name, before.get(name, 0), after.get(name, 0)) for name in names)


def _listed(ops: Iterable[str]) -> str:
    return ", ".join(
        op.replace("torch.aten.", "aten.").replace("torch.prim.", "prim.") for op in ops
    )
