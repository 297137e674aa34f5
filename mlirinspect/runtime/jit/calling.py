"""Calls a function that MLIR has compiled, with NumPy arrays for its memrefs.

The ExecutionEngine wraps each function in one that takes an array of pointers: to each field of
each argument's descriptor, and last to a struct that receives the results. A descriptor has the
allocation, the data, the offset, the sizes and the strides.
"""

import ctypes
import sys
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from mlirinspect.errors import InputError
from mlirinspect.ir.arrays import Array, DType, raw_dtype_of
from mlirinspect.ir.tensors import tensor_type

_free = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None).free
_free.argtypes, _free.restype = [ctypes.c_void_p], None


class Slot(NamedTuple):
    """How an argument or a result is passed."""

    dtype: DType
    fields: int
    """A memref's descriptor has this many fields. A scalar has none."""


@cache
def slot_for(type_: str) -> Slot:
    if (dtype := raw_dtype_of(type_)) is None:
        raise InputError(
            f"check cannot pass a {type_} into or out of the compiled model",
            "Wrap the model so that it takes and returns bool, integer, float or complex values.",
        )
    tensor = tensor_type(type_)
    return Slot(dtype, 3 + 2 * len(tensor.shape) if tensor else 0)


class Function:
    """A function that `borrows` its arguments never writes to them, and gives its results away.

    That is MLIR's own convention, and needs no copies. Of any other function nothing is assumed.
    """

    def __init__(
        self, address: int, arguments: Sequence[Slot], results: Sequence[Slot], *, borrows: bool
    ) -> None:
        self._call = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(address)
        self._arguments, self._results, self._borrows = arguments, results, borrows
        layout = [("", (np.int64, each.fields) if each.fields else each.dtype) for each in results]
        self._returned = np.zeros((), np.dtype(layout, align=True))
        self._fields = np.zeros(sum(each.fields for each in arguments), np.int64)

    def __call__(self, inputs: Sequence[Array]) -> list[Array]:
        convert = np.asarray if self._borrows else np.array
        arrays = [
            convert(x, slot.dtype, order="C")
            for x, slot in zip(inputs, self._arguments, strict=True)
        ]
        fields, pointers, first = list[int](), list[int](), self._fields.ctypes.data
        for array, slot in zip(arrays, self._arguments, strict=True):
            data = array.ctypes.data
            if slot.fields:
                pointers += range(
                    first + 8 * len(fields), first + 8 * (len(fields) + slot.fields), 8
                )
                fields += (data, data, 0, *array.shape, *_row_major_strides(array.shape))
            else:
                pointers.append(data)
        self._fields[:] = fields
        self._call((ctypes.c_void_p * (len(pointers) + 1))(*pointers, self._returned.ctypes.data))
        return self._read_results()

    def _read_results(self) -> list[Array]:
        results, owners = [], dict[int, _Allocation]()
        for name, slot in zip(self._returned.dtype.names or (), self._results, strict=True):
            result = self._returned[name].copy()
            if slot.fields and self._borrows:
                descriptor = result.tolist()
                if descriptor[0] not in owners:
                    owners[descriptor[0]] = _Allocation(descriptor[0])
                result = view_memref(descriptor, slot.dtype, owners[descriptor[0]])
            elif slot.fields:
                result = view_memref(result.tolist(), slot.dtype).copy()
            # Only the lowest bit of an i1 is defined.
            is_bool = slot.dtype.kind == "b"
            results.append(np.asarray(result.view(np.uint8) & 1).view(bool) if is_bool else result)
        return results


class _Allocation:
    def __init__(self, address: int) -> None:
        self._address = address

    def __del__(self) -> None:
        _free(self._address)


class _Memory:
    """NumPy keeps this alive as the base of an array, and with it the owner of the data."""

    def __init__(self, interface: dict[str, object], owner: object) -> None:
        self.__array_interface__, self._owner = interface, owner


def view_memref(descriptor: Sequence[int], dtype: DType, owner: object = None) -> Array:
    _, data, offset, *rest = descriptor
    shape, strides = rest[: len(rest) // 2], rest[len(rest) // 2 :]
    if min(shape, default=1) <= 0:
        return np.empty([max(size, 0) for size in shape], dtype)
    interface = {
        "version": 3,
        "typestr": f"|V{dtype.itemsize}",
        "data": (data + offset * dtype.itemsize, False),
        "shape": tuple(shape),
        "strides": tuple(stride * dtype.itemsize for stride in strides),
    }
    return np.asarray(_Memory(interface, owner)).view(dtype)


@cache
def _row_major_strides(shape: tuple[int, ...]) -> list[int]:
    """NumPy gives a dimension of size 1 any stride that it likes, and MLIR counts on these."""
    return [int(np.prod(shape[axis + 1 :])) for axis in range(len(shape))]
