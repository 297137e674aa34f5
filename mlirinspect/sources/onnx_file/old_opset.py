"""Finds the nodes that torch-mlir refuses only because the model's opset is old.

Each of its ONNX patterns starts at some opset, and the compiler does not say which. So this is an
experiment. Take a Softmax in a model of opset 11. Alone in a model of its own, the node still
fails. ONNX's next definition of Softmax is that of opset 13, and converted to that, it lowers.
"""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import onnx

from mlirinspect.errors import InputError
from mlirinspect.process import Limits
from mlirinspect.records.options import OnnxOptions
from mlirinspect.records.pipeline import shipped_pipeline_file
from mlirinspect.sources.onnx_file.graphs import (
    DEFAULT_DOMAINS,
    constants_in,
    nodes_in,
    opset_of,
    subgraphs,
    title_of,
    values_in,
)
from mlirinspect.sources.onnx_file.importer import import_model
from mlirinspect.sources.onnx_file.reading import converted, is_small, read_graph
from mlirinspect.toolchain import Form, InvalidIR, Toolchain
from mlirinspect.wording import joined


def old_opset_notes(
    model: onnx.ModelProto,
    path: Path,
    options: OnnxOptions,
    bytecode: Path,
    toolchain: Toolchain,
    limits: Limits,
) -> tuple[str, ...]:
    """`bytecode` is the model's import. If its nodes all lower, this costs one pass."""
    [stage] = shipped_pipeline_file("stages/torch-backend-from-onnx.toml").stages
    try:
        conversion = toolchain.expand(stage.passes)[:1]
    except InputError:
        return ()

    def lowers(ir: Path | str) -> bool:
        with contextlib.suppress(InvalidIR):
            # A node that has no pattern at all is left as it is, in silence.
            lowered = toolchain.run(ir, conversion, limits, form=Form.SNAPSHOT)
            return not lowered.failure and 'torch.operator "onnx.' not in (lowered.ir or "")
        return False

    if lowers(bytecode) or not (needed := dict(_needed_opsets(model, lowers))):
        return ()
    opset = max(needed.values())
    try:
        read_graph(path, replace(options, opset=opset))
        remedy = f"--opset {opset} converts the model"
    except InputError as error:
        remedy = f"Export the model again with opset {opset}, as {error.message}"
    nodes = joined([f"{node} lowers from opset {since} on" for node, since in needed.items()])
    return (f"opset {opset_of(model)} is older than torch-mlir's patterns: {nodes}. {remedy}",)


def _needed_opsets(
    model: onnx.ModelProto, lowers: Callable[[str], bool]
) -> Iterator[tuple[str, int]]:
    """For the first node of each type that needs a newer opset: its title, and the oldest such."""

    def lowers_at(alone: onnx.ModelProto, opset: int) -> bool:
        try:
            inferred = onnx.shape_inference.infer_shapes(converted(alone, opset), data_prop=True)
            text = str(import_model(inferred))
        except Exception:
            return False
        return lowers(text)

    own = opset_of(model)
    firsts = {node.op_type: node for node in reversed(list(nodes_in(model.graph)))}
    for node in reversed(firsts.values()):
        if node.domain in DEFAULT_DOMAINS and not subgraphs(node):
            later = _later_definitions(node.op_type, own)
            if later and not lowers_at(alone := _alone(node, model), own):
                working = (opset for opset in later if lowers_at(alone, opset))
                if since := next(working, None):
                    yield title_of(node), since


def _later_definitions(op_type: str, opset: int) -> list[int]:
    schemas = onnx.defs.get_all_schemas_with_history()
    versions = (each.since_version for each in schemas if (each.domain, each.name) == ("", op_type))
    return sorted(version for version in versions if version > opset)


def _alone(node: onnx.NodeProto, model: onnx.ModelProto) -> onnx.ModelProto:
    """A model of this node and its small constants. Its other operands are inputs."""
    constants = constants_in(model.graph)
    values = {value.name: value for value in values_in(model.graph)}
    for name, tensor in constants.items():
        values[name] = onnx.helper.make_tensor_value_info(name, tensor.data_type, tensor.dims)
    graph = onnx.helper.make_graph([node], "alone", [], [])
    for name in dict.fromkeys(node.input):
        if name in constants and is_small(constants[name]):
            graph.initializer.append(constants[name])
            graph.initializer[-1].name = name
        elif name in values:
            graph.input.append(values[name])
    graph.output.extend(values[name] for name in node.output if name in values)
    return onnx.helper.make_model(graph, opset_imports=model.opset_import)
