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

    def without(self, attribute: str) -> "Node":
        proto = helper.make_node(self.proto.op_type, self.proto.input, self.proto.output)
        proto.attribute.extend(each for each in self.proto.attribute if each.name != attribute)
        return Node(proto, self.opset)

    def pads(self, sizes: Sequence[Any], kernel: Sequence[int]) -> list[int]:
        """List the pads before each spatial axis and then those after, also under `auto_pad`."""
        if not (mode := self.get("auto_pad", "NOTSET")).startswith("SAME"):
            return list(self.get("pads", [0] * 2 * len(kernel)))
        steps = (self.get(name, [1] * len(kernel)) for name in ("strides", "dilations"))
        totals = [
            max((int(size) - 1) // stride * stride + (width - 1) * dilation + 1 - int(size), 0)
            for size, width, stride, dilation in zip(sizes, kernel, *steps, strict=True)
        ]
        less, more = [each // 2 for each in totals], [each - each // 2 for each in totals]
        return less + more if mode == "SAME_UPPER" else more + less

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
