"""Reads an ONNX file, fixes its dimensions, converts its opset and infers its shapes.

ONNX's own tools take at most 2 GB, so weights in other files are read after all of that.
"""

import contextlib
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import onnx
import onnx.inliner
from onnx.external_data_helper import load_external_data_for_tensor, uses_external_data

from mlirinspect.errors import InputError, suggest
from mlirinspect.records.options import OnnxOptions
from mlirinspect.sources.onnx_file.graphs import constants_in, nodes_in, opset_of, values_in
from mlirinspect.sources.onnx_file.validity import check_structure, with_inferred_shapes
from mlirinspect.wording import first_line

_SMALL_TENSOR_ELEMENTS = 1024


def read_graph(path: Path, options: OnnxOptions) -> onnx.ModelProto:
    """Read the model, with a name for each node, and without its large external tensors."""
    with _unreadable(path):
        if path.stat().st_size > onnx.checker.MAXIMUM_PROTOBUF:
            hint = "Save its weights as external data."
            raise InputError(f"{path} has more than the 2 GB that protobuf reads", hint)
        model = onnx.load(str(path), load_external_data=False)
        for tensor in constants_in(model.graph).values():
            if uses_external_data(tensor) and is_small(tensor):
                load_external_data_for_tensor(tensor, str(path.parent))
                tensor.data_location = onnx.TensorProto.DEFAULT
    if not model.graph.node:
        raise InputError(f"{path} holds no nodes", "Check that it is the right file.")
    _name_nodes(model.graph)
    check_structure(model, path)
    _fix_dimensions(model.graph, options.dim)
    if options.opset:
        model = converted(model, options.opset)
    with _unreadable(path):
        return with_inferred_shapes(model, path)


def with_weights(model: onnx.ModelProto, path: Path) -> onnx.ModelProto:
    with _unreadable(path):
        onnx.load_external_data_for_model(model, str(path.parent))
    return model


def is_small(tensor: onnx.TensorProto) -> bool:
    """Small tensors are shapes and axes, whose values shape inference and patterns need."""
    return math.prod(tensor.dims) <= _SMALL_TENSOR_ELEMENTS


def converted(model: onnx.ModelProto, opset: int) -> onnx.ModelProto:
    if opset > (newest := onnx.defs.onnx_opset_version()):
        message = f"onnx {onnx.__version__} knows no opset {opset}"
        raise InputError(message, f"Its newest is {newest}.")
    try:
        # The converter would drop the model's own functions.
        whole = onnx.inliner.inline_local_functions(model) if model.functions else model
        result = onnx.version_converter.convert_version(whole, opset)
    except Exception as error:
        why = re.sub(r".*Assertion `.*` failed: ", "", first_line(error))
        raise InputError(
            f"ONNX cannot convert the model from opset {opset_of(model)} to {opset}: {why}",
            f"Try another opset, or export the model again with opset {opset}.",
        ) from None
    # The converter of onnx 1.18 and older forgets where a tensor's external data is.
    originals = constants_in(whole.graph)
    for name, tensor in constants_in(result.graph).items():
        if name in originals and uses_external_data(originals[name]):
            tensor.CopyFrom(originals[name])
    _name_nodes(result.graph)
    return result


def open_dimensions(graph: onnx.GraphProto) -> dict[str, onnx.TensorShapeProto.Dimension]:
    """Collect the inputs' dimensions that have no size. An unnamed one is called INPUT:AXIS."""
    return {
        dimension.dim_param or f"{value.name}:{axis}": dimension
        for value in graph.input
        for axis, dimension in enumerate(value.type.tensor_type.shape.dim)
        if not dimension.HasField("dim_value") or dimension.dim_value < 0
    }


def _fix_dimensions(graph: onnx.GraphProto, settings: Sequence[str]) -> None:
    known, sizes = open_dimensions(graph), {}
    for setting in settings:
        name, _, size = (part.strip() for part in setting.rpartition("="))
        if not (name and size.isdecimal() and int(size) < 1 << 63):
            raise InputError(f"cannot read --dim '{setting}'", "Write NAME=SIZE, as in batch=1.")
        if name not in known:
            hint = suggest(name, known) if known else "Each of them has a size already."
            raise InputError(f"the model's inputs have no symbolic dimension '{name}'", hint)
        known[name].dim_value = sizes[name] = int(size)
    for value in values_in(graph):
        for dimension in value.type.tensor_type.shape.dim:
            if dimension.dim_param in sizes:
                dimension.dim_value = sizes[dimension.dim_param]


def _name_nodes(graph: onnx.GraphProto) -> None:
    """A node without a name of its own is called after its type and its place, as in Relu_1."""
    taken = set()
    for place, node in enumerate(nodes_in(graph)):
        while not node.name or node.name in taken:
            node.name = f"{node.name or node.op_type}_{place}"
        taken.add(node.name)


@contextlib.contextmanager
def _unreadable(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        hint = "Check that it is a whole ONNX model, with any data files beside it."
        raise InputError(f"cannot load {path}: {first_line(error)}", hint) from None
