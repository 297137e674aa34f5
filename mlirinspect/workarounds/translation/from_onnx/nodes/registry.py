"""Which node types have a translation of ours, and what each gets to know of its node."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper

from mlirinspect.ir.arrays import Array
from mlirinspect.workarounds.rewrites.common import require
from mlirinspect.workarounds.rewrites.registry import Function
from mlirinspect.workarounds.translation.from_onnx.graph import run_node

OWN_NODES: dict[str, Callable[..., Any]] = {}


@dataclass(frozen=True)
class Node:
    proto: onnx.NodeProto
    opset: int

    def get(self, name: str, default: Any = None) -> Any:
        found = (helper.get_attribute_value(x) for x in self.proto.attribute if x.name == name)
        value = next(found, default)
        return value.decode() if isinstance(value, bytes) else value

    def run(self, operands: Sequence[Array | None]) -> Array:
        named = zip(self.proto.input, operands, strict=True)
        given = {name: each for name, each in named if name and each is not None}
        return run_node(self.proto, given, [helper.make_opsetid("", self.opset)])[0]


def own_node(op_types: str) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        OWN_NODES.update(dict.fromkeys(op_types.split(), function))
        return function

    return register


def constant(operand: Any, what: str) -> Array:
    require(isinstance(operand, np.ndarray) and operand.dtype != object, f"a constant {what}")
    array: Array = operand
    return array
