"""ONNX nodes in PyTorch, for where torch-mlir's own conversion fails or gives other values.

As with a rewrite, each is a proposal that ONNX Runtime's values then judge, and the first line of
its docstring says what the node is replaced with. Small constant operands come as arrays.
"""

from mlirinspect.workarounds.translation.from_onnx.nodes import (
    detection,
    elementary,
    pooling,
    quantising,
    recurrent,
    resizing,
)
from mlirinspect.workarounds.translation.from_onnx.nodes.registry import OWN_NODES, Node

__all__ = [
    "OWN_NODES",
    "Node",
    "detection",
    "elementary",
    "pooling",
    "quantising",
    "recurrent",
    "resizing",
]
