"""Evaluates ONNX with its own reference evaluator: a whole model, or one node of an import.

The importer makes each node a `torch.operator`, with the node's attributes under `torch.onnx.`.
"""

import re
import warnings
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from mlirinspect.errors import SetupError
from mlirinspect.ir import roles
from mlirinspect.ir.arrays import Array, MissingData, dtype_of, read_literal, read_number
from mlirinspect.ir.model import Op
from mlirinspect.ir.tensors import tensor_type
from mlirinspect.ir.text import unquote
from mlirinspect.pytorch.model import CannotEvaluate
from mlirinspect.wording import first_line

EVALUATOR = "ONNX's reference evaluator"
RANDOM = ("Random", "Bernoulli", "Multinomial")
"""How the types of the nodes that draw random numbers begin."""
_NONE = "!torch.none"


def node_type(op: Op) -> str | None:
    """As in `Conv`. None if the op is no ONNX node."""
    name = unquote(roles.attribute(op, "name") or '""') if op.name == "torch.operator" else ""
    return name.removeprefix("onnx.") if name.startswith("onnx.") else None


def is_constant(op: Op) -> bool:
    return node_type(op) == "Constant"


# The type is quoted because naming it imports numpy.random, which most runs never need.
def nudged(value: Any, chance: "np.random.Generator") -> Any:
    """Floats off by a step or two in their last place, as other rounding would leave them."""
    if not isinstance(value, np.ndarray) or value.dtype.kind != "f":
        return value
    steps = chance.integers(-2, 3, value.shape) * np.finfo(value.dtype).eps
    return np.asarray(value * (1 + steps), value.dtype)


def run_model(model: Any, inputs: Sequence[Array]) -> dict[str, Array]:
    """`inputs` are for those of the graph that have no initializer."""
    evaluator = _onnx().reference.ReferenceEvaluator
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            results = evaluator(model).run(None, dict(zip(input_names(model), inputs, strict=True)))
    except Exception as error:
        raise CannotEvaluate(first_line(error.__cause__ or error)) from None
    return {each.name: result for each, result in zip(model.graph.output, results, strict=False)}


def input_names(model: Any) -> list[str]:
    initialized = {each.name for each in model.graph.initializer}
    return [each.name for each in model.graph.input if each.name not in initialized]


def evaluate(
    op: Op, operands: Sequence[Any], resources: Mapping[str, str], function: Op
) -> list[Any]:
    """The node's results. `function` holds it, and says which opset it is of."""
    opset = int((roles.attribute(function, "torch.onnx_meta.opset_version") or "0").split()[0])
    try:
        if op.regions:
            raise CannotEvaluate("it has a graph of its own")
        if is_constant(op) and (value := roles.attribute(op, "torch.onnx.value")):
            return [read_literal(value, resources)]
        given = {f"in{n}": np.asarray(each) for n, each in enumerate(operands) if each is not None}
        results = run_model(_model_of(op, given, resources, opset), list(given.values()))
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


def _model_of(op: Op, given: Mapping[str, Array], resources: Mapping[str, str], opset: int) -> Any:
    onnx = _onnx()
    helper = onnx.helper
    node = helper.make_node(
        node_type(op),
        [f"in{n}" if f"in{n}" in given else "" for n in range(len(op.operands))],
        ["" if value.type == _NONE else f"out{n}" for n, value in enumerate(op.results)],
    )
    for name, schema in onnx.defs.get_schema(node.op_type, opset).attributes.items():
        if text := roles.attribute(op, f"torch.onnx.{name}"):
            value = _attribute(text, resources)
            node.attribute.append(helper.make_attribute(name, value, attr_type=int(schema.type)))
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(each.dtype), each.shape)
        for name, each in given.items()
    ]
    outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
    graph = helper.make_graph([node], "node", inputs, outputs)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])


def _attribute(text: str, resources: Mapping[str, str]) -> Any:
    if text.startswith("dense"):
        return _onnx().numpy_helper.from_array(read_literal(text, resources))
    if text.startswith("["):
        return [_attribute(each, resources) for each in re.findall(r'"[^"]*"|[^][,\s][^],]*', text)]
    if text.startswith('"'):
        return unquote(text)
    word, _, type_ = text.partition(" : ")
    return read_number(word, np.dtype(np.float32 if type_ == "f32" else np.int64)).item()


def _onnx() -> ModuleType:
    try:
        import onnx.reference
    except ImportError:
        hint = "Install it with: pip install 'mlirinspect[onnx]'"
        raise SetupError("checking ONNX needs the onnx package", hint) from None
    module: ModuleType = onnx
    return module
