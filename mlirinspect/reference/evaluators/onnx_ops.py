"""Evaluates ONNX with ONNX Runtime: a whole model, or one node of an import.

ONNX's own reference evaluator will not do. It shares some of the compiler's mistakes, such as
ignoring `sequence_lens`, and gives the ops of old opsets their newest meaning.

The importer makes each node a `torch.operator`, with the node's attributes under `torch.onnx.`.
"""

import importlib
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from mlirinspect.errors import SetupError
from mlirinspect.ir import roles
from mlirinspect.ir.arrays import Array, MissingData, Resources, dtype_of, read_literal, read_number
from mlirinspect.ir.model import Op
from mlirinspect.ir.tensors import tensor_type
from mlirinspect.ir.text import unquote
from mlirinspect.pytorch.model import CannotEvaluate
from mlirinspect.wording import first_line

EVALUATOR = "ONNX Runtime"
_RANDOM = ("Random", "Bernoulli", "Multinomial")
"""The types of the nodes that draw random numbers begin with these."""
_NONE = "!torch.none"
_IR_VERSION = 10
_PLACE_IN_CPP = re.compile(r"\[ONNXRuntimeError\] : \d+ : \w+ : |/\S+:\d+ .*?\) (const )?")


def node_type(op: Op) -> str | None:
    """Return a name such as `Conv`, or None if the op is no ONNX node."""
    name = unquote(roles.attribute(op, "name") or '""') if op.name == "torch.operator" else ""
    return name.removeprefix("onnx.") if name.startswith("onnx.") else None


def is_constant(op: Op) -> bool:
    return node_type(op) == "Constant"


def may_draw(op: Op) -> bool:
    return (node_type(op) or "").startswith(_RANDOM)


class Session:
    """A session runs a model's nodes as they are written, and fuses none."""

    def __init__(self, model: Any) -> None:
        self._model = model

    @cached_property
    def _session(self) -> Any:
        runtime = _imported("onnxruntime")
        options = runtime.SessionOptions()
        options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level = 4
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        # ONNX stamps a new model with its newest version, which the runtime may not know yet.
        needed = _imported("onnx.helper").find_min_ir_version_for(self._model.opset_import, True)
        self._model.ir_version = min(self._model.ir_version, max(needed, _IR_VERSION))
        return runtime.InferenceSession(
            self._model.SerializeToString(), options, ["CPUExecutionProvider"]
        )

    def run(self, inputs: Sequence[Array]) -> dict[str, Array]:
        """`inputs` are for those of the graph that have no initializer."""
        try:
            results = self._session.run(
                None, dict(zip(input_names(self._model), inputs, strict=True))
            )
        except SetupError:
            raise
        except Exception as error:
            raise CannotEvaluate(_PLACE_IN_CPP.sub("", first_line(error))) from None
        return dict(zip((each.name for each in self._model.graph.output), results, strict=True))


def read_model(file: Path) -> Any:
    return _imported("onnx").load_model(file, "protobuf")


def input_names(model: Any) -> list[str]:
    initialized = {each.name for each in model.graph.initializer}
    return [each.name for each in model.graph.input if each.name not in initialized]


def opset_of(function: Op) -> int:
    return int((roles.attribute(function, "torch.onnx_meta.opset_version") or "0").split()[0])


def evaluate(op: Op, operands: Sequence[Any], resources: Resources, function: Op) -> list[Any]:
    """Return the node's results. `function` holds it, and says which opset it is of."""
    opset = opset_of(function)
    try:
        if op.regions:
            raise CannotEvaluate("it has a graph of its own")
        if is_constant(op) and (value := roles.attribute(op, "torch.onnx.value")):
            return [read_literal(value, resources)]
        given = {f"in{n}": np.asarray(each) for n, each in enumerate(operands) if each is not None}
        inputs = [f"in{n}" if f"in{n}" in given else "" for n in range(len(op.operands))]
        outputs = ["" if value.type == _NONE else f"out{n}" for n, value in enumerate(op.results)]
        node = node_of(op, inputs, outputs, resources, opset)
        opsets = [_imported("onnx.helper").make_opsetid("", opset)]
        results = Session(model_of(node, given, opsets)).run(list(given.values()))
        return [
            None if value.type == _NONE else _as_declared(results[f"out{n}"], value.type)
            for n, value in enumerate(op.results)
        ]
    except (MissingData, SetupError):
        raise
    except Exception as error:
        message = f"{EVALUATOR} cannot evaluate onnx.{node_type(op)}: {first_line(error)}"
        raise CannotEvaluate(message) from None


def _as_declared(result: Any, type_: str) -> Any:
    if not (tensor := tensor_type(type_)):
        return result
    shape = np.shape(result)
    if any(size not in (None, own) for size, own in zip(tensor.shape, shape, strict=True)):
        raise ValueError(f"its result has the shape {list(shape)}, not {tensor.sizes}")
    return np.asarray(result, dtype_of(type_))


def node_of(
    op: Op, inputs: Sequence[str], outputs: Sequence[str], resources: Resources, opset: int
) -> Any:
    """Make the `NodeProto` that the op was imported from, without the graphs inside it."""
    onnx = _imported("onnx")
    helper = onnx.helper
    node = helper.make_node(node_type(op), inputs, outputs)
    for name, schema in onnx.defs.get_schema(node.op_type, opset).attributes.items():
        if text := roles.attribute(op, f"torch.onnx.{name}"):
            value = _attribute(text, resources)
            node.attribute.append(helper.make_attribute(name, value, attr_type=int(schema.type)))
    return node


def model_of(node: Any, given: Mapping[str, Array], opsets: Iterable[Any]) -> Any:
    """Make a model of one node, which takes these arrays."""
    helper = _imported("onnx.helper")
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(each.dtype), each.shape)
        for name, each in given.items()
    ]
    outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
    graph = helper.make_graph([node], "node", inputs, outputs)
    return helper.make_model(graph, opset_imports=list(opsets))


def _attribute(text: str, resources: Resources) -> Any:
    if text.startswith("dense"):
        return _imported("onnx").numpy_helper.from_array(read_literal(text, resources))
    if text.startswith("["):
        return [_attribute(each, resources) for each in re.findall(r'"[^"]*"|[^][,\s][^],]*', text)]
    if text.startswith('"'):
        return unquote(text)
    word, _, type_ = text.partition(" : ")
    return read_number(word, np.dtype(np.float32 if type_ == "f32" else np.int64)).item()


def _imported(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError:
        message = f"checking ONNX needs the package {name.partition('.')[0]}"
        raise SetupError(message, "Install it with: pip install onnx onnxruntime") from None
