"""An ONNX graph to work on: from a file, or made again from the IR that an importer made of it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import onnx
from onnx import helper, numpy_helper

from mlirinspect.ir import roles
from mlirinspect.ir.arrays import Array, dtype_of, read_literal
from mlirinspect.ir.model import Block, Op, Value
from mlirinspect.ir.tensors import tensor_type
from mlirinspect.pytorch.model import CannotEvaluate
from mlirinspect.records.origin import Origin
from mlirinspect.reference.evaluators import onnx_ops
from mlirinspect.sources.onnx_file.graphs import nodes_in
from mlirinspect.sources.onnx_file.reading import is_small
from mlirinspect.workarounds.translation.original import Axis, Original

_GRAPHS_OF = {"If": ("else_branch", "then_branch"), "Loop": ("body",), "Scan": ("body",)}
"""The importer makes a region of each, in this order."""


@dataclass
class OnnxGraph:
    """Large weights are the last inputs of the model, so that no trial has to copy them."""

    model: onnx.ModelProto
    origins: dict[str, Origin]
    """Each value that a node makes has the origin of that node."""
    weights: list[Array] = field(default_factory=list)

    @property
    def dimension_names(self) -> dict[Axis, str]:
        return {
            (place, axis): dimension.dim_param
            for place, value in enumerate(self.model.graph.input)
            for axis, dimension in enumerate(value.type.tensor_type.shape.dim)
            if dimension.dim_param
        }

    @classmethod
    def of_file(cls, whole: onnx.ModelProto, origins: Iterable[Origin]) -> "OnnxGraph":
        model = onnx.ModelProto()
        model.CopyFrom(whole)
        graph, by_node = model.graph, {each.module: each for each in origins if each.file}
        made_by = {
            name: by_node[node.name]
            for node in nodes_in(graph)
            for name in node.output
            if node.name in by_node
        }
        inputs = onnx_ops.input_names(model)
        small = [each for each in whole.graph.initializer if is_small(each)]
        large = [each for each in whole.graph.initializer if not is_small(each)]
        replace_all(graph.initializer, small)
        replace_all(graph.input, [each for each in whole.graph.input if each.name in inputs])
        graph.input.extend(
            helper.make_tensor_value_info(x.name, x.data_type, x.dims) for x in large
        )
        # Before version 4, each initializer had to be an input too.
        model.ir_version = max(model.ir_version, 4)
        return cls(model, made_by, [numpy_helper.to_array(each) for each in large])

    @classmethod
    def of_ir(cls, original: Original) -> "OnnxGraph":
        """Raise CannotEvaluate if the IR has ops that are no nodes of ONNX."""
        function = original.program.function
        builder = _Builder(original, onnx_ops.opset_of(function))
        graph = builder.graph_of(function.regions[0][0])
        graph.input.extend(builder.weights)
        opsets = [helper.make_opsetid("", builder.opset)]
        return cls(helper.make_model(graph, opset_imports=opsets), builder.origins, builder.arrays)


def replace_all(repeated: Any, items: Sequence[Any]) -> None:
    del repeated[:]
    repeated.extend(items)


def run_node(
    node: onnx.NodeProto, operands: Mapping[str, Array], opsets: Iterable[Any]
) -> list[Array]:
    """Run one node with ONNX Runtime. This may raise CannotEvaluate."""
    model = onnx_ops.model_of(node, operands, opsets)
    return list(onnx_ops.Session(model).run(list(operands.values())).values())


class _Builder:
    def __init__(self, original: Original, opset: int) -> None:
        self._original, self.opset = original, opset
        self._names = dict[int, str]()
        self.origins: dict[str, Origin] = {}
        self.weights: list[onnx.ValueInfoProto] = []
        self.arrays: list[Array] = []

    def graph_of(self, block: Block) -> onnx.GraphProto:
        *body, terminator = block.ops
        inputs = [self._info(each) for each in block.arguments]
        graph = helper.make_graph([], "graph", inputs, [])
        for op in (each for each in body if each.name != "torch.constant.none"):
            self._add(op, graph)
        graph.output.extend(map(self._info, terminator.operands))
        return graph

    def _add(self, op: Op, graph: onnx.GraphProto) -> None:
        resources, kind = self._original.program.resources, onnx_ops.node_type(op)
        literal = roles.attribute(op, "torch.onnx.value" if kind == "Constant" else "value")
        if literal and (kind == "Constant" or op.name == "torch.vtensor.literal"):
            self._add_constant(read_literal(literal, resources), op.results[0], graph)
            return
        if not (kind and onnx.defs.has(kind)):
            raise CannotEvaluate(f"{roles.title(op)} is no operator of the ONNX standard")
        inputs, outputs = (list(map(self._name, each)) for each in (op.operands, op.results))
        node = onnx_ops.node_of(op, inputs, outputs, resources, self.opset)
        for name, region in zip(_GRAPHS_OF.get(kind, ()), op.regions, strict=False):
            node.attribute.append(helper.make_attribute(name, self.graph_of(region[0])))
        graph.node.append(node)
        graph.value_info.extend(self._info(each) for each in op.results if tensor_type(each.type))
        for each in op.origins[:1]:
            self.origins |= dict.fromkeys(outputs, self._original.origins[each])

    def _add_constant(self, array: Array, value: Value, graph: onnx.GraphProto) -> None:
        if is_small(onnx.TensorProto(dims=array.shape)):
            graph.initializer.append(numpy_helper.from_array(array, self._name(value)))
        else:
            self.weights.append(self._info(value))
            self.arrays.append(array)

    def _name(self, value: Value) -> str:
        """A value whose type was lost has the type none too, but some node makes it."""
        producer = self._original.program.graph.producer(value)
        is_left_out = producer and producer.name == "torch.constant.none"
        if is_left_out or (value.type == "!torch.none" and not self._is_used(value)):
            return ""
        return self._names.setdefault(value.id, f"value{len(self._names)}")

    def _is_used(self, value: Value) -> bool:
        return bool(self._original.program.graph.users(value))

    def _info(self, value: Value) -> onnx.ValueInfoProto:
        """The importer takes a value without a rank for a scalar, so that is inferred again."""
        tensor, dtype = tensor_type(value.type), dtype_of(value.type)
        if not tensor or dtype is None:
            return helper.make_empty_tensor_value_info(self._name(value))
        is_made = self._original.program.graph.producer(value) is not None
        shape = None if is_made and not tensor.shape else tensor.shape
        kind = helper.np_dtype_to_tensor_dtype(dtype)
        return helper.make_tensor_value_info(self._name(value), kind, shape)
