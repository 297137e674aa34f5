"""Aligns two sequences in about linear time."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

from rapidfuzz.distance import Indel

# An exact alignment takes time and memory by the product of the lengths.
_LARGEST_EXACT = 4000 * 4000
_PIECE = 500


def common_streaks(old: Sequence[int], new: Sequence[int]) -> Iterator[tuple[int, int, int]]:
    """Yield each streak of items that both have, in order: its start in each, and its length."""
    if old == new:
        yield 0, 0, len(old)
    elif len(old) * len(new) <= _LARGEST_EXACT:
        for block in Indel.editops(old, new).as_matching_blocks()[:-1]:
            yield block.a, block.b, block.size
    else:
        cuts = [(0, 0), *_cuts(old, new), (len(old), len(new))]
        for (i, j), (old_end, new_end) in pairwise(cuts):
            for a, b, size in common_streaks(old[i:old_end], new[j:new_end]):
                yield i + a, j + b, size


def _cuts(old: Sequence[int], new: Sequence[int]) -> list[tuple[int, int]]:
    """Find places that surely correspond: the rarest items that both have equally often."""
    in_old, in_new = Counter(old), Counter(new)
    even = {item: count for item, count in in_old.items() if in_new.get(item) == count}
    rarest = min(even.values(), default=0)
    places: dict[int, list[int]] = {item: [] for item, count in even.items() if count == rarest}
    for j in reversed([j for j, item in enumerate(new) if item in places]):
        places[new[j]].append(j)
    anchors = [(i, places[item].pop()) for i, item in enumerate(old) if item in places]
    cuts, last = [], 0
    for at in longest_rising([j for _, j in anchors]):
        if sum(anchors[at]) - last >= 2 * _PIECE:
            cuts.append(anchors[at])
            last = sum(anchors[at])
    if cuts or not in_old.keys().isdisjoint(in_new):
        return cuts or [(len(old) // 2, len(new) // 2)]
    return [(len(old), 0)]


def longest_rising(values: list[int]) -> Sequence[int]:
    """Find the positions of a longest rising subsequence of distinct values."""
    if values == sorted(values):
        return range(len(values))
    tails: list[int] = []
    lengths = []
    for value in values:
        length = bisect_left(tails, value)
        tails[length : length + 1] = [value]
        lengths.append(length)
    positions, wanted = [], len(tails) - 1
    for position in reversed(range(len(values))):
        if lengths[position] == wanted:
            positions.append(position)
            wanted -= 1
    return positions[::-1]
