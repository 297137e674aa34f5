"""Refuses a model that ONNX itself calls invalid, so that torch-mlir is not blamed for it."""

import re
from pathlib import Path

import onnx
from onnx.external_data_helper import uses_external_data

from mlirinspect.errors import InputError
from mlirinspect.sources.onnx_file.graphs import constants_in, values_in

_MOST_CHARS = 400
_REFUSALS = onnx.checker.ValidationError, onnx.shape_inference.InferenceError


def check_structure(model: onnx.ModelProto, path: Path) -> None:
    """Run ONNX's checker, but forgive a missing type or name, which the importer does without."""
    lenient = onnx.ModelProto()
    lenient.CopyFrom(model)
    lenient.graph.name = "main"
    lenient.ir_version = min(max(model.ir_version, 4), onnx.IR_VERSION)
    for value in (*lenient.graph.input, *lenient.graph.output):
        value.CopyFrom(onnx.helper.make_tensor_value_info(value.name, onnx.TensorProto.FLOAT, ()))
    for tensor in filter(uses_external_data, constants_in(lenient.graph).values()):
        # The checker does not look for the file of a location that begins with #.
        del tensor.external_data[:]
        tensor.external_data.add(key="location", value="#")
    try:
        onnx.checker.check_model(lenient)
    except _REFUSALS as error:
        raise _invalid(path, error, "Export it again, or report this to its exporter.") from None


def with_inferred_shapes(model: onnx.ModelProto, path: Path) -> onnx.ModelProto:
    """Raise InputError if a node's types or sizes contradict each other, or the declared ones."""
    for value in values_in(model.graph):
        for dimension in value.type.tensor_type.shape.dim:
            # Some exporters write -1 for a size that is open.
            if dimension.dim_value < 0:
                dimension.ClearField("dim_value")
    try:
        return onnx.shape_inference.infer_shapes(
            model, check_type=True, strict_mode=True, data_prop=True
        )
    except _REFUSALS as error:
        hint = "Export it again. If you gave --dim or --opset, check that the model allows those."
        raise _invalid(path, error, hint) from None


def _invalid(path: Path, error: Exception, hint: str) -> InputError:
    first = re.split(r"\n(?=\(op_type)", str(error))[0]
    words = re.sub(r"\[\w+Error\]|Inference error\(s\):|==> Context:", "", first).split()
    return InputError(f"{path} is not valid ONNX: {' '.join(words)[:_MOST_CHARS]}", hint)
