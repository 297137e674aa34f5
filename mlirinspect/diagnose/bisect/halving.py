"""Bisection over a list in which some items cannot be judged."""

from collections.abc import Callable
from itertools import pairwise


def narrow(low: int, high: int, is_high: Callable[[int], bool | None]) -> tuple[int, int]:
    """Move two indices towards each other, until all that lies between them was skipped.

    `is_high` tells whether an item is like the one at `high`, or gives None to skip it. Items that
    cannot be judged tend to come in a row, as commits that do not build do. So the next try is the
    middle of the longest stretch that is untried: between 0 and 16, with 8 skipped, it is 4.
    """
    skipped: list[int] = []
    while True:
        marks = sorted([low, *(each for each in skipped if low < each < high), high])
        start, end = max(pairwise(marks), key=lambda stretch: stretch[1] - stretch[0])
        if end - start < 2:
            return low, high
        middle = (start + end + 1) // 2
        verdict = is_high(middle)
        if verdict is None:
            skipped.append(middle)
        else:
            low, high = (low, middle) if verdict else (middle, high)
