"""Finds the inputs of an ONNX model that are sizes. A large one would fill the memory."""

from mlirinspect.ir.graph import Graph
from mlirinspect.ir.model import Value
from mlirinspect.reference.evaluators.onnx_ops import node_type

LARGEST_SIZE = 16

_ALL = slice(None)
_TAKE_SIZES = {
    **dict.fromkeys(("Range", "ConstantOfShape", "MelWeightMatrix"), _ALL),
    **dict.fromkeys(("BlackmanWindow", "HammingWindow", "HannWindow"), _ALL),
    **dict.fromkeys(("Expand", "Tile", "OneHot", "Pad", "Upsample", "DFT"), slice(1, 2)),
    **dict.fromkeys(("AffineGrid", "CenterCropPad", "Col2Im", "Resize"), slice(1, None)),
    "Loop": slice(1),
    "MaxUnpool": slice(2, 3),
}
"""These operands of these nodes are sizes."""
_HAND_ON = {
    **dict.fromkeys(("Add", "Cast", "Concat", "Identity", "Max", "Mul", "Sub"), _ALL),
    **dict.fromkeys(("Gather", "ReduceMax", "Reshape", "Slice", "Squeeze", "Unsqueeze"), slice(1)),
}
"""If the result of such a node is a size, so are these operands."""


def values_that_are_sizes(graph: Graph) -> set[Value]:
    nodes = ((op, _TAKE_SIZES.get(node_type(op) or "")) for op in graph.ops.values())
    waiting = [each for op, places in nodes if places for each in op.operands[places]]
    found = set[Value]()
    while waiting:
        if (value := waiting.pop()) not in found:
            found.add(value)
            if (op := graph.producer(value)) and (places := _HAND_ON.get(node_type(op) or "")):
                waiting += op.operands[places]
    return found
