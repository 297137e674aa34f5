"""Decides which line of one listing is which line of another.

Lines are paired in rounds, from the strongest evidence to the weakest, and each round sees only
the lines that are still unpaired. The first rounds align the two sides in order: by fingerprint
(what a line says, and what the lines that feed it say), then by meaning (its text without names),
then by op and origin. Each alignment stays within the gaps that the earlier ones left. Later
rounds ignore order, to find ops that moved, and constants, which are told apart by their users.

    %0 = exp %x
    %1 = cast %0        %0 = exp %x
    %2 = tanh %1        %1 = tanh %0

Here the two `exp` have one fingerprint. The two `tanh` are fed differently, so they pair in the
next round, by meaning. `cast` is left over: it was removed, and `tanh` was rewired.

A wrong pair cannot hide a change, since `Diff` checks every pair. It only makes a diff longer.
"""

from collections import defaultdict, deque
from collections.abc import Callable
from operator import attrgetter

import numpy as np

from mlirinspect.compare.sequences import common_streaks
from mlirinspect.ir.lines.listing import Listing, mixed
from mlirinspect.ir.lines.scopes import NOWHERE, Ints, Mask, at, starts
from mlirinspect.ir.lines.syntax import Role

NONE = -2
"""A line or value without a partner gets this, which equals no line, no value and no parent."""

_Key = Callable[[Listing], Ints]
_fingerprints, _meanings, _kinds = map(attrgetter, ("fingerprints", "meanings", "kinds"))
_ORDERED = Role.OP, Role.LABEL, Role.CONTINUATION


class Matching:
    def __init__(self, old: Listing, new: Listing, *, by_origin: bool) -> None:
        self._old, self._new = old, new
        self.forward, self.backward = np.full(len(old), NONE), np.full(len(new), NONE)
        self._anchors = np.zeros(len(old), bool), np.zeros(len(new), bool)
        """The anchors are the pairs that are in order. Later alignments stay between them."""

        def with_origin(key: _Key) -> _Key:
            return (lambda side: mixed(key(side), side.origin_keys)) if by_origin else key

        self._align(with_origin(_fingerprints), straighten=True)
        self._pair_equal(Role.OP, with_origin(_fingerprints), only_unique=True)
        self._align(with_origin(_meanings))
        if by_origin:
            self._align(with_origin(_kinds))
            self._align(_meanings)
        # Elided constants look alike but differ: going by their users would hide a swap of two.
        self._pair_equal(Role.CONSTANT, with_origin(_meanings), among=_elided)
        self._pair_equal(Role.CONSTANT, _meanings, among=_elided)
        self._pair_equal(Role.CONSTANT, _meanings, only_unique=True)
        self._pair_moved()
        self._align(_kinds)
        self._pair_by_users(Role.OP, _kinds)
        self._pair_by_users(Role.CONSTANT, _meanings)
        self._pair_equal(Role.CONSTANT, _meanings)
        self._pair_by_users(Role.CONSTANT, _kinds)
        self._pair_equal(Role.CLOSER, self._owners)
        self._pair_equal(Role.ALIAS, _meanings)
        self._pair_equal(Role.ALIAS, _alias_names)
        self._align(_meanings, (Role.BLANK,))

    def values(self) -> Ints:
        """Map each old value to its new one. The last entry takes `NOWHERE` to itself."""
        old, new = self._old.scopes, self._new.scopes
        images = self._map_items(old.value_lines, old.first_value, new.first_value)
        return np.append(images, NOWHERE)

    def mentions(self) -> Ints:
        """Map each old mention of a name to the one in its place on the new line."""
        old, new = self._old.scopes, self._new.scopes
        return self._map_items(old.mention_lines, old.first_mention, new.first_mention)

    def _map_items(self, lines: Ints, old_starts: Ints, new_starts: Ints) -> Ints:
        """Take the nth item of each old line to the nth of its partner."""
        partners = self.forward[lines]
        known = np.maximum(partners, 0)
        images = np.arange(len(lines)) - old_starts[lines] + new_starts[known]
        ends = new_starts.take(known + 1, mode="clip")
        return np.where((partners != NONE) & (images < ends), images, NONE)

    def _pair(self, olds: Ints, news: Ints) -> None:
        self.forward[olds], self.backward[news] = news, olds

    def _unpaired(self, *roles: Role) -> tuple[Ints, Ints]:
        return (
            np.flatnonzero((self.forward == NONE) & self._old.has_role(*roles)),
            np.flatnonzero((self.backward == NONE) & self._new.has_role(*roles)),
        )

    def _align(
        self, key: _Key, roles: tuple[Role, ...] = _ORDERED, *, straighten: bool = False
    ) -> None:
        """Within each gap, pair as many lines with equal keys as can be in order."""
        olds, news = self._unpaired(*roles)
        if not len(olds) or not len(news):
            return
        old_gaps, new_gaps = map(np.cumsum, self._anchors)
        old_lines, new_lines = key(self._old), key(self._new)
        old_keys = mixed(old_lines[olds], old_gaps[olds])
        new_keys = mixed(new_lines[news], new_gaps[news])
        # Without the keys that only one side has, what is left is often equal.
        in_new, in_old = _shared(old_keys, new_keys)
        streaks = common_streaks(old_keys[in_new].tolist(), new_keys[in_old].tolist())
        old_starts, new_starts, sizes = np.array(list(streaks), np.int64).reshape(-1, 3).T
        offsets = np.arange(sizes.sum()) - np.repeat(starts(sizes)[:-1], sizes)
        olds = olds[in_new][np.repeat(old_starts, sizes) + offsets]
        news = news[in_old][np.repeat(new_starts, sizes) + offsets]
        if straighten:
            _straighten(olds, news, old_lines, new_lines)
        self._pair(olds, news)
        self._anchors[0][olds] = self._anchors[1][news] = True

    def _pair_equal(
        self, role: Role, key: _Key, *, among: _Key | None = None, only_unique: bool = False
    ) -> None:
        """Pair lines with equal keys wherever they are: the first with the first, and so on."""
        olds, news = self._unpaired(role)
        if among:
            olds, news = olds[among(self._old)[olds] != 0], news[among(self._new)[news] != 0]
        if not len(olds) or not len(news):
            return
        old_keys, old_alone = _numbered(key(self._old)[olds])
        new_keys, new_alone = _numbered(key(self._new)[news])
        _, in_old, in_new = np.intersect1d(old_keys, new_keys, return_indices=True)
        if only_unique:
            alone = old_alone[in_old] & new_alone[in_new]
            in_old, in_new = in_old[alone], in_new[alone]
        self._pair(olds[in_old], news[in_new])

    def _pair_moved(self) -> None:
        """Pair the ops with the same meaning and the same operands, wherever they are."""
        old, new = self._old, self._new
        olds, news = self._unpaired(Role.OP)
        in_new, in_old = _shared(old.meanings[olds], new.meanings[news])
        places: dict[tuple[int, ...], deque[int]] = defaultdict(deque)
        for j in news[in_old].tolist():
            places[new.meanings[j], *new.producers(j)].append(j)
        for i in olds[in_new].tolist():
            if found := places.get((old.meanings[i], *self.forward[old.producers(i)])):
                self.forward[i] = found.popleft()
                self.backward[self.forward[i]] = i

    def _pair_by_users(self, role: Role, key: _Key) -> None:
        """Lines that look alike are told apart by their users, and changed ones found by them."""
        if not any(map(len, self._unpaired(role))):
            return
        old, new = self._old.scopes, self._new.scopes
        images = self.mentions()
        uses = (images != NONE) & ~old.defines
        olds, news = old.values[uses], new.values[images[uses]]
        defined = (olds != NOWHERE) & (news != NOWHERE)
        olds, news = old.value_lines[olds[defined]], new.value_lines[news[defined]]

        # An earlier pair of ops is undone unless a user confirms it. Pairs of constants stay.
        settled = olds[self.forward[olds] == news] if role is Role.OP else self.forward != NONE
        old_free, new_free = self._old.has_role(role), self._new.has_role(role)
        old_free[settled] = new_free[self.forward[settled]] = False
        free = old_free[olds] & new_free[news]
        olds, news = olds[free], news[free]
        same_key = key(self._old)[olds] == key(self._new)[news]
        # The pairs that most users agree on come first.
        votes, counts = np.unique(
            olds[same_key] * len(self._new) + news[same_key], return_counts=True
        )
        pairs: dict[int, int] = {}
        taken = set()
        for vote in votes[np.argsort(-counts, kind="stable")].tolist():
            i, j = divmod(vote, len(self._new))
            if i not in pairs and j not in taken:
                pairs[i] = j
                taken.add(j)
        olds, news = np.fromiter(pairs, np.int64), np.fromiter(pairs.values(), np.int64)
        displaced_olds, displaced_news = self.backward[news], self.forward[olds]
        self.forward[displaced_olds[displaced_olds != NONE]] = NONE
        self.backward[displaced_news[displaced_news != NONE]] = NONE
        self._pair(olds, news)

    def _owners(self, side: Listing) -> Ints:
        """List the op that owns each line, in the new side's numbering."""
        owners = side.scopes.owners
        return at(self.forward, owners) if side is self._old else owners


