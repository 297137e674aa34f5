"""Finds the definition of each name in a text. Regions reuse names, and uses can come first.

Each place where a name stands is a mention. Mentions and values are numbered in the text's order.
"""

from collections.abc import Sequence
from itertools import count

import numpy as np
from numpy.typing import NDArray

from mlirinspect.ir.lines.syntax import LineForm, Role

Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]

NOWHERE = -1
"""This is the parent of a line in no region, and the value of a name that nothing defines."""


def starts(sizes: Ints) -> Ints:
    """Compute where each part begins and, after those, where the last one ends."""
    return np.concatenate(([0], np.cumsum(sizes)))


def at(column: Ints, places: Ints, otherwise: int = NOWHERE) -> Ints:
    """Pick a column's entries at some places. A negative place gives `otherwise`."""
    entries: Ints = np.append(column, otherwise)[np.maximum(places, -1)]
    return entries


class Scopes:
    """The nesting and data flow of a text whose line `n` has the form `forms[form_ids[n]]`."""

    def __init__(self, forms: Sequence[LineForm], form_ids: Ints, names: Sequence[str]) -> None:
        self._forms, self._form_ids = forms, form_ids
        self.first_mention = starts(self._column("names"))
        """The mentions of line `n` start at `first_mention[n]`."""
        self.mention_lines = np.repeat(np.arange(len(form_ids)), self._column("names"))
        roles = self._column("role")
        # A line goes on with the op above it, unless a region has ended since.
        is_op = (roles == Role.OP) | (roles == Role.CONSTANT)
        breaks = is_op | (roles == Role.CLOSER)
        self._last_break = np.maximum.accumulate(np.where(breaks, np.arange(len(roles)), NOWHERE))
        self._last_op = np.where(is_op[self._last_break], self._last_break, NOWHERE)
        self._nest()
        self.parents = self._region_owners[self._regions]
        """A line's parent is the op whose region holds it, or that it closes."""
        self.owners = np.where(
            (roles == Role.CLOSER) | (roles == Role.LABEL), self.parents, self._last_op
        )
        """A line's owner is the op that it is a part of."""
        self.owners[(roles == Role.ALIAS) | (roles == Role.BLANK)] = NOWHERE
        self._resolve(names)

    def _column(self, field: str) -> Ints:
        return np.array([getattr(form, field) for form in self._forms], np.int64)[self._form_ids]

    def _nest(self) -> None:
        """Number the regions. Region 0 is the text itself."""
        outers, owners, region = [NOWHERE], [NOWHERE], 0
        opens, closes = self._column("opens"), self._column("closes")
        # A region can also open and close within a line, as in `func.func @f(%a: i1) { return }`.
        inline = np.array(
            [bool(form.binders) and form.shape.endswith("}") for form in self._forms], bool
        )
        events = np.flatnonzero(opens | closes | inline[self._form_ids])
        current, opened = [0], []
        for opening, closing, owner in zip(
            opens[events].tolist(),
            closes[events].tolist(),
            self._last_op[events].tolist(),
            strict=True,
        ):
            if closing and region:
                owner, region = owners[region], outers[region]
            outers.append(region)
            owners.append(owner)
            opened.append(len(outers) - 1)
            if opening:
                region = opened[-1]
            current.append(region)
        self._outer_regions, self._region_owners = np.array(outers), np.array(owners)
        upcoming = np.searchsorted(events, np.arange(len(opens)))
        self._regions = np.array(current)[upcoming]
        # A signature may take several lines before its region opens.
        same_op = np.append(self._last_break[events], len(opens))[upcoming] == self._last_break
        self._inner_regions = np.where(same_op, np.array([*opened, NOWHERE])[upcoming], NOWHERE)
        self._is_inline = inline[self._form_ids]

    def _resolve(self, names: Sequence[str]) -> None:
        lines, mentions = self.mention_lines, np.arange(len(names))
        numbers: dict[str, int] = {}
        self._names = np.fromiter(map(numbers.setdefault, names, count()), np.int64, len(names))
        regions = self._regions[lines]
        defines = mentions - self.first_mention[lines] < self._column("results")[lines]

        binders = self._binders()
        homes = regions.copy()
        homes[binders] = self._inner_regions[lines[binders]]
        defines[binders] = True
        # A name that is already visible cannot be defined again, whatever it looks like.
        outside = self._look_up(binders, regions, defines, homes)
        inside = self._look_up(binders, homes, defines, homes)
        defines[binders] = ((outside == NOWHERE) | (outside > binders)) & (inside == binders)

        scopes = np.where(defines, homes, regions)
        inline = ~defines & (self._is_inline & (self._inner_regions != NOWHERE))[lines]
        scopes[inline] = self._inner_regions[lines[inline]]
        producers = self._look_up(mentions, scopes, defines, homes)

        self.defines: Mask = defines
        """This says of each mention whether it is a definition."""
        self.irregular: Mask = (producers == NOWHERE) | (defines & (producers != mentions))
        """A mention is irregular if its name has no definition, or if it is a second one."""
        self.values = at(np.cumsum(defines) - 1, np.where(defines, mentions, producers))
        """This gives each mention the value that it stands for."""
        self.value_lines = lines[defines]
        self.first_value = starts(np.bincount(self.value_lines, minlength=len(self._form_ids)))
        """The values that line `n` defines start at `first_value[n]`."""

    def _binders(self) -> Ints:
        binds = np.array([bool(form.binders) for form in self._forms], bool)[self._form_ids]
        lines = np.flatnonzero(binds & (self._inner_regions != NOWHERE))
        found = zip(self.first_mention[lines].tolist(), self._form_ids[lines].tolist(), strict=True)
        return np.array(
            [first + nth for first, form in found for nth in self._forms[form].binders], np.int64
        )

    def _look_up(self, mentions: Ints, scopes: Ints, defines: Mask, homes: Ints) -> Ints:
        """Find the definition of each mention, in its scope or the nearest one around that."""
        found = np.full(len(mentions), NOWHERE)
        definitions = np.flatnonzero(defines)
        if not len(mentions) or not len(definitions):
            return found
        size = len(self._names)
        keys, first = np.unique(
            homes[definitions] * size + self._names[definitions], return_index=True
        )
        waiting, regions = np.arange(len(mentions)), scopes[mentions]
        while len(waiting):
            wanted = regions * size + self._names[mentions[waiting]]
            place = np.searchsorted(keys, wanted) % len(keys)
            hit = keys[place] == wanted
            found[waiting[hit]] = definitions[first[place[hit]]]
            further = ~hit & (regions > 0)
            waiting, regions = waiting[further], self._outer_regions[regions[further]]
        return found
