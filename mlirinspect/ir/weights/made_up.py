"""Makes up arrays that a compiler is likely to treat as it treats the real ones.

Whether an op goes wrong depends on what kind of values it gets, and hardly ever on their digits.
So each distinct value gives way to a random other one of its kind: with the same sign, between the
same powers of two, and whole or half if it was. Then the elements are shuffled. The values that
every type has stay: 0, 1, -1, its limits, the infinities and NaN.

The bytes `[231, 197, 0, 231]` may become `[140, 0, 172, 140]`. Two are still equal, and three
still turn negative if they are read as signed.
"""

import numpy as np

from mlirinspect.ir.arrays import Array, is_inexact, limits_of

_REDRAWS = 12
_FEW = 8
"""The whole numbers from 2 up to here are one kind, since a kind of two would hide nothing."""


def made_up(real: Array, seed: int = 0, *, as_indices: bool = False) -> Array:
    """Arrays of one shape are shuffled alike under one seed. `as_indices` keeps to 0 and 1."""
    chance = np.random.default_rng(seed)
    order = chance.permutation(real.size)
    flat = real.reshape(-1)[order]
    if real.dtype.kind == "c":
        values = _others(flat.real, chance) + _others(flat.imag, chance) * np.array(1j, real.dtype)
    elif real.dtype.kind == "b":
        values = flat if flat.all() or not flat.any() else chance.random(flat.size) < 0.5
    elif as_indices and not is_inexact(real.dtype):
        values = chance.integers(0, 2, flat.size)
    else:
        values = _others(flat, chance)
    return np.asarray(values).astype(real.dtype).reshape(real.shape)


def _others(flat: Array, chance: np.random.Generator) -> Array:
    is_float = is_inexact(flat.dtype)
    distinct, places = np.unique(flat.astype(float) if is_float else flat, return_inverse=True)
    limits = limits_of(flat.dtype)
    common = [each for each in (0, 1, -1, limits.min, limits.max) if each >= limits.min]
    [pending] = np.nonzero(
        np.isfinite(distinct) & ~np.isin(distinct, np.array(common, distinct.dtype))
    )
    others = distinct.copy()
    for _ in range(_REDRAWS):
        drawn = _of_the_same_kind(distinct[pending].astype(float), chance)
        others[pending] = drawn.clip(float(limits.min), float(limits.max)).astype(flat.dtype)
        pending = pending[np.isin(others[pending], distinct)]
        if not pending.size:
            break
    return others[places]


def _of_the_same_kind(values: Array, chance: np.random.Generator) -> Array:
    sizes = np.abs(values)
    is_whole, is_half = sizes % 1 == 0, sizes % 1 == 0.5
    is_few = (is_whole | is_half) & (sizes < _FEW)
    # It stops short of the next power, which a narrow type would round up to.
    drawn = np.ldexp(chance.uniform(0.5, 0.99, sizes.size), np.frexp(sizes)[1])
    drawn = np.where(is_few, chance.uniform(2, _FEW, sizes.size), drawn)
    drawn = np.where(is_whole | is_half, np.floor(drawn) + is_half / 2, drawn)
    result: Array = np.copysign(drawn, values)
    return result
