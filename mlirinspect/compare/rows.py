"""Sets the lines of two listings side by side.

A table is an array with a column for each row of a diff: its change, and its line on each side.
"""

from enum import StrEnum
from itertools import repeat
from typing import NamedTuple

import numpy as np

from mlirinspect.compare.matching import NONE, Matching
from mlirinspect.ir.lines.listing import Listing
from mlirinspect.ir.lines.scopes import Ints, Mask, at
from mlirinspect.ir.lines.syntax import Role


class RowChange(StrEnum):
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

    change: RowChange
    before: int | None
    after: int | None


SAME, ADDED, REMOVED, CHANGED, MOVED = range(len(RowChange))
"""A table holds the changes as these numbers."""

FLOATING = Role.CONSTANT, Role.ALIAS, Role.BLANK
"""The order of lines with these roles means nothing."""


def lay_out(old: Listing, new: Listing, matching: Matching, changed: Mask, moved: Mask) -> Ints:
    """Put the new lines in order, with each old one beside its partner or else where it was."""
    backward, stays = matching.backward, (matching.forward != NONE) & ~moved
    # A line that both moved and changed shows as removed there and added here.
    old_changes = np.select(
        (stays & changed, stays | old.has_role(Role.BLANK), moved & ~changed),
        (CHANGED, SAME, MOVED),
        REMOVED,
    )
    new_changes = at(np.where(old_changes == REMOVED, ADDED, old_changes), backward, ADDED)
    new_changes[new.has_role(Role.BLANK)] = SAME
    beside = at(np.where(stays, np.arange(len(old)), NONE), backward, NONE)

    gone, leads = np.flatnonzero(~stays), _leads(old, beside)
    places = np.append(0, leads + 1)[np.searchsorted(beside[leads], gone)]
    table = np.stack((new_changes, beside, np.arange(len(new))))
    return np.insert(table, places, (old_changes[gone], gone, np.full(len(gone), NONE)), axis=1)


def _leads(old: Listing, beside: Ints) -> Ints:
    """Find the new lines whose old ones are in order. What is gone is shown after the last."""
    news = np.flatnonzero(beside != NONE)
    olds = beside[news]
    # Constants may be in any order, so one leads only if it passes no line that may not.
    fixed = np.where(old.has_role(*FLOATING)[olds], len(old), olds)
    in_bounds = olds <= np.minimum.accumulate(fixed[::-1])[::-1]
    news, olds = news[in_bounds], olds[in_bounds]
    leads: Ints = news[olds == np.maximum.accumulate(olds)]
    return leads


def rows_of(table: Ints) -> list[Row]:
    changes, lines = np.array(list(RowChange), object)[table[0]], table[1:].astype(object)
    lines[table[1:] == NONE] = None
    # Faster than calling `Row`, whose constructor is written in Python.
    fields = zip(changes.tolist(), *lines.tolist(), strict=True)
    return list(map(tuple.__new__, repeat(Row), fields))


def streaks_of(table: Ints) -> list[tuple[Row, int]]:
    changes, lines = table[0], table[1:]
    expected = np.where(lines == NONE, NONE, lines + 1)
    goes_on = (changes[1:] == changes[:-1]) & (lines[:, 1:] == expected[:, :-1]).all(axis=0)
    firsts = np.flatnonzero(np.append(True, ~goes_on)[: len(changes)])
    lengths = np.diff(firsts, append=len(changes)).tolist()
    return list(zip(rows_of(table[:, firsts]), lengths, strict=True))
