"""Calls a compiled module in IREE's runtime, inside a worker."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import zip_longest
from pathlib import Path
from typing import Any

import iree.runtime as rt
import numpy as np

from mlirinspect.errors import InputError
from mlirinspect.ir.arrays import RAW_BFLOAT16, Array, DType, raw_dtype_of
from mlirinspect.records.failure import EXECUTION_STAGE, Failure, Kind
from mlirinspect.records.origin import with_public_paths
from mlirinspect.runtime.base import Execution

_TYPES = rt.HalElementType
_ELEMENTS: dict[DType, Any] = {
    np.dtype(bool): _TYPES.BOOL_8,
    RAW_BFLOAT16: _TYPES.BFLOAT_16,
    **{np.dtype(f"float{bits}"): getattr(_TYPES, f"FLOAT_{bits}") for bits in (16, 32, 64)},
    **{np.dtype(f"complex{bits}"): getattr(_TYPES, f"COMPLEX_{bits}") for bits in (64, 128)},
    **{
        np.dtype(f"{sign}int{bits}"): getattr(_TYPES, f"INT_{bits}")
        for sign in ("u", "")
        for bits in (8, 16, 32, 64)
    },
}
_DTYPES = {int(element): dtype for dtype, element in _ELEMENTS.items()} | {
    int(getattr(_TYPES, f"{sign}INT_{bits}")): np.dtype(f"int{bits}")
    for sign in "SU"
    for bits in (8, 16, 32, 64)
}
_CONVENTION = re.compile(r"\(0(\w*)_(\w*)\)")
"""A function's calling convention has a letter for each argument and result. `r` is a tensor."""
_SCALARS = {"i": np.int32, "I": np.int64, "f": np.float32, "F": np.float64}
_STATUS = re.compile(r"\b[A-Z_]{7,}; ([^;\n]+)")


def execute(module: Path, driver: str, inputs: Sequence[Array]) -> Iterator[Execution]:
    try:
        yield Execution(_call(module, driver, inputs))
    except (RuntimeError, ValueError, IndexError) as error:
        said = with_public_paths(str(error))
        status = _STATUS.search(said)
        message = status[1].strip() if status else said
        yield Execution(failure=Failure(Kind.ERROR, message, EXECUTION_STAGE, detail=said))


@cache
def _load(file: Path, driver: str) -> tuple[Any, Any, list[Any]]:
    instance, device = rt.VmInstance(), rt.get_device(driver)
    module = rt.VmModule.mmap(instance, str(file))
    context = rt.VmContext(instance, modules=[rt.create_hal_module(instance, device), module])
    # The others are the module's initialiser, and each function's asynchronous form.
    public = (each for each in module.function_names if not re.search(r"^__|\$async$", each))
    return context, device, list(map(module.lookup_function, public))


def _call(file: Path, driver: str, inputs: Sequence[Array]) -> tuple[Array, ...]:
    context, device, (*others, last) = _load(file, driver)
    for function in others:
        try:
            return _invoke(context, function, device, inputs)
        except ValueError as refusal:
            # A module has a function for each size that it serves.
            if "shape" not in str(refusal):
                raise
    return _invoke(context, last, device, inputs)


def _invoke(context: Any, function: Any, device: Any, inputs: Sequence[Array]) -> tuple[Array, ...]:
    convention = _CONVENTION.search(repr(function))
    assert convention
    takes, gives = (letters.replace("v", "") for letters in convention.groups())
    arguments, results = rt.VmVariantList(len(takes)), rt.VmVariantList(len(gives))
    for letter, array in zip(takes, _as_declared(inputs, function), strict=True):
        if letter == "r":
            arguments.push_ref(_to_device(array, device))
        elif letter in "fF":
            arguments.push_float(float(array))
        else:
            arguments.push_int(int(array))
    context.invoke(function, arguments, results)
    return tuple(
        _to_host(results.get_as_object(index, rt.HalBufferView), device)
        if letter == "r"
        else _scalar(results.get_variant(index), letter)
        for index, letter in enumerate(gives)
    )


def _as_declared(inputs: Sequence[Array], function: Any) -> list[Array]:
    """Where IREE has demoted the types that the function takes, it says so."""
    declaration = function.reflection.get("iree.abi.declaration", "").partition(" -> ")[0]
    dtypes = map(raw_dtype_of, re.findall(r"%\w+: (tensor<\S*>|\w+)", declaration))
    with np.errstate(all="ignore"):
        return [
            array if dtype is None or dtype.itemsize == array.itemsize else array.astype(dtype)
            for array, dtype in zip_longest(inputs, dtypes)
        ]


def _scalar(value: float, letter: str) -> Array:
    """IREE widens a bool to 32 bits, and torch has no other scalar of that size."""
    return np.array(value, bool if letter == "i" and value in (0, 1) else _SCALARS[letter])


def _to_device(array: Array, device: Any) -> Any:
    if array.dtype not in _ELEMENTS:
        raise InputError(f"check cannot pass {array.dtype} values to IREE's runtime")
    array = np.asarray(array, order="C")
    return device.allocator.allocate_buffer_copy(
        memory_type=rt.MemoryType.DEVICE_LOCAL,
        allowed_usage=rt.BufferUsage.DEFAULT,
        device=device,
        buffer=array.view(np.uint16) if array.dtype == RAW_BFLOAT16 else array,
        element_type=_ELEMENTS[array.dtype],
    )


def _to_host(view: Any, device: Any) -> Array:
    if (dtype := _DTYPES.get(int(view.element_type))) is None:
        raise InputError("check cannot read a result of this element type from IREE's runtime")
    if 0 in view.shape:
        return np.empty(view.shape, dtype)
    # As bytes, since the bindings have no dtype for every element type.
    raw = rt.HalBufferView(view.get_buffer(), [view.byte_length], _TYPES.INT_8)
    data = np.array(rt.DeviceArray(device, raw).to_host())
    return data.view(dtype).reshape(view.shape)
