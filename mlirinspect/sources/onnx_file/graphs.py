"""Walks an ONNX graph together with the graphs inside its If, Loop and Scan nodes."""

from collections.abc import Collection, Iterator

import onnx

DEFAULT_DOMAINS = ("", "ai.onnx")


def nodes_in(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    """Each node comes before those inside it."""
    for node in graph.node:
        yield node
        for inner in subgraphs(node):
            yield from nodes_in(inner)


def subgraphs(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def graphs_in(graph: onnx.GraphProto) -> list[onnx.GraphProto]:
    return [graph, *(inner for node in nodes_in(graph) for inner in subgraphs(node))]


def values_in(graph: onnx.GraphProto) -> Iterator[onnx.ValueInfoProto]:
    for each in graphs_in(graph):
        yield from (*each.input, *each.output, *each.value_info)


def constants_in(graph: onnx.GraphProto) -> dict[str, onnx.TensorProto]:
    """Collect initializers and the results of Constant nodes, by the name of the value."""
    constants = {tensor.name: tensor for each in graphs_in(graph) for tensor in each.initializer}
    for node in nodes_in(graph):
        if node.op_type == "Constant":
            tensors = (attribute.t for attribute in node.attribute if attribute.HasField("t"))
            constants.update(zip(node.output, tensors, strict=False))
    return constants


def opset_of(model: onnx.ModelProto) -> int:
    return next((each.version for each in model.opset_import if each.domain in DEFAULT_DOMAINS), 0)


def later_definitions(op_types: Collection[str], opset: int) -> list[int]:
    """List the newer opsets that define one of these operators anew, oldest first."""
    schemas = onnx.defs.get_all_schemas_with_history() if op_types else ()
    versions = {each.since_version for each in schemas if not each.domain and each.name in op_types}
    return sorted(version for version in versions if version > opset)


def title_of(node: onnx.NodeProto) -> str:
    """Word a node as in "node 'fold' (Reshape)"."""
    domain = "" if node.domain in DEFAULT_DOMAINS else f"{node.domain}."
    return f"node '{node.name}' ({domain}{node.op_type})"
