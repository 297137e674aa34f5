"""Element types as NumPy dtypes, and the data of constants as arrays."""

import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from mlirinspect.ir.tensors import tensor_type

Array = np.ndarray[Any, np.dtype[Any]]
DType = np.dtype[Any]
Resources = Mapping[str, str | memoryview]
"""The data of a resource is either as MLIR prints it, in hex, or as it is in memory."""

RAW_BFLOAT16: DType = np.dtype("V2")
"""This is how bfloat16 looks to NumPy alone, as in an .npz file."""
SCALAR_TYPES = {"!torch.int": "i64", "!torch.float": "f64", "!torch.bool": "i1", "index": "i64"}
_DTYPES: dict[str, Any] = {
    "i1": bool,
    "complex<f32>": "complex64",
    "complex<f64>": "complex128",
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"{sign}i{bits}": f"int{bits}" for sign in ("", "s") for bits in (8, 16, 32, 64)},
    **{f"ui{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}
_LITERAL = re.compile(r"dense(_resource)?<(.*)> : (tensor<.*>)", re.DOTALL)
_ALIGNMENT_DIGITS = 8


class MissingData(LookupError):
    """The constant was elided."""


def bfloat16() -> DType:
    # Loaded on first use, since that can take a second.
    import ml_dtypes

    dtype: DType = np.dtype(ml_dtypes.bfloat16)
    return dtype


def is_bfloat16(dtype: DType) -> bool:
    return dtype.name == "bfloat16"


def limits_of(dtype: DType) -> Any:
    """Return the `finfo` or `iinfo` of the dtype."""
    if not is_bfloat16(dtype):
        return np.finfo(dtype) if is_inexact(dtype) else np.iinfo(dtype)
    import ml_dtypes

    return ml_dtypes.finfo(dtype)


def with_bfloat16(array: Array) -> Array:
    return array.view(bfloat16()) if array.dtype == RAW_BFLOAT16 else array


def dtype_of(type_: str) -> DType | None:
    """Find the dtype of a scalar or of a tensor's elements, or None if NumPy lacks it."""
    tensor = tensor_type(type_)
    element = tensor.element if tensor else SCALAR_TYPES.get(type_, type_)
    if element == "bf16":
        return bfloat16()
    return np.dtype(_DTYPES[element]) if element in _DTYPES else None


def raw_dtype_of(type_: str) -> DType | None:
    """A worker takes bfloat16 as two bytes, or each new one would have to load its package."""
    return RAW_BFLOAT16 if type_.endswith(("bf16", "xbf16>")) else dtype_of(type_)


def with_sign_of(dtype: DType | None, array: Array) -> Array:
    """Lowered integers have no sign, so what was declared as unsigned comes back as signed."""
    is_unsigned = dtype is not None and dtype.kind == "u" and array.dtype.kind == "i"
    return array.view(f"u{array.itemsize}") if is_unsigned else array


def is_inexact(dtype: DType) -> bool:
    return dtype.kind in "fc" or is_bfloat16(dtype)


def describe(array: Array) -> str:
    return f"{array.dtype.name}{list(array.shape)}"


def read_literal(attribute: str, resources: Resources, dtype: DType | None = None) -> Array:
    """Read `dense<...> : tensor<...>`, or a `dense_resource` whose blob is in `resources`."""
    match = _LITERAL.fullmatch(attribute)
    tensor = tensor_type(match[3]) if match else None
    dtype = dtype_of(match[3]) if match and dtype is None else dtype
    if not match or not tensor or dtype is None:
        raise ValueError(f"cannot read the constant {attribute[:60]}")
    shape = tuple(size or 0 for size in tensor.shape)
    if match[1]:
        if (blob := resources.get(match[2], resources.get(match[2].strip('"')))) is None:
            raise MissingData(match[2])
        data = (
            bytearray.fromhex(blob[len("0x") + _ALIGNMENT_DIGITS :])
            if isinstance(blob, str)
            else blob
        )
        flat = _from_bytes(data, dtype, shape)
    elif match[2].startswith('"0x'):
        flat = _from_bytes(bytearray.fromhex(match[2][len('"0x') : -1]), dtype, shape)
    else:
        flat = _from_words(re.findall(r"[^][(),\s]+", match[2]), dtype)
    return np.full(shape, flat[0], dtype) if flat.size == 1 else flat.reshape(shape)


def read_number(word: str, dtype: DType) -> Array:
    """A float that has no short decimal form is printed as its bits."""
    if word.startswith("0x"):
        return np.array(int(word, 16), f"u{dtype.itemsize}").view(dtype)
    if dtype == RAW_BFLOAT16:
        rounded = (int(np.float32(word).view(np.uint32)) + 0x8000) >> 16
        return np.array(rounded, np.uint16).view(dtype)
    if word in ("true", "false"):
        return np.array(word == "true", dtype)
    return np.array(float(word) if is_inexact(dtype) else int(word)).astype(dtype)


def _from_words(words: list[str], dtype: DType) -> Array:
    part = np.empty(0, dtype).real.dtype
    return np.array([read_number(word, part) for word in words], part).view(dtype)


def _from_bytes(blob: bytearray | memoryview, dtype: DType, shape: tuple[int, ...]) -> Array:
    data = np.frombuffer(blob, np.uint8)
    if dtype.kind == "b" and data.size != math.prod(shape):
        data = np.unpackbits(data, count=math.prod(shape), bitorder="little")
    return data.view(dtype)
