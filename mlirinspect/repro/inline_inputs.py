"""Keeps small inputs in the text of a repro, so that it runs without any other file."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mlirinspect.errors import InputError
from mlirinspect.ir.arrays import Array, read_literal
from mlirinspect.ir.weights.stand_ins import literal_of

_MOST_ELEMENTS = 256
_INPUT = re.compile(r"// input (arg\d+) = (.*)\n")
_HEADER_CHARS = 1 << 16
_ELEMENTS = {"bool": "i1", "bfloat16": "bf16", "complex64": "complex<f32>"}


def are_small(inputs: Mapping[Any, Array]) -> bool:
    return sum(each.size for each in inputs.values()) <= _MOST_ELEMENTS


def input_lines(inputs: Mapping[str, Array]) -> str:
    """Write a comment for each, as in `// input arg0 = dense<[140, 0]> : tensor<2xui8>`."""
    return "".join(
        f"// input {name} = {literal_of(array, _type_of(array))}\n"
        for name, array in inputs.items()
    )


def inputs_in(file: Path | None) -> dict[str, Array] | None:
    """Read the inputs in a repro's header. Returns None for any other file."""
    if not (file and file.suffix == ".mlir" and file.is_file()):
        return None
    with file.open(encoding="utf-8", errors="replace") as stream:
        found = _INPUT.findall(stream.read(_HEADER_CHARS))
    try:
        return {name: read_literal(literal.strip(), {}) for name, literal in found} or None
    except (ValueError, LookupError, OverflowError, MemoryError) as error:
        hint = "Write it as `// input arg0 = dense<[1, 2]> : tensor<2xi32>`, or give --inputs."
        raise InputError(f"cannot read an input in {file}: {error}", hint) from None


def _type_of(array: Array) -> str:
    dtype = array.dtype
    by_kind = {"u": "ui{}", "i": "i{}", "f": "f{}", "c": "complex<f64>"}
    element = _ELEMENTS.get(dtype.name) or by_kind[dtype.kind].format(8 * dtype.itemsize)
    return f"tensor<{''.join(f'{size}x' for size in array.shape)}{element}>"
