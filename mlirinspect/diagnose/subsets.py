"""Searches over lists that know nothing of IR."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from typing import TypeVar

Item = TypeVar("Item")


def needed_subset(
    items: Sequence[Item], holds: Callable[[list[Item]], bool], most: int | None = None
) -> list[Item] | None:
    """Find the items that `holds` cannot do without, given that it holds for all of them.

    Each costs a binary search: the last item of the shortest prefix that is enough is needed.
    Return None if more than `most` are needed.
    """
    rest, needed = list(items), list[Item]()
    while rest and not holds(needed):
        if len(needed) == most:
            return None
        last = bisect_left(
            range(len(rest) - 1), True, key=lambda n: holds([*rest[: n + 1], *needed])
        )
        needed.insert(0, rest[last])
        del rest[last:]
    # The search took `holds` for monotonic, which it need not be.
    for index in reversed(range(len(needed))):
        if holds(fewer := needed[:index] + needed[index + 1 :]):
            needed = fewer
    return needed
