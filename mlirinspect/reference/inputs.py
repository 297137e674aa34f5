"""Finds arrays for the arguments of a program: the user's own, or else made-up ones."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product

import numpy as np

from mlirinspect.errors import InputError, did_you_mean
from mlirinspect.ir.arrays import Array, DType, describe, dtype_of, is_inexact
from mlirinspect.ir.model import Value
from mlirinspect.ir.tensors import Shape, tensor_type

Arrays = dict[str, Array]

PLAIN_TYPES_HINT = "Wrap the model so that it takes and returns only plain tensors and numbers."
_GUESSED_SIZES = (4, 1, 16, 64)


def made_up_examples(slots: Mapping[str, Value]) -> list[Arrays]:
    """Offer a few, since IR does not say which sizes and which integers it takes."""
    chance, examples = np.random.default_rng(0), []
    is_dynamic = any(None in _shape_of(slot) for slot in slots.values())
    # A divisor cannot be 0, and an index into one row cannot be 1.
    for size, bounds in product(_GUESSED_SIZES if is_dynamic else [0], ((0, 2), (1, 2), (0, 1))):
        example = {}
        for name, slot in slots.items():
            shape, dtype = [size if n is None else n for n in _shape_of(slot)], _dtype_to_pass(slot)
            values = (
                chance.normal(size=shape)
                if is_inexact(dtype)
                else chance.integers(bounds[0], bounds[1], shape)
            )
            example[name] = np.asarray(values).astype(dtype)
        examples.append(example)
    return examples


def with_sizes_from(
    example: Arrays, slots: Mapping[str, Value], sizes: Sequence[int]
) -> Iterator[Arrays]:
    """A dynamic dimension may have to match a weight. Try each of these sizes at each axis."""
    dynamic = {
        axis for slot in slots.values() for axis, n in enumerate(_shape_of(slot)) if n is None
    }
    for size, at in product(sizes, sorted(dynamic, reverse=True)):
        yield {
            name: np.resize(
                array,
                [
                    size if axis == at and n is None else array.shape[axis]
                    for axis, n in enumerate(_shape_of(slots[name]))
                ],
            )
            for name, array in example.items()
        }


def shapes_beside(example: Arrays, slots: Mapping[str, Value]) -> list[dict[str, tuple[int, ...]]]:
    """Dynamic dimensions of equal size may be tied to each other, so they change together."""
    shapes = (
        {
            name: tuple(
                max(times * size + more, 2) if declared is None else size
                for size, declared in zip(example[name].shape, _shape_of(slot), strict=True)
            )
            for name, slot in slots.items()
        }
        for times, more in ((1, -1), (1, 3), (2, 0))
    )
    return [each for each in shapes if any(each[name] != example[name].shape for name in each)]


def takes(slot: Value, array: Array) -> bool:
    """Tell whether the array has a shape that the argument may have."""
    shape = _shape_of(slot)
    sizes = zip(shape, array.shape, strict=False)
    return len(shape) == array.ndim and all(size in (None, own) for size, own in sizes)


def in_form_of(slot: Value, array: Array) -> Array:
    """A workaround may pass a complex array as a real one, with its parts in a last dimension."""
    if array.dtype.kind == "c" and _shape_of(slot)[array.ndim :] == (2,):
        return np.stack([array.real, array.imag], -1)
    return array


def in_forms_of(slots: Sequence[Value], arrays: Arrays) -> Arrays:
    return arrays | dict(zip(arrays, map(in_form_of, slots, arrays.values()), strict=False))


def in_form_of_example(example: Array, array: Array) -> Array:
    """Undo `in_form_of`."""
    is_paired = example.dtype.kind == "c" != array.dtype.kind
    return np.ascontiguousarray(array).view(example.dtype)[..., 0] if is_paired else array


def fit(given: Arrays, slots: Mapping[str, Value]) -> Arrays:
    """Match arrays to arguments by name, or in order if they were saved without names."""
    if list(given) == [f"arr_{index}" for index in range(len(slots))]:
        given = dict(zip(slots, given.values(), strict=True))
    names = f"The model takes: {', '.join(slots) or 'nothing'}."
    for name in given.keys() - slots.keys():
        message = f"--inputs has '{name}', which is no input of the model"
        raise InputError(message, did_you_mean(name, slots) or names)
    for name in slots.keys() - given.keys():
        raise InputError(f"--inputs lacks '{name}'", names)
    return {name: _as_argument(name, given[name], slot) for name, slot in slots.items()}


def _shape_of(slot: Value) -> Shape:
    tensor = tensor_type(slot.type)
    return tensor.shape if tensor else ()


def _dtype_to_pass(slot: Value) -> DType:
    if (dtype := dtype_of(slot.type)) is None:
        raise InputError(
            f"check cannot pass a {slot.type} into the compiled model", PLAIN_TYPES_HINT
        )
    return dtype


def _as_argument(name: str, array: Array, slot: Value) -> Array:
    tensor, dtype = tensor_type(slot.type), _dtype_to_pass(slot)
    wanted = f"{dtype.name}{tensor.sizes.replace(',', ', ') if tensor else '[]'}"
    problem = f"--inputs has '{name}' as {describe(array)}, but the model takes {wanted}"
    if not takes(slot, array := in_form_of(slot, array)):
        hint = "Only dimensions that were exported as dynamic can differ from the example's."
        raise InputError(problem, hint)
    if array.dtype == dtype:
        return array
    # NumPy makes float64 and int64 by default. Floats may be rounded; all else must stay exact.
    if array.dtype.kind in "biuf" and (
        is_inexact(dtype) or (array.dtype.kind != "f" and (array.astype(dtype) == array).all())
    ):
        return array.astype(dtype)
    raise InputError(problem, f"Save it as {dtype.name}.")
