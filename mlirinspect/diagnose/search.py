"""Searches over lists that know nothing of IR."""

from collections.abc import Callable, Sequence
from typing import TypeVar

Item = TypeVar("Item")


def first_true(count: int, holds: Callable[[int], bool]) -> int:
    """The least of 0 to `count` for which `holds`, given that it holds for `count`."""
    low, high = 0, count
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if holds(middle) else (middle + 1, high)
    return low


def needed_subset(
    items: Sequence[Item], holds: Callable[[list[Item]], bool], most: int | None = None
) -> list[Item] | None:
    """Those of the items that `holds` cannot do without, given that it holds for all.

    Each costs a binary search: the last item of the shortest prefix that is enough is needed.
    None if there are more than `most`.
    """
    rest, needed = list(items), list[Item]()
    while rest and not holds(needed):
        if len(needed) == most:
            return None
        last = first_true(len(rest) - 1, lambda index: holds([*rest[: index + 1], *needed]))
        needed.insert(0, rest[last])
        del rest[last:]
    # The search took `holds` for monotonic, which it need not be.
    for index in reversed(range(len(needed))):
        if holds(fewer := needed[:index] + needed[index + 1 :]):
            needed = fewer
    return needed
