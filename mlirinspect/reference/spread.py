"""Allows for the rounding that an output's own size does not show.

A sum of terms near 1 that comes out at 0.001 still has the terms' rounding, and the order of the
sum is the compiler's choice. So the reference is run a few more times while it rounds differently,
and an element that this moves may be off by a few times as much. Had the sum moved by 2e-7, its
`atol` would go from 1e-8 to 8e-7. The allowance has bounds, so that a match still means something
for a model that is chaotic.
"""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from mlirinspect.ir.arrays import Array, is_inexact
from mlirinspect.reference.tolerance import Tolerance, distances, largest

_TRIALS = 4
_MARGIN = 4
_MOST_OF_AN_OUTPUT = 0.04


def spread(expected: Sequence[Array], rerun: Callable[[int], Iterable[Array]]) -> list[Array]:
    """How far each element moves, flat. `rerun` rounds by a seed, and gives nothing if it fails."""
    spreads = [np.zeros(each.size) for each in expected]
    for seed in range(_TRIALS if any(is_inexact(each.dtype) for each in expected) else 0):
        for furthest, right, other in zip(spreads, expected, rerun(seed), strict=False):
            if right.shape == other.shape:
                np.maximum(furthest, np.nan_to_num(distances(right, other), posinf=0), out=furthest)
    return spreads


def allowing_for(
    tolerance: Tolerance, moved: float, expected: Array, inputs: Iterable[Array]
) -> Tolerance:
    """`moved` is the spread of the elements that are out of tolerance."""
    size = largest(expected)
    at_work = max([1, size, *(largest(each) for each in inputs if is_inexact(each.dtype))])
    atol = min(_MARGIN * moved, tolerance.rtol * at_work)
    # An output that cancels out is nothing but rounding, and has no size to be held to.
    if size > 2 * moved:
        atol = min(atol, _MOST_OF_AN_OUTPUT * size)
    return Tolerance(tolerance.rtol, max(tolerance.atol, float(f"{atol:.2g}")))
