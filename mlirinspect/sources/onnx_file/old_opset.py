"""Finds the nodes that torch-mlir refuses only because the model's opset is old.

Each of its ONNX patterns starts at some opset, and the compiler does not say which. So this is an
experiment. Take a Softmax in a model of opset 11. Alone in a model of its own, the node still
fails. ONNX's next definition of Softmax is that of opset 13, and converted to that, it lowers.
"""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import onnx

from mlirinspect.errors import InputError
from mlirinspect.process import Limits
from mlirinspect.records.pipeline import shipped_pipeline_file
from mlirinspect.sources.onnx_file.graphs import (
    DEFAULT_DOMAINS,
    constants_in,
    later_definitions,
    nodes_in,
    opset_of,
    subgraphs,
    title_of,
    values_in,
)
from mlirinspect.sources.onnx_file.importer import import_model
from mlirinspect.sources.onnx_file.reading import converted, is_small
from mlirinspect.toolchain import Form, InvalidIR, Toolchain
from mlirinspect.wording import joined

_SECONDS_PER_TRIAL = 10


class OpsetAdvice(NamedTuple):
    note: str
    opset: int | None
    """This is None if ONNX cannot convert the model to the opset that it needs."""


def old_opset_advice(
    model: onnx.ModelProto,
    converted_to: Callable[[int], onnx.ModelProto],
    at_least: int | None,
    bytecode: Path,
    toolchain: Toolchain,
    limits: Limits,
) -> OpsetAdvice | None:
    """`bytecode` is the model's import. If its nodes all lower, this costs one pass.

    The opset that is advised is `at_least` the one that shape inference needs.
    """
    limits = replace(limits, seconds=min(limits.seconds, _SECONDS_PER_TRIAL))
    [stage] = shipped_pipeline_file("stages/torch-backend-from-onnx.toml").stages
    try:
        conversion = toolchain.expand(stage.passes)[:1]
    except InputError:
        return None

    def lowers(ir: Path | str) -> bool:
        with contextlib.suppress(InvalidIR):
            # A node that has no pattern at all is left as it is, in silence.
            lowered = toolchain.run(ir, conversion, limits, form=Form.SNAPSHOT)
            return not lowered.failure and 'torch.operator "onnx.' not in (lowered.ir or "")
        return False

    if lowers(bytecode) or not (needed := list(_needed_opsets(model, lowers))):
        return None
    opset = max(at_least or 0, *(since for _, since in needed))
    try:
        converted_to(opset)
        advised, remedy = opset, f"--opset {opset} converts the model"
    except InputError as error:
        advised, remedy = None, f"Export the model again with opset {opset}, as {error.message}"
    [(first, since), *others] = needed
    cause = f"{title_of(first)} lowers only from opset {since} on"
    if others:
        cause += f"; newer opsets are also needed for {joined([n.op_type for n, _ in others])}"
    note = f"opset {opset_of(model)} is older than torch-mlir's patterns: {cause}. {remedy}"
    return OpsetAdvice(note, advised)


def _needed_opsets(
    model: onnx.ModelProto, lowers: Callable[[str], bool]
) -> Iterator[tuple[onnx.NodeProto, int]]:
    """Yield the first node of each type that needs a newer opset, with the oldest that will do."""

    def lowers_at(alone: onnx.ModelProto, opset: int) -> bool:
        try:
            inferred = onnx.shape_inference.infer_shapes(converted(alone, opset), data_prop=True)
            text = str(import_model(inferred))
        except Exception:
            return False
        return lowers(text)

    own = opset_of(model)
    firsts: dict[str, onnx.NodeProto] = {}
    for node in nodes_in(model.graph):
        firsts.setdefault(node.op_type, node)
    for node in firsts.values():
        if node.domain in DEFAULT_DOMAINS and not subgraphs(node):
            later = later_definitions([node.op_type], own)
            if later and not lowers_at(alone := _alone(node, model), own):
                working = (opset for opset in later if lowers_at(alone, opset))
                if since := next(working, None):
                    yield node, since


def _alone(node: onnx.NodeProto, model: onnx.ModelProto) -> onnx.ModelProto:
    """Make a model of this node and its small constants. Its other operands are inputs."""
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
