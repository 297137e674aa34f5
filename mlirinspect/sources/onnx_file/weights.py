"""Tells an ONNX model's weights from the constants that are part of its structure."""

import math

import onnx

from mlirinspect.sources.onnx_file.graphs import constants_in, graphs_in, nodes_in

_MOST_SIZES = 64
_TAKE_SETTINGS = {"CumSum", "OneHot", "Range", "Resize", "Slice", "Upsample"}
"""After the first, their operands are axes, scales and bounds, and need not be int64."""


def weights_in(graph: onnx.GraphProto) -> set[str]:
    """Name the values that are weights.

    ONNX keeps shapes and axes in the same places as weights, as a few int64. A single number in a
    Constant node comes from the model's code.
    """
    held = {tensor.name for each in graphs_in(graph) for tensor in each.initializer}
    nodes = (node for node in nodes_in(graph) if node.op_type in _TAKE_SETTINGS)
    settings = {name for node in nodes for name in node.input[1:]}

    def is_weight(name: str, tensor: onnx.TensorProto) -> bool:
        size = math.prod(tensor.dims)
        if size <= _MOST_SIZES and (tensor.data_type == tensor.INT64 or name in settings):
            return False
        return name in held or size > 1

    return {name for name, tensor in constants_in(graph).items() if is_weight(name, tensor)}
