"""Sums up a diff as rewrites: which ops became which, and how often."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

from mlirinspect.compare.diff import Change, Diff, Row
from mlirinspect.ir.listing import Origins
from mlirinspect.ir.syntax import Role
from mlirinspect.ir.text import dialect_of


@dataclass(frozen=True)
class Rewrite:
    """The same thing, done in `count` places."""

    kind: str
    """One of: replaced, removed, added, changed, moved."""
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


@dataclass
class _Tally:
    row: Row
    count: int = 0
    before: list[str] = field(default_factory=list)
    after: list[str] = field(default_factory=list)
    origins: set[int] = field(default_factory=set)


def summarise(diff: Diff) -> Summary:
    before, after = diff.before.op_counts, diff.after.op_counts
    return Summary(
        _rewrites(diff), _counts(before, after), _counts(_by_dialect(before), _by_dialect(after))
    )


def _rewrites(diff: Diff) -> tuple[Rewrite, ...]:
    tallies: dict[tuple[str, frozenset[str], frozenset[str]], _Tally] = {}
    for kind, place in _places(diff):
        key = kind, frozenset(place.before), frozenset(place.after)
        tally = tallies.setdefault(key, _Tally(place.row))
        tally.count += place.count
        tally.before += place.before
        tally.after += place.after
        tally.origins |= place.origins
    rewrites = (
        Rewrite(
            kind,
            tally.count,
            dict(Counter(tally.before)),
            dict(Counter(tally.after)),
            tuple(sorted(tally.origins)),
            tally.row,
        )
        for (kind, _, _), tally in tallies.items()
    )
    return tuple(sorted(rewrites, key=lambda each: (each.kind != "replaced", -each.count)))


def _places(diff: Diff) -> Iterable[tuple[str, _Tally]]:
    """The ops that came and went for one origin, and by name those that replace nothing."""
    ops = []
    for change, row in diff.changed_ops():
        side, line = (diff.before, row.before) if row.after is None else (diff.after, row.after)
        assert line is not None
        ops.append((change, row, side.forms[line], side.origins[line]))
    swapped = Change.ADDED, Change.REMOVED
    leaders = _leaders(
        ids for change, _, form, ids in ops if change in swapped and form.role is Role.OP
    )
    stretches = _stretches(diff)

    groups: dict[Hashable, list[tuple[Change, Row, str, Origins]]] = defaultdict(list)
    for change, row, form, ids in ops:
        key: Hashable = None
        if change in swapped and form.role is Role.OP:
            key = leaders.get(ids[0], ids[0]) if ids else ("stretch", stretches[row])
        groups[key].append((change, row, form.op or "", ids))

    by_name: dict[tuple[Change, str], _Tally] = {}
    for key, group in groups.items():
        replaces = key is not None and len({change for change, *_ in group}) == 2
        place = _Tally(group[0][1], 1)
        for change, row, op, ids in group:
            if not replaces:
                place = by_name.get((change, op)) or by_name.setdefault((change, op), _Tally(row))
                place.count += 1
            if change is not Change.ADDED:
                place.before.append(op)
            if change is not Change.REMOVED:
                place.after.append(op)
            place.origins.update(ids)
        if replaces:
            yield "replaced", place
    for (change, _), place in by_name.items():
        yield change.value, place


def _leaders(origins: Iterable[Origins]) -> dict[int, int]:
    """Origins that were fused are one place, named by one of them."""
    groups: dict[int, set[int]] = {}
    for ids in {ids for ids in origins if len(ids) > 1}:
        group = set(ids).union(*(groups.get(each, ()) for each in ids))
        groups |= dict.fromkeys(group, group)
    return {each: min(group) for each, group in groups.items()}


def _stretches(diff: Diff) -> dict[Row, int]:
    """Without origins, ops are one place if no line between them was kept."""
    return {row: at for at, hunk in enumerate(diff.hunks(0)) for row in hunk}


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
