"""The difference between two listings, without the noise of names, locations and aliases."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from mlirinspect.compare.matching import NONE, Matching
from mlirinspect.compare.rows import (
    CHANGED,
    FLOATING,
    REMOVED,
    SAME,
    Row,
    RowChange,
    lay_out,
    rows_of,
    streaks_of,
)
from mlirinspect.compare.sequences import longest_rising
from mlirinspect.compare.words import WordSpan, changed_words
from mlirinspect.ir.lines.listing import Listing, Origins, mixed
from mlirinspect.ir.lines.scopes import NOWHERE, Ints, Mask, at
from mlirinspect.ir.lines.syntax import LineForm, Role


class Edit(NamedTuple):
    """What happened to some ops of one name and origin."""

    kind: str
    """The kind is the value of a `RowChange`, or `rewired` if only operands changed."""
    form: LineForm
    origins: Origins
    gap: int
    """An op without origins is told apart by the gap, between two kept lines, that it is in."""
    times: int
    row: Row
    """The row is that of the first of these ops."""


class Diff:
    """Two lines are the same if their meanings are equal and each operand has the same source."""

    def __init__(self, before: Listing, after: Listing, *, by_origin: bool = True) -> None:
        """`by_origin` says that an origin's id means the same op on both sides."""
        self.before, self.after = before, after
        matching = Matching(before, after, by_origin=by_origin)
        self._forward, self._backward = matching.forward, matching.backward
        self._new_values = matching.values()[before.scopes.values]
        """This gives each old mention of a name the new value that would leave it unchanged."""
        paired = self._forward != NONE
        self._edited = np.zeros(len(before), bool)
        self._edited[paired] = before.meanings[paired] != after.meanings[self._forward[paired]]
        changed, moved = self._find_changed(matching.mentions()), self._find_moved()
        self._table = lay_out(before, after, matching, changed, moved)

    def __bool__(self) -> bool:
        """A diff is true if anything differs."""
        return bool(self._table[0].any())

    def __repr__(self) -> str:
        return f"<Diff: {', '.join(f'{n} {change}' for change, n in self.counts.items())}>"

    def place_of(self, row: Row) -> tuple[Listing, int]:
        """Locate a row at its new line, or at its old one if it has no other."""
        if row.after is not None:
            return self.after, row.after
        assert row.before is not None
        return self.before, row.before

    def line_after(self, before: int) -> int | None:
        """Find the line that an old one became, unless it was removed."""
        return None if self._forward[before] == NONE else int(self._forward[before])

    def line_before(self, after: int) -> int | None:
        """Find the line that a new one used to be, unless it was added."""
        return None if self._backward[after] == NONE else int(self._backward[after])

    @cached_property
    def rows(self) -> list[Row]:
        """The rows hold every line of both sides once, in the order of `after`."""
        return rows_of(self._table)

    @cached_property
    def changes(self) -> list[Row]:
        return rows_of(self._table[:, self._table[0] != SAME])

    @cached_property
    def streaks(self) -> list[tuple[Row, int]]:
        """Group adjacent lines with the same change, and give each group's first row and length."""
        return streaks_of(self._table)

    @cached_property
    def _op_table(self) -> Ints:
        """List each op that differs once, by its first line. A moved op has only its new line."""
        table = self._table[:, self._table[0] != SAME]
        changes, olds, news = table
        old_owners = at(self.before.scopes.owners, olds)
        new_owners = at(self.after.scopes.owners, news)
        arrives = new_owners == news
        leaves = (old_owners == olds) & (changes == REMOVED)
        # The types, attributes and block arguments of an op with regions are on later lines.
        kept = at(self._forward, old_owners)
        touched = np.setdiff1d(np.concatenate((new_owners, kept)), news[arrives])
        touched = touched[touched >= 0]
        later = np.stack((np.full(len(touched), CHANGED), self._backward[touched], touched))
        table = np.hstack((table[:, arrives | leaves], later))
        return table[:, at(self.before.is_op, table[1], 0) | at(self.after.is_op, table[2], 0) > 0]

    @cached_property
    def counts(self) -> dict[RowChange, int]:
        """Count the ops that were added, removed, changed and moved."""
        counts = np.bincount(self._op_table[0], minlength=len(RowChange)).tolist()
        return dict(list(zip(RowChange, counts, strict=True))[1:])

    def edits(self) -> list[Edit]:
        """List the ops that differ, in the diff's order, counting those that are alike as one."""
        changes, olds, news = self._op_table
        rewired = (olds != NONE) & (news != NONE) & ~np.isin(olds, self._edited_ops())
        # One column for both sides, in which each op is taken from the new side if it is there.
        lines = np.where(news == NONE, olds, news + len(self.before))
        sides = self.before, self.after
        kinds = np.concatenate([side.kinds for side in sides])[lines]
        origins = np.concatenate([side.origin_keys for side in sides])[lines]
        gaps = np.where(origins == hash(()), np.concatenate(self.gaps)[lines], 0)
        keys = mixed(kinds, origins, gaps, changes, rewired * 1)
        _, firsts, counts = np.unique(keys, return_index=True, return_counts=True)
        firsts, counts = np.sort(firsts), counts[np.argsort(firsts)]
        rows = rows_of(self._op_table[:, firsts])
        columns = (column.tolist() for column in (rewired[firsts], gaps[firsts], counts))
        edits = []
        for row, is_rewired, gap, times in zip(rows, *columns, strict=True):
            side, line = self.place_of(row)
            kind = "rewired" if is_rewired else str(row.change)
            edits.append(Edit(kind, side.form(line), side.origins[line], gap, times, row))
        return edits

    @cached_property
    def gaps(self) -> tuple[Ints, Ints]:
        """Number the gaps between kept lines, and tell which gap each line of each side is in."""
        _, olds, news = self._table
        numbers = np.cumsum((olds != NONE) & (news != NONE))
        before = np.empty(len(self.before), np.int64)
        before[olds[olds != NONE]] = numbers[olds != NONE]
        return before, numbers[news != NONE]

    def words(self, row: Row) -> tuple[list[WordSpan], list[WordSpan]]:
        """Find the columns of the words that differ on each side of a changed row."""
        if row.change is not RowChange.CHANGED or row.before is None or row.after is None:
            return [], []
        return changed_words(self.before, row.before, self.after, row.after, self._new_values)

    def hunks(self, context: int = 3) -> list[list[Row]]:
        """Group the rows that differ with the rows around them."""
        places = np.flatnonzero(self._table[0])
        breaks = np.flatnonzero(np.diff(places) > 2 * context + 1) + 1
        groups = np.split(places, breaks) if len(places) else []
        return [self.rows[max(each[0] - context, 0) : each[-1] + context + 1] for each in groups]

    def _edited_ops(self) -> Ints:
        """Find the old ops that differ in more than their operands, on any of their lines."""
        lost = self.before.scopes.owners[self._edited | (self._forward == NONE)]
        gained = at(self._backward, self.after.scopes.owners[self._backward == NONE])
        return np.concatenate((lost, gained))

    def _find_changed(self, images: Ints) -> Mask:
        """Mark the old lines whose partner has another meaning, or other operands."""
        old, new, changed = self.before, self.after, self._edited.copy()
        placed = images != NONE
        rewired = self._new_values[placed] != new.scopes.values[images[placed]]
        changed[old.scopes.mention_lines[placed][rewired]] = True
        # Constants may be in any order, so one that takes several lines must keep its own.
        rests = np.flatnonzero(old.has_role(Role.CONTINUATION) & (self._forward != NONE))
        owners, new_owners = old.scopes.owners[rests], new.scopes.owners[self._forward[rests]]
        floats = (owners != NOWHERE) & old.has_role(*FLOATING)[owners]
        changed[rests[floats & (self._forward[owners] != new_owners)]] = True
        return changed

    def _find_moved(self) -> Mask:
        """Mark the old lines that went to another op's region, or out of order."""
        olds = np.flatnonzero((self._forward != NONE) & ~self.before.has_role(Role.BLANK))
        expected = at(self._forward, self.before.scopes.parents[olds])
        parents = self.after.scopes.parents[self._forward[olds]]
        # Where a region itself came or went, its op's rows say so: what it held has not moved.
        both_kept = (expected != NONE) & (at(self._backward, parents) != NONE)
        moved = np.zeros(len(self.before), bool)
        moved[olds] = both_kept & (expected != parents)

        ordered = self._backward[self._backward != NONE]
        ordered = ordered[~(moved | self.before.has_role(*FLOATING))[ordered]]
        if (np.diff(ordered) < 0).any():
            moved[np.delete(ordered, longest_rising(ordered.tolist()))] = True
        return moved
