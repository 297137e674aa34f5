"""Names the nodes at which shape inference lost a value's type or rank.

The importer does not refuse such a value. It gives one without a type the type `!torch.none`, and
takes one without a rank for a scalar, so a pass fails later, often on an innocent node.
"""

from collections.abc import Iterator

import onnx

from mlirinspect.sources.onnx_file.graphs import (
    constants_in,
    graphs_in,
    nodes_in,
    title_of,
    values_in,
)
from mlirinspect.sources.onnx_file.reading import open_dimensions
from mlirinspect.wording import counted, joined

_MOST_NAMED = 3
_IMPORTED_AS = {"type": "!torch.none", "rank": "a scalar"}


def unknown_type_notes(model: onnx.ModelProto) -> Iterator[str]:
    """A note for each of the first places where one is lost. What follows from them is counted."""
    lacking = _lacking(model.graph)
    losses = [
        f"the input '{value.name}' has no {lacking[value.name]} for shape inference to start from, "
        f"and the importer takes it for {_IMPORTED_AS[lacking[value.name]]}. "
        "Declare it in the model"
        for value in model.graph.input
        if value.name in lacking
    ]
    for node in nodes_in(model.graph):
        lost = next((name for name in node.output if name in lacking), None)
        if lost and lacking.keys().isdisjoint(node.input):
            losses.append(
                f"shape inference left '{lost}', the result of {title_of(node)}, without a "
                f"{lacking[lost]}, and the importer takes it for {_IMPORTED_AS[lacking[lost]]}. "
                f"{_remedy(node, model)}"
            )
    yield from losses[:_MOST_NAMED]
    if lacking:
        are = "has" if len(lacking) == 1 else "have"
        yield (
            f"{counted(len(lacking), 'value')} of the model {are} no type or rank: "
            "that is the first cause to remove if a node that makes or uses one fails"
        )


def _lacking(graph: onnx.GraphProto) -> dict[str, str]:
    """For each value that is used and not fully known: "type" or "rank"."""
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


def _remedy(node: onnx.NodeProto, model: onnx.ModelProto) -> str:
    declare = "in the graph's value_info"
    if not onnx.defs.has(node.op_type, node.domain):
        return f"ONNX has no rule for this operator: declare the value {declare}"
    if names := list(open_dimensions(model.graph)):
        return f"Declare it {declare}, or try giving a size to {joined(names)} with --dim NAME=SIZE"
    return f"Declare it {declare}"