def _alias_names(side: Listing) -> Ints:
    return side.by_form(form.shape.partition("=")[0] for form in side.forms)


def _elided(side: Listing) -> Ints:
    return side.by_form("elided" in form.shape for form in side.forms)


def _shared(old_keys: Ints, new_keys: Ints) -> tuple[Ints, Ints]:
    """Find, on each side, the positions of the keys that the other side has too."""
    distinct, numbers = np.unique(np.concatenate((old_keys, new_keys)), return_inverse=True)
    old, new = np.split(numbers, [len(old_keys)])
    both = np.bincount(old, minlength=len(distinct)) * np.bincount(new, minlength=len(distinct))
    return np.flatnonzero(both[old]), np.flatnonzero(both[new])


def _straighten(olds: Ints, news: Ints, old_keys: Ints, new_keys: Ints) -> None:
    """Where code repeats, move a pair to the copy that has the same offset as its neighbours."""
    shifts = news - olds
    bounds = np.flatnonzero(np.diff(shifts)) + 1
    firsts, ends = bounds[:-1], bounds[1:]
    detours = shifts[firsts - 1] == shifts[ends]
    for first, end in zip(firsts[detours].tolist(), ends[detours].tolist(), strict=True):
        shift, own = shifts[end], slice(first, end)
        # The streak before may just have been straightened.
        if news[first - 1] - olds[first - 1] != shift:
            continue
        if (old_keys[news[own] - shift] == new_keys[news[own]]).all():
            olds[own] = news[own] - shift
        elif (new_keys[olds[own] + shift] == old_keys[olds[own]]).all():
            news[own] = olds[own] + shift


def _numbered(keys: Ints) -> tuple[Ints, Mask]:
    """Tell equal keys apart by their order, and mark the keys that had no equal."""
    _, numbers, counts = np.unique(keys, return_inverse=True, return_counts=True)
    places = np.argsort(np.argsort(numbers, kind="stable"))
    return mixed(keys, places - starts(counts)[numbers]), counts[numbers] == 1
