"""The difference between two listings, without the noise of names, locations and aliases."""

from collections import Counter
from collections.abc import Iterator
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from mlirinspect.compare.matching import NONE, Matching
from mlirinspect.compare.sequences import longest_rising
from mlirinspect.compare.words import Span, changed_words
from mlirinspect.ir.listing import Listing
from mlirinspect.ir.syntax import Role


class Change(StrEnum):
    SAME = "same"
    ADDED = "added"
    REMOVED = "removed"
    CHANGED = "changed"
    MOVED = "moved"


class Row(NamedTuple):
    """Lines of the two sides that belong next to each other, by their index in `Listing.lines`.

    A moved line has two rows, one for each side. A comment or an empty line is `SAME` even if
    the other side lacks it.
    """

    change: Change
    before: int | None
    after: int | None


class Diff:
    """Two lines are the same if their meanings are equal and each operand has the same source."""

    def __init__(self, before: Listing, after: Listing, *, by_origin: bool = True) -> None:
        """`by_origin` says that an origin's id means the same op on both sides."""
        self.before, self.after = before, after
        matching = Matching(before, after, by_origin=by_origin)
        self._forward, self._backward = matching.forward, matching.backward
        self._values = matching.values()
        self._changed = self._find_changed()
        self._floating = {*before.by_role[Role.CONSTANT], *before.by_role[Role.ALIAS]}
        self._moved = self._find_moved()

    def __bool__(self) -> bool:
        """Whether anything differs."""
        return bool(self.changes)

    def line_after(self, before: int) -> int | None:
        """What a line became, if it was not removed."""
        return None if self._forward[before] == NONE else self._forward[before]

    def line_before(self, after: int) -> int | None:
        """What a line was, if it was not added."""
        return None if self._backward[after] == NONE else self._backward[after]

    @cached_property
    def rows(self) -> list[Row]:
        """Every line of both sides once, in the order of `after`."""
        return list(self._rows())

    @cached_property
    def changes(self) -> list[Row]:
        return [row for row in self.rows if row.change is not Change.SAME]

    @cached_property
    def counts(self) -> dict[Change, int]:
        """How many ops were added, removed, changed and moved."""
        counts = Counter(change for change, _ in self.changed_ops())
        return {change: counts[change] for change in Change if change is not Change.SAME}

    def changed_ops(self) -> Iterator[tuple[Change, Row]]:
        """Each op that differs, once, with the row of its first line."""
        old_ops, new_ops = self.before.ops, self.after.ops
        seen = set()
        for row in self.changes:
            change, i, j = row
            if j is None:
                if change is Change.REMOVED and i is not None and old_ops[i]:
                    yield change, row
            elif new_ops[j]:
                seen.add(j)
                yield change, row
            elif change is Change.CHANGED and self.after.forms[j].role is Role.CLOSER:
                # The types and attributes of an op with regions come after them.
                owner = self.after.scopes.parents[j]
                if owner not in seen and owner >= 0 and new_ops[owner]:
                    seen.add(owner)
                    yield change, Row(change, self.line_before(owner), owner)

    def words(self, row: Row) -> tuple[list[Span], list[Span]]:
        """In a changed row, the columns of the words that differ on each side."""
        if row.change is not Change.CHANGED or row.before is None or row.after is None:
            return [], []
        return changed_words(self.before, row.before, self.after, row.after, self._values)

    def hunks(self, context: int = 3) -> list[list[Row]]:
        """The rows that differ, with those around them."""
        spans: list[list[int]] = []
        for at, row in enumerate(self.rows):
            if row.change is Change.SAME:
                continue
            if spans and at - context <= spans[-1][1]:
                spans[-1][1] = at + context + 1
            else:
                spans.append([max(at - context, 0), at + context + 1])
        return [self.rows[start:end] for start, end in spans]

    def _find_changed(self) -> set[int]:
        old_meanings, new_meanings = self.before.meanings, self.after.meanings
        old_uses, new_uses = self.before.scopes.uses, self.after.scopes.uses
        translate = self._values.__getitem__
        return {
            i
            for i, j in enumerate(self._forward)
            if j != NONE
            and (
                old_meanings[i] != new_meanings[j]
                or tuple(map(translate, old_uses[i])) != new_uses[j]
            )
        }

    def _find_moved(self) -> set[int]:
        """The lines that went to another op's region, or out of order."""
        forward, backward = self._forward, self._backward
        old_parents, new_parents = self.before.scopes.parents, self.after.scopes.parents
        values = self._values
        # Where a region itself came or went, its op's rows say so: what it held has not moved.
        moved = {
            i
            for i, j in enumerate(forward)
            if j != NONE
            and values[old_parents[i]] != new_parents[j]
            and values[old_parents[i]] != NONE
            and (new_parents[j] < 0 or backward[new_parents[j]] != NONE)
        }
        unordered = moved | self._floating
        ordered = [i for i in backward if i != NONE and i not in unordered]
        in_order = longest_rising(ordered)
        if len(in_order) < len(ordered):
            moved |= set(ordered).difference(map(ordered.__getitem__, in_order))
        return moved

    def _rows(self) -> Iterator[Row]:
        changed, moved, floating = self._changed, self._moved, self._floating
        anchors = [i for i in self._backward if i != NONE and i not in moved and i not in floating]
        upcoming = iter(anchors)
        limit = next(upcoming, len(self.before))
        done = 0
        arrivals: list[Row] = []
        for j, i in enumerate(self._backward):
            if i == NONE or i in moved:
                arrivals.append(Row(self._lone_change(self.after, j, i, Change.ADDED), None, j))
                continue
            # Constants may be in any order: one leads the old side on only if that skips no anchor.
            if done <= i <= limit:
                if done < i:
                    yield from self._departures(done, i)
                done = i + 1
                if i == limit:
                    limit = next(upcoming, len(self.before))
            if arrivals:
                yield from arrivals
                arrivals.clear()
            yield Row(Change.CHANGED if i in changed else Change.SAME, i, j)
        yield from self._departures(done, len(self.before))
        yield from arrivals

    def _departures(self, start: int, end: int) -> Iterator[Row]:
        for i in range(start, end):
            if self._forward[i] == NONE or i in self._moved:
                old = i if i in self._moved else NONE
                yield Row(self._lone_change(self.before, i, old, Change.REMOVED), i, None)

    def _lone_change(self, side: Listing, line: int, moved: int, otherwise: Change) -> Change:
        """What happened to a line with a row of its own. One that moved and changed is new."""
        if moved != NONE:
            return otherwise if moved in self._changed else Change.MOVED
        return Change.SAME if side.forms[line].role is Role.BLANK else otherwise
