"""Puts made-up values in the place of a module's weights."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from mlirinspect.ir.arrays import Array, dtype_of, is_inexact, read_literal
from mlirinspect.ir.model import Module, Op
from mlirinspect.ir.weights.bare_ir import ALIGNMENT_DIGITS, splat_of_ones
from mlirinspect.ir.weights.made_up import made_up
from mlirinspect.records.origin import Origin

_CONSTANT = re.compile(
    r"dense(?:<[^>]*>|_resource<(?P<resource>\"[^\"]+\"|[^>]+)>)"
    r" : (?P<type>tensor<(?:[^<>]|<[^<>]*>)*>)"
)


def is_weight_among(origins: Sequence[Origin]) -> Callable[[Op], bool]:
    """Return a function that tells whether an op of step 0 is a weight."""
    weights = {each.id for each in origins if each.is_weight}
    return lambda op: not weights.isdisjoint(op.origins)


def with_stand_ins(
    module: Module, is_weight: Callable[[Op], bool], seed: int = 0, *, as_indices: bool = False
) -> Module:
    """A resource stays one, since passes treat those otherwise. Equal weights stay equal."""
    resources, replaced = dict(module.resources), dict[str, str]()

    def invent(constant: re.Match[str]) -> str:
        name, type_ = constant["resource"], constant["type"]
        if name and name not in module.resources:
            return constant[0]
        if dtype_of(type_) is None:
            # NumPy lacks this type, so its values cannot be read.
            if not name:
                return f"{splat_of_ones(type_)} : {type_}"
            data = b"\x01" * (len(module.resources[name][ALIGNMENT_DIGITS:]) // 2)
        else:
            real = read_literal(constant[0], module.resources)
            values = made_up(real, seed + len(replaced), as_indices=as_indices)
            if not name:
                return literal_of(values, type_)
            data = values.tobytes()
        resources[name] = module.resources[name][:ALIGNMENT_DIGITS] + data.hex()
        return constant[0]

    def stand_in(constant: re.Match[str]) -> str:
        if constant[0] not in replaced:
            replaced[constant[0]] = invent(constant)
        return replaced[constant[0]]

    def edit(op: Op) -> list[Op]:
        if not is_weight(op):
            return [op]
        properties = _CONSTANT.sub(stand_in, op.properties)
        return [
            replace(op, properties=properties, attributes=_CONSTANT.sub(stand_in, op.attributes))
        ]

    return replace(module.rewrite(edit), resources=resources)


def literal_of(array: Array, type_: str) -> str:
    """Write the array as a constant of this tensor type, which `read_literal` reads back."""

    def nested(part: Array) -> str:
        if part.ndim:
            return f"[{', '.join(nested(part[index, ...]) for index in range(len(part)))}]"
        return f"({_word(part.real)},{_word(part.imag)})" if part.dtype.kind == "c" else _word(part)

    elements = array.reshape(()) if array.size == 1 else array
    return f"dense<{nested(elements) if array.size else ''}> : {type_}"


def _word(number: Array) -> str:
    if not is_inexact(number.dtype):
        return str(number).lower()
    if not math.isfinite(number.astype(float)):
        return f"0x{int(number.view(f'u{number.itemsize}')):X}"
    # MLIR wants a point in every float.
    exact = number[()] if number.dtype.kind == "f" else number.astype(np.float32)[()]
    return re.sub(r"^(-?\d+)(?=e)", r"\1.0", str(exact))
