"""Fits the arrays that the user gave to the arguments of a program."""

from collections.abc import Mapping

import numpy as np

from mlirinspect.errors import InputError, did_you_mean
from mlirinspect.ir.arrays import Array, DType, describe, dtype_of, is_inexact
from mlirinspect.ir.model import Value
from mlirinspect.ir.tensors import tensor_type

Arrays = dict[str, Array]

PLAIN_TYPES_HINT = "Wrap the model so that it takes and returns only plain tensors and numbers."


def made_up(slots: Mapping[str, Value]) -> Arrays:
    """Seeded values for a model without examples. Integers are 0 or 1, which suits most indices."""
    chance, arrays = np.random.default_rng(0), {}
    for name, slot in slots.items():
        tensor, dtype = tensor_type(slot.type), _dtype_to_pass(slot)
        shape = [1 if size is None else size for size in tensor.shape] if tensor else []
        values = chance.normal(size=shape) if is_inexact(dtype) else chance.integers(2, size=shape)
        arrays[name] = np.asarray(values).astype(dtype)
    return arrays


def fit(given: Arrays, slots: Mapping[str, Value]) -> Arrays:
    """By name, or in order if the arrays were saved without names."""
    if list(given) == [f"arr_{index}" for index in range(len(slots))]:
        given = dict(zip(slots, given.values(), strict=True))
    takes = f"The model takes: {', '.join(slots) or 'nothing'}."
    for name in given.keys() - slots.keys():
        message = f"--inputs has '{name}', which is no input of the model"
        raise InputError(message, did_you_mean(name, slots) or takes)
    for name in slots.keys() - given.keys():
        raise InputError(f"--inputs lacks '{name}'", takes)
    return {name: _as_argument(name, given[name], slot) for name, slot in slots.items()}


def _dtype_to_pass(slot: Value) -> DType:
    if (dtype := dtype_of(slot.type)) is None:
        raise InputError(
            f"check cannot pass a {slot.type} into the compiled model", PLAIN_TYPES_HINT
        )
    return dtype


def _as_argument(name: str, array: Array, slot: Value) -> Array:
    tensor, dtype = tensor_type(slot.type), _dtype_to_pass(slot)
    shape = tensor.shape if tensor else ()
    wanted = f"{dtype.name}{tensor.sizes.replace(',', ', ') if tensor else '[]'}"
    problem = f"--inputs has '{name}' as {describe(array)}, but the model takes {wanted}"
    sizes = zip(shape, array.shape, strict=False)
    if len(shape) != array.ndim or any(size not in (None, own) for size, own in sizes):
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
