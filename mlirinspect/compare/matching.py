"""Decides which line of one listing is which line of another.

All of this is guesswork, and none of it can hide a change: `Diff` checks every pair for itself.
A poor guess only makes a diff longer.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Sequence

from mlirinspect.compare.sequences import common_runs
from mlirinspect.ir.listing import Listing
from mlirinspect.ir.scopes import TOP
from mlirinspect.ir.syntax import Role

NONE = -2
"""The partner of a line that has none. It equals no value and no parent."""

_Column = Callable[[Listing], Sequence[Hashable]]


class Matching:
    """Pairs lines by the strongest evidence first: data flow, then text, then the op's name."""

    def __init__(self, old: Listing, new: Listing, *, by_origin: bool) -> None:
        self._old, self._new = old, new
        self.forward = [NONE] * len(old)
        self.backward = [NONE] * len(new)
        self._gaps = [(_ordered(old), _ordered(new))]
        """The lines still unpaired, between one pair that is in order and the next."""

        origin: list[_Column] = [lambda side: side.origins] if by_origin else []
        self._align(lambda side: side.fingerprints, *origin)
        self._pair_unique(lambda side: side.fingerprints, *origin)
        self._align(lambda side: side.meanings, *origin)
        if by_origin:
            self._align(_kinds, *origin)
            self._align(lambda side: side.meanings)
        self._pair_moved()
        self._align(_kinds)
        self._pair_closers()
        self._pair_constants(by_origin)
        self._pair_in_order(Role.ALIAS, lambda side: side.meanings)
        self._pair_in_order(Role.ALIAS, _alias_names)

    def values(self) -> list[int]:
        """For each old value, the new one. The last entry takes `UNDEFINED` and `TOP` to itself."""
        further = self._new.scopes.further_values
        return [
            *self.forward,
            *(
                further.get((self.forward[line], position), NONE)
                for line, position in self._old.scopes.further_values
            ),
            TOP,
        ]

    def _pair(self, i: int, j: int) -> None:
        self.forward[i], self.backward[j] = j, i

    def _align(self, *columns: _Column) -> None:
        """Within each gap, pair the lines that agree in these columns and are in order."""
        if not self._gaps:
            return
        forward, backward = self.forward, self.backward
        old_columns = [column(self._old) for column in columns]
        new_columns = [column(self._new) for column in columns]
        gaps = []
        for olds, news in self._gaps:
            olds = [i for i in olds if forward[i] == NONE]
            news = [j for j in news if backward[j] == NONE]
            old_end = new_end = 0
            runs = common_runs(_keys(old_columns, olds), _keys(new_columns, news))
            for a, b, size in (*runs, (len(olds), len(news), 0)):
                if a > old_end and b > new_end:
                    gaps.append((olds[old_end:a], news[new_end:b]))
                old_end, new_end = a + size, b + size
                for i, j in zip(olds[a:old_end], news[b:new_end], strict=True):
                    forward[i], backward[j] = j, i
        self._gaps = gaps

    def _unpaired(self, *roles: Role) -> tuple[list[int], list[int]]:
        forward, backward = self.forward, self.backward
        return (
            [i for role in roles for i in self._old.by_role[role] if forward[i] == NONE],
            [j for role in roles for j in self._new.by_role[role] if backward[j] == NONE],
        )

    def _pair_unique(self, *columns: _Column) -> None:
        """Pair the ops that agree in these columns with just one other, wherever that is."""
        olds, news = self._unpaired(Role.OP)
        if olds and news:
            old_keys = _keys([column(self._old) for column in columns], olds)
            new_keys = _keys([column(self._new) for column in columns], news)
            only_new = _singles(new_keys, news)
            for key, i in _singles(old_keys, olds).items():
                if key in only_new:
                    self._pair(i, only_new[key])

    def _pair_moved(self) -> None:
        """Pair the ops that say the same of the same values, wherever they are."""
        old, new = self._old, self._new
        olds, news = self._unpaired(Role.OP)
        said = {old.meanings[i] for i in olds}
        places = _places(
            ((new.meanings[j], new.scopes.uses[j]), j) for j in news if new.meanings[j] in said
        )
        if not places:
            return
        self._pair_in_order(Role.CONSTANT, lambda side: side.meanings, only_unique=True)
        values = self.values()
        for i in olds:
            used = tuple(map(values.__getitem__, old.scopes.uses[i]))
            if found := places.get((old.meanings[i], used)):
                values[i] = found.popleft()
                self._pair(i, values[i])

    def _pair_closers(self) -> None:
        old, new = self._old, self._new
        places = _places((new.scopes.parents[j], j) for j in new.by_role[Role.CLOSER])
        for i in old.by_role[Role.CLOSER]:
            owner = old.scopes.parents[i]
            if found := places.get(TOP if owner == TOP else self.forward[owner]):
                self._pair(i, found.popleft())

    def _pair_constants(self, by_origin: bool) -> None:
        """Equal constants are told apart by their users, and changed ones are found by them."""
        # Elided constants look alike but differ: going by users would hide a swap of two.
        if by_origin:
            self._pair_in_order(Role.CONSTANT, _elided, lambda side: side.origins)
        self._pair_in_order(Role.CONSTANT, _elided)
        self._pair_in_order(Role.CONSTANT, lambda side: side.meanings, only_unique=True)
        self._pair_by_users(lambda side: side.meanings)
        self._pair_in_order(Role.CONSTANT, lambda side: side.meanings)
        self._pair_by_users(lambda side: side.ops)

    def _pair_by_users(self, column: _Column) -> None:
        olds, news = map(set, self._unpaired(Role.CONSTANT))
        if not olds or not news:
            return
        old_keys, new_keys = column(self._old), column(self._new)
        new_uses = self._new.scopes.uses
        for used, j in zip(self._old.scopes.uses, self.forward, strict=True):
            if j != NONE and not olds.isdisjoint(used):
                for a, b in zip(used, new_uses[j], strict=False):
                    if a in olds and b in news and old_keys[a] == new_keys[b]:
                        self._pair(a, b)
                        olds.remove(a)
                        news.remove(b)

    def _pair_in_order(self, role: Role, *columns: _Column, only_unique: bool = False) -> None:
        """Pair the first with the first of those that agree in these columns, and so on."""
        olds, news = self._unpaired(role)
        if not olds or not news:
            return
        old_columns = [column(self._old) for column in columns]
        new_columns = [column(self._new) for column in columns]
        olds = [i for i in olds if old_columns[0][i]]
        news = [j for j in news if new_columns[0][j]]
        places = _places(zip(_keys(new_columns, news), news, strict=True))
        for key, lines in _places(zip(_keys(old_columns, olds), olds, strict=True)).items():
            found = places.get(key, ())
            if not only_unique or len(lines) == len(found) == 1:
                for i, j in zip(lines, found, strict=False):
                    self._pair(i, j)


def _ordered(side: Listing) -> list[int]:
    return sorted(side.by_role[Role.OP] + side.by_role[Role.OTHER])


def _kinds(side: Listing) -> list[Hashable]:
    return [form.op or form.is_label for form in side.forms]


def _alias_names(side: Listing) -> list[Hashable]:
    return [form.role is Role.ALIAS and form.shape.partition("=")[0] for form in side.forms]


def _elided(side: Listing) -> list[Hashable]:
    return ["elided" in meaning and meaning for meaning in side.meanings]


def _keys(columns: Sequence[Sequence[Hashable]], lines: Sequence[int]) -> list[int]:
    return list(map(hash, zip(*(map(each.__getitem__, lines) for each in columns), strict=True)))


def _singles(keys: Sequence[int], lines: Sequence[int]) -> dict[int, int]:
    counts = Counter(keys)
    return {key: line for key, line in zip(keys, lines, strict=True) if counts[key] == 1}


def _places(keyed_lines: Iterable[tuple[Hashable, int]]) -> dict[Hashable, deque[int]]:
    places: dict[Hashable, deque[int]] = defaultdict(deque)
    for key, line in keyed_lines:
        places[key].append(line)
    return places
