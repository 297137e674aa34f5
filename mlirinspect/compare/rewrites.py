"""Sums up a diff as rewrites: which ops became which, and how often."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from math import gcd
from typing import Any, NamedTuple

from mlirinspect.compare.diff import Diff, Row
from mlirinspect.ir.listing import Origins
from mlirinspect.ir.syntax import Role
from mlirinspect.ir.text import dialect_of

_KINDS = "replaced", "removed", "added", "changed", "rewired", "moved"


@dataclass(frozen=True)
class Rewrite:
    """The same thing, done in `count` places."""

    kind: str
    """One of: replaced, removed, added, changed, rewired (only its operands changed), moved."""
    count: int
    before: dict[str, int]
    """The ops that went in, over all the places."""
    after: dict[str, int]
    origins: Origins
    row: Row
    """Where it first shows in the diff."""

    @property
    def title(self) -> str:
        """As in "6 x aten.tanh -> tosa.tanh"."""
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
    """Replacements first, and the commonest first."""
    ops: tuple[Count, ...]
    """Every op of either side, by name."""
    dialects: tuple[Count, ...]


class _Edit(NamedTuple):
    """What happened to some ops of one name and origin."""

    kind: str
    op: str
    is_constant: bool
    origins: Origins
    stretch: int
    """Without origins, ops are in one place if no line between them was kept."""


@dataclass
class _Tally:
    row: Row
    count: int = 0
    before: dict[str, int] = field(default_factory=dict)
    after: dict[str, int] = field(default_factory=dict)
    origins: set[int] = field(default_factory=set)

    def add(self, edit: _Edit, times: int) -> None:
        if edit.kind != "added":
            self.before[edit.op] = self.before.get(edit.op, 0) + times
        if edit.kind != "removed":
            self.after[edit.op] = self.after.get(edit.op, 0) + times
        self.origins.update(edit.origins)


def summarise(diff: Diff) -> Summary:
    before, after = diff.before.op_counts, diff.after.op_counts
    return Summary(
        _rewrites(diff), _counts(before, after), _counts(_by_dialect(before), _by_dialect(after))
    )


def _rewrites(diff: Diff) -> tuple[Rewrite, ...]:
    edits = _edits(diff)
    tallies: dict[tuple[str, Hashable], _Tally] = {}
    for place in _replacements(edits):
        names = frozenset((edit.kind, edit.op) for edit in place)
        tally = tallies.setdefault(("replaced", names), _Tally(edits[place[0]][0]))
        # Four muls that became eight adds are the same thing four times.
        tally.count += gcd(*(len(edits[edit]) for edit in place))
        for edit in place:
            tally.add(edit, len(edits.pop(edit)))
    for edit, rows in edits.items():
        if (edit.kind, edit.op) not in tallies:
            tallies[edit.kind, edit.op] = _Tally(rows[0])
        tallies[edit.kind, edit.op].count += len(rows)
        tallies[edit.kind, edit.op].add(edit, len(rows))
    rewrites = (
        Rewrite(
            str(kind), each.count, each.before, each.after, tuple(sorted(each.origins)), each.row
        )
        for (kind, _), each in tallies.items()
    )
    return tuple(sorted(rewrites, key=lambda each: (_KINDS.index(each.kind), -each.count)))


def _edits(diff: Diff) -> dict[_Edit, list[Row]]:
    old, new = (
        (side.ops, side.has_role(Role.CONSTANT).tolist(), side.origins, stretches.tolist())
        for side, stretches in zip((diff.before, diff.after), diff.stretches, strict=True)
    )
    reworded = diff.reworded_ops()
    rows: dict[tuple[str, Any, bool, Origins, int], list[Row]] = defaultdict(list)
    for row in diff.changed_ops:
        change, i, j = row
        (ops, constants, origins, stretches), line = (old, i or 0) if j is None else (new, j)
        kind = "rewired" if i is not None and j is not None and i not in reworded else change
        stretch = 0 if origins[line] else stretches[line]
        rows[kind, ops[line], constants[line], origins[line], stretch].append(row)
    return {_Edit._make(edit): each for edit, each in rows.items()}


def _replacements(edits: Iterable[_Edit]) -> Iterator[list[_Edit]]:
    """For each place where ops both went and came, those ops."""
    swapped = [edit for edit in edits if edit.kind in ("removed", "added")]
    leaders = _leaders(edit.origins for edit in swapped if not edit.is_constant)
    places: dict[Hashable, list[_Edit]] = defaultdict(list)
    for edit in swapped:
        first = edit.origins[0] if edit.origins else None
        places[None if first is None else leaders.get(first, first), edit.stretch].append(edit)
    for place in places.values():
        # Constants come and go with most rewrites: they are named only where nothing else is.
        kinds = {edit.kind for edit in place if not edit.is_constant}
        named = [edit for edit in place if not (edit.is_constant and edit.kind in kinds)]
        if len({edit.kind for edit in named}) == 2:
            yield named


def _leaders(origins: Iterable[Origins]) -> dict[int, int]:
    """Origins that were fused are one place, named by one of them."""
    groups: dict[int, set[int]] = {}
    for ids in {ids for ids in origins if len(ids) > 1}:
        group = set(ids).union(*(groups.get(each, ()) for each in ids))
        groups |= dict.fromkeys(group, group)
    return {each: min(group) for each, group in groups.items()}


def _counts(before: dict[str, int], after: dict[str, int]) -> tuple[Count, ...]:
    names = sorted(before.keys() | after.keys())
    return tuple(Count(name, before.get(name, 0), after.get(name, 0)) for name in names)


def _by_dialect(op_counts: dict[str, int]) -> dict[str, int]:
    counts: Counter[str] = Counter()
    for op, count in op_counts.items():
        counts[dialect_of(op)] += count
    return counts


def _listed(ops: Iterable[str]) -> str:
    return ", ".join(
        op.replace("torch.aten.", "aten.").replace("torch.prim.", "prim.") for op in ops
    )
