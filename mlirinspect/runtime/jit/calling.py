"""Calls a function that MLIR has compiled, with NumPy arrays for its memrefs.

The ExecutionEngine wraps each function in one that takes an array of pointers: to each field of
each argument's descriptor, and last to a struct that receives the results.
"""

import ctypes
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mlirinspect.errors import InputError
from mlirinspect.ir.arrays import RAW_BFLOAT16, Array, DType, dtype_of
from mlirinspect.ir.tensors import tensor_type


class Function(NamedTuple):
    owner: object
    """The code lives as long as this does."""
    address: int
    arguments: list[str]
    results: list[str]

    def __call__(self, inputs: Sequence[Array]) -> tuple[Array, ...]:
        # The copies are contiguous, as the function expects, and it may write to them.
        arrays = [
            np.array(array, _dtype(type_), order="C")
            for array, type_ in zip(inputs, self.arguments, strict=True)
        ]
        fields: list[Array] = []
        for array, type_ in zip(arrays, self.arguments, strict=True):
            fields += _descriptor(array) if tensor_type(type_) else [array]
        layout = [(f"result{index}", _slot(type_)) for index, type_ in enumerate(self.results)]
        returned = np.zeros((), np.dtype(layout, align=True))

        pointers = np.array([each.ctypes.data for each in (*fields, returned)], np.uintp)
        ctypes.CFUNCTYPE(None, ctypes.c_void_p)(self.address)(pointers.ctypes.data)
        return tuple(
            _read_memref(returned[name], _dtype(type_))
            if tensor_type(type_)
            else returned[name].copy()
            for (name, _), type_ in zip(layout, self.results, strict=True)
        )


def view_memref(descriptor: Sequence[int], dtype: DType) -> Array:
    _, data, offset, *rest = descriptor
    shape, strides = rest[: len(rest) // 2], rest[len(rest) // 2 :]
    if min(shape, default=1) <= 0:
        return np.empty([max(size, 0) for size in shape], dtype)
    first = (ctypes.c_char * dtype.itemsize).from_address(data + offset * dtype.itemsize)
    steps = [stride * dtype.itemsize for stride in strides]
    return np.lib.stride_tricks.as_strided(np.frombuffer(memoryview(first), dtype), shape, steps)


def _dtype(type_: str) -> DType:
    dtype = RAW_BFLOAT16 if "bf16" in type_ else dtype_of(type_)
    if dtype is None:
        raise InputError(
            f"check cannot pass a {type_} into or out of the compiled model",
            "Wrap the model so that it takes and returns bool, integer, float or complex values.",
        )
    return dtype


def _descriptor(array: Array) -> list[Array]:
    """A descriptor has the allocation, the data, the offset, the sizes and the strides."""
    strides = [stride // array.itemsize for stride in array.strides]
    fields = (array.ctypes.data, array.ctypes.data, 0, *array.shape, *strides)
    return [np.array(field, np.int64) for field in fields]


def _slot(type_: str) -> Any:
    tensor = tensor_type(type_)
    return (np.int64, (3 + 2 * len(tensor.shape),)) if tensor else _dtype(type_)


def _read_memref(descriptor: Array, dtype: DType) -> Array:
    array = view_memref(descriptor.tolist(), dtype).copy()
    # Only the lowest bit of an i1 is defined.
    return np.asarray(array.view(np.uint8) & 1).view(bool) if dtype.kind == "b" else array
