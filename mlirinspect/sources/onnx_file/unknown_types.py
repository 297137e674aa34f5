"""Names the nodes at which shape inference lost a value's type or rank.

The importer does not refuse such a value. It gives one without a type the type `!torch.none`, and
takes one without a rank for a scalar, so a pass fails later, often on an innocent node.
"""

import contextlib
from collections.abc import Callable

import onnx

from mlirinspect.errors import InputError
from mlirinspect.sources.onnx_file.graphs import (
    constants_in,
    graphs_in,
    later_definitions,
    nodes_in,
    opset_of,
    title_of,
    values_in,
)
from mlirinspect.sources.onnx_file.reading import open_dimensions
from mlirinspect.wording import joined

_IMPORTED_AS = {"type": "!torch.none", "rank": "a scalar"}


def opset_that_types_all(
    model: onnx.ModelProto, converted_to: Callable[[int], onnx.ModelProto]
) -> int | None:
    """If types are lost, find the oldest opset in which none is. Newer definitions infer more.

    Before opset 14, for one, a Reshape knows nothing of a shape that the graph computes.
    """
    losing = {node.op_type for node in _losing_nodes(model.graph, _lacking(model.graph))}
    for opset in later_definitions(losing, opset_of(model)):
        with contextlib.suppress(InputError):
            if not _lacking(converted_to(opset).graph):
                return opset
    return None


def unknown_type_notes(model: onnx.ModelProto, better_opset: int | None) -> tuple[str, ...]:
    """Name the first place where a type or a rank is lost, and count the rest."""
    lacking = _lacking(model.graph)
    nodes = _losing_nodes(model.graph, lacking)
    if name := next((each.name for each in model.graph.input if each.name in lacking), None):
        cause = f"the input '{name}' has no {lacking[name]} for shape inference to start from"
        remedy = "Declare it in the model"
    elif nodes:
        name = next(each for each in nodes[0].output if each in lacking)
        cause = f"shape inference left the result of {title_of(nodes[0])} without a {lacking[name]}"
        remedy = _remedy(nodes[0], name, model, better_opset)
    else:
        return ()
    others = f" In all, {len(lacking):,} values have no type or rank." * (len(lacking) > 1)
    return (
        f"{cause}. The importer takes it for {_IMPORTED_AS[lacking[name]]}, so a node that "
        f"makes or uses it can fail.{others} {remedy}",
    )


def _losing_nodes(graph: onnx.GraphProto, lacking: dict[str, str]) -> list[onnx.NodeProto]:
    """List the nodes whose operands are all known, and whose results are not."""
    unknown = lacking.keys()
    return [
        node
        for node in nodes_in(graph)
        if unknown.isdisjoint(node.input) and not unknown.isdisjoint(node.output)
    ]


def _lacking(graph: onnx.GraphProto) -> dict[str, str]:
    """Say what each value that is used and not fully known lacks: "type" or "rank"."""
    types = {value.name: value.type for value in values_in(graph)}
    used = {name for node in nodes_in(graph) for name in node.input}
    used |= {value.name for each in graphs_in(graph) for value in each.output}
    lacking = {}
    for name in used - {""} - constants_in(graph).keys():
        known = types.get(name, onnx.TypeProto())
        if known.WhichOneof("value") not in (None, "tensor_type"):
            continue
        if not known.tensor_type.elem_type:
            lacking[name] = "type"
        elif not known.tensor_type.HasField("shape"):
            lacking[name] = "rank"
    return lacking


def _remedy(
    node: onnx.NodeProto, value: str, model: onnx.ModelProto, better_opset: int | None
) -> str:
    if better_opset:
        return f"With --opset {better_opset}, shape inference finds them all"
    declare = f"'{value}' in the graph's value_info"
    if not onnx.defs.has(node.op_type, node.domain):
        return f"ONNX has no rule for this operator: declare {declare}"
    if names := list(open_dimensions(model.graph)):
        return f"Declare {declare}, or try giving a size to {joined(names)} with --dim NAME=SIZE"
    return f"Declare {declare}"
