"""Serves any length with functions of a few sizes. `workarounds.py` gets a copy of this."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy


def call_at_size(
    call: Callable[[int, list[Any]], Sequence[Any]],
    inputs: Sequence[Any],
    sizes: Sequence[int],
    input_axes: Sequence[Sequence[int]],
    output_axes: Sequence[Sequence[int]] | None,
) -> list[Any]:
    """Pick the least size that holds the inputs, pad them with zeros, and cut the outputs back.

    Without `output_axes` padding would change the results, so only the sizes themselves are served.
    """
    length = length_of(inputs, input_axes)
    if (size := size_for(length, sizes, pads=output_axes is not None)) is None:
        served = f"the lengths {list(sizes)}" if output_axes is None else f"1 to {max(sizes)}"
        raise ValueError(f"the inputs have the length {length}, and the functions serve {served}")
    if output_axes is None or size == length:
        return list(call(size, list(inputs)))
    outputs = call(size, padded_to(size, inputs, input_axes))
    return [
        x[tuple(slice(length if n in axes else None) for n in range(x.ndim))] if axes else x
        for x, axes in with_axes(outputs, output_axes)
    ]


def size_for(length: int, sizes: Sequence[int], *, pads: bool) -> int | None:
    holding = (each for each in sizes if each == length or (pads and 0 < length < each))
    return min(holding, default=None)


def length_of(inputs: Sequence[Any], input_axes: Sequence[Sequence[int]]) -> int:
    lengths = {x.shape[axis] for x, axes in with_axes(inputs, input_axes) for axis in axes}
    if len(lengths) != 1:
        raise ValueError(f"the inputs must have one length, and have {sorted(lengths)}")
    return int(lengths.pop())


def padded_to(size: int, inputs: Sequence[Any], input_axes: Sequence[Sequence[int]]) -> list[Any]:
    return [
        numpy.pad(x, [(0, (size - x.shape[n]) * (n in axes)) for n in range(x.ndim)]) if axes else x
        for x, axes in with_axes(inputs, input_axes)
    ]


def with_axes(
    values: Sequence[Any], axes: Sequence[Sequence[int]]
) -> Iterator[tuple[Any, Sequence[int]]]:
    """Only values with dimensions have an entry, since a workaround may drop a scalar."""
    entries = iter(axes)
    return ((each, next(entries, ()) if numpy.ndim(each) else ()) for each in values)
