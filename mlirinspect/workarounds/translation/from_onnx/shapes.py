"""Shape inference that computes the graph's own arithmetic on sizes.

ONNX's inference follows only a few ops through values. Past a `Where` or a `ConstantOfShape` it no
longer knows the target of an `Expand`, and what follows has no rank. Here each node whose operands
are all known is run, in order, and the next node is inferred with those values at hand.
"""

import contextlib
import math
from collections.abc import Mapping

import numpy as np
import onnx
from onnx import helper, numpy_helper

from mlirinspect.ir.arrays import Array
from mlirinspect.pytorch.model import CannotEvaluate
from mlirinspect.sources.onnx_file.graphs import constants_in, opset_of, subgraphs
from mlirinspect.sources.onnx_file.reading import is_small
from mlirinspect.workarounds.translation.from_onnx.graph import replace_all, run_node

_NOT_FOLDED = ("Random", "Bernoulli", "Multinomial", "Dequantize", "Constant")


def with_sizes_computed(original: onnx.ModelProto) -> onnx.ModelProto:
    model = onnx.ModelProto()
    model.CopyFrom(original)
    graph = model.graph
    known = {name: each for name, each in constants_in(graph).items() if is_small(each)}
    types = {each.name: each.type for each in (*graph.value_info, *graph.output, *graph.input)}
    types |= {name: _type_of(each) for name, each in constants_in(graph).items()}
    nodes = []
    for node in original.graph.node:
        for name, inferred in _inferred(node, model, types, known).items():
            if name not in types or _exactness(inferred) > _exactness(types[name]):
                types[name] = inferred
        if not (results := _folded(node, model, types, known)):
            nodes.append(node)
        for name, array in results.items():
            known[name] = numpy_helper.from_array(array, name)
            types[name] = _type_of(known[name])
            nodes.append(helper.make_node("Constant", [], [name], value=known[name]))
    made = {name for node in nodes for name in node.output} & types.keys()
    made -= {each.name for each in graph.output}
    infos = [helper.make_value_info(name, types[name]) for name in sorted(made)]
    for output in graph.output:
        output.type.CopyFrom(types[output.name])
    replace_all(graph.value_info, infos)
    replace_all(graph.node, nodes)
    return model


def _inferred(
    node: onnx.NodeProto,
    model: onnx.ModelProto,
    types: Mapping[str, onnx.TypeProto],
    known: Mapping[str, onnx.TensorProto],
) -> Mapping[str, onnx.TypeProto]:
    operands = [name for name in node.input if name]
    try:
        inferred: Mapping[str, onnx.TypeProto] = onnx.shape_inference.infer_node_outputs(
            onnx.defs.get_schema(node.op_type, opset_of(model), node.domain),
            node,
            {name: types[name] for name in operands},
            {name: known[name] for name in operands if name in known},
            opset_imports=list(model.opset_import),
        )
    except Exception:
        # ONNX has no rule for the node, or an operand has no type.
        return {}
    return inferred


def _folded(
    node: onnx.NodeProto,
    model: onnx.ModelProto,
    types: Mapping[str, onnx.TypeProto],
    known: Mapping[str, onnx.TensorProto],
) -> dict[str, Array]:
    """Compute the node's results, if they are small and depend on no input's values."""
    outputs = [name for name in node.output if name]
    shapes = [_static_shape(types.get(name)) for name in outputs]
    is_large = any(not is_small(onnx.TensorProto(dims=each)) for each in shapes if each)
    is_kept = node.op_type != "ConstantOfShape" and node.op_type.startswith(_NOT_FOLDED)
    if is_large or is_kept or subgraphs(node):
        return {}
    if node.op_type in ("Shape", "Size"):
        if (shape := _static_shape(types.get(node.input[0]))) is None:
            return {}
        bounds = {each.name: each.i for each in node.attribute}
        sizes = shape[bounds.get("start") : bounds.get("end")]
        return {
            outputs[0]: np.array(math.prod(shape) if node.op_type == "Size" else sizes, np.int64)
        }
    if all(name in known for name in node.input if name):
        operands = {name: numpy_helper.to_array(known[name]) for name in node.input if name}
        with contextlib.suppress(CannotEvaluate):
            results = run_node(node, operands, model.opset_import)
            if all(isinstance(each, np.ndarray) for each in results):
                return dict(zip(outputs, results, strict=True))
    return {}


def _static_shape(type_: onnx.TypeProto | None) -> list[int] | None:
    if not (type_ and type_.tensor_type.HasField("shape")):
        return None
    sizes = type_.tensor_type.shape.dim
    is_static = all(each.HasField("dim_value") and each.dim_value >= 0 for each in sizes)
    return [each.dim_value for each in sizes] if is_static else None


def _exactness(type_: onnx.TypeProto) -> tuple[bool, bool, int]:
    tensor = type_.tensor_type
    sizes = sum(each.HasField("dim_value") for each in tensor.shape.dim)
    return bool(tensor.elem_type), tensor.HasField("shape"), sizes


def _type_of(tensor: onnx.TensorProto) -> onnx.TypeProto:
    return helper.make_tensor_type_proto(tensor.data_type, tensor.dims)
