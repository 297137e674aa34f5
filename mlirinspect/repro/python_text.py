"""Writes a function of aten ops as the PyTorch module that it could have come from."""

import re
import struct
from collections.abc import Mapping, Sequence
from typing import TypedDict

from mlirinspect.ir import roles
from mlirinspect.ir.arrays import Array, is_bfloat16
from mlirinspect.ir.functions import arguments, is_return
from mlirinspect.ir.graph import Graph
from mlirinspect.ir.model import Op, Value
from mlirinspect.ir.tensors import TensorType, tensor_type
from mlirinspect.ir.text import unquote

DYNAMIC_SIZE = 8
_DTYPES = {
    "ui8": "uint8",
    "si8": "int8",
    "si16": "int16",
    "si32": "int32",
    "si64": "int64",
    "f16": "float16",
    "f32": "float32",
    "f64": "float64",
    "complex<f16>": "complex32",
    "complex<f32>": "complex64",
    "complex<f64>": "complex128",
    "i1": "bool",
    "bf16": "bfloat16",
}
# The IR has these as the numbers that they are in c10.
_ENUMS = {
    "ScalarType": dict(zip([*range(12), 15], _DTYPES.values(), strict=True)),
    "Layout": {0: "strided"},
    "MemoryFormat": dict(enumerate(["contiguous_format", "preserve_format", "channels_last"])),
}
# What the importer adds around a Python scalar, and will add again.
_IMPLIED = ("torch.prim.NumToTensor.Scalar", "torch.aten.Int.bool", "torch.aten.Float.bool")
_SHAPE_SYMBOLS = ("torch.symbolic_int", "torch.bind_symbolic_shape")
_RENAMED = {
    "aten.size.int": "aten.sym_size.int",
    "aten.index.Tensor_hacked_twin": "aten.index.Tensor",
    "aten.index_put.hacked_twin": "aten.index_put",
}


class Parameter(TypedDict):
    name: str
    type: str
    keyword: bool


class NoScript(Exception):
    """The repro has no form in Python, and the message says why."""

    @property
    def note(self) -> str:
        return f"There is no Python script: {self}."


def operators_in(graph: Graph) -> list[str]:
    return [operator_of(op) for op in calls_in(graph)]


def calls_in(graph: Graph) -> list[Op]:
    return [op for op in graph.work if op.name not in (*_SHAPE_SYMBOLS, *_IMPLIED)]


def operator_of(op: Op) -> str:
    """Name the op as PyTorch does, as in `aten.add.Tensor`."""
    name = unquote(roles.attribute(op, "name") or "") if op.name == "torch.operator" else op.name
    if not re.fullmatch(r"torch\.(aten|prims|prim)\.\w+(\.\w+)?", name, re.ASCII):
        raise NoScript(f"{name} is not an aten op")
    return _RENAMED.get(name := name.removeprefix("torch."), name)


def module_text(graph: Graph, schemas: Mapping[str, Sequence[Parameter]]) -> str:
    """Write the class `Repro`, its example `inputs`, and their `dynamic_shapes`."""
    inputs = [value for function in graph.functions for value in arguments(function)]
    names = {value: f"x{index}" for index, value in enumerate(inputs)}
    body = "\n".join(f"        {line}" for line in forward_lines(graph, schemas, names))
    parameters = ", ".join(["self", *names.values()])
    dynamic = [_dynamic_shape(value) for value in inputs]
    shapes = _tuple(dynamic) if set(dynamic) - {"None"} else "None"
    return (
        f"class Repro(torch.nn.Module):\n    def forward({parameters}):\n{body}\n\n\n"
        f"inputs = {_tuple([_example(value) for value in inputs])}\n"
        f"dynamic_shapes = {shapes}\n"
    )


def forward_lines(
    graph: Graph, schemas: Mapping[str, Sequence[Parameter]], inputs: Mapping[Value, str]
) -> list[str]:
    """Write the body of `forward`. `inputs` has the expression for each argument."""
    if len(graph.functions) != 1 or any(op.regions for op in graph.work):
        raise NoScript("the repro has control flow")
    writer = _Writer(inputs, schemas)
    for op in graph.functions[0].children:
        writer.add(op)
    return writer.lines


class _Writer:
    def __init__(
        self, inputs: Mapping[Value, str], schemas: Mapping[str, Sequence[Parameter]]
    ) -> None:
        self.names = dict(inputs)
        self.lines: list[str] = []
        self._schemas = schemas

    def add(self, op: Op) -> None:
        if op.name in _SHAPE_SYMBOLS:
            return
        operands = [self.names[value] for value in op.operands]
        if is_return(op):
            self.lines.append(f"return {', '.join(operands)}")
        elif roles.is_constant(op.name):
            self.names[op.results[0]] = _constant(op)
        elif op.name == "torch.prim.ListConstruct":
            self.names[op.results[0]] = f"[{', '.join(operands)}]"
        elif op.name == "torch.prim.ListUnpack":
            self.names |= {value: f"{operands[0]}[{i}]" for i, value in enumerate(op.results)}
        elif op.name in _IMPLIED:
            self.names[op.results[0]] = operands[0]
        else:
            call = self._call(operator_of(op), operands)
            names = [f"y{len(self.lines)}{'_' * index}" for index in range(len(op.results))]
            self.names |= dict(zip(op.results, names, strict=True))
            self.lines.append(f"{', '.join(names)} = {call}" if names else call)

    def _call(self, operator: str, operands: Sequence[str]) -> str:
        if len(self._schemas.get(operator, [])) != len(operands) or operator not in self._schemas:
            raise NoScript(f"PyTorch has no {operator} with these operands")
        passed = []
        for parameter, operand in zip(self._schemas[operator], operands, strict=True):
            for enum, members in _ENUMS.items():
                if enum in parameter["type"] and operand.isdecimal() and int(operand) in members:
                    operand = f"torch.{members[int(operand)]}"
            if not parameter["keyword"]:
                passed.append(operand)
            elif operand != "None":
                passed.append(f"{parameter['name']}={operand}")
        return f"torch.ops.{operator}({', '.join(passed)})"


def _constant(op: Op) -> str:
    type_, value = op.results[0].type, roles.constant_value(op) or "None"
    if tensor := tensor_type(type_):
        return _tensor_constant(tensor, value)
    return (
        repr(unquote(value)) if value.startswith('"') else _number(value, type_ == "!torch.float")
    )


def _tensor_constant(tensor: TensorType, value: str) -> str:
    elements = re.fullmatch(r"dense<((?:[-+\d.e,\[\] ]|true|false)+)>", value)
    if not elements:
        raise NoScript("it needs the exact bytes of a constant")
    data = elements[1].replace("true", "True").replace("false", "False")
    maker = f"tensor({data}" if data.startswith("[") else f"full({list(tensor.shape)}, {data}"
    return f"torch.{maker}, dtype={torch_dtype(tensor)})"


def tensor_text(array: Array) -> str:
    """Write the expression that makes a tensor of this array."""
    values = array.astype(float) if is_bfloat16(array.dtype) else array
    data = str(values.tolist())
    if array.dtype.kind == "c":
        data = re.sub(r"\([^()]*\)|-?[\w.+-]+j", lambda each: f'complex("{each[0]}")', data)
    else:
        data = re.sub(r"-?inf|nan", r'float("\g<0>")', data)
    maker = f"tensor({data}" if array.size else f"empty({list(array.shape)}"
    return f"torch.{maker}, dtype=torch.{array.dtype.name})"


def _number(text: str, is_float: bool) -> str:
    if not is_float:
        return text.capitalize()
    number = (
        struct.unpack(">d", bytes.fromhex(text[2:]))[0] if text.startswith("0x") else float(text)
    )
    return f'float("{number}")' if str(number).lstrip("-").isalpha() else str(number)


def _example(value: Value) -> str:
    if value.type == "!torch.int":
        return str(DYNAMIC_SIZE)
    if not (tensor := tensor_type(value.type)):
        raise NoScript(f"torch.export takes no argument of type {value.type}")
    sizes = [DYNAMIC_SIZE if size is None else size for size in tensor.shape]
    return f"torch.ones({sizes}, dtype={torch_dtype(tensor)})"


def _dynamic_shape(value: Value) -> str:
    tensor = tensor_type(value.type)
    if not tensor:
        return "torch.export.Dim.AUTO"
    axes = [f"{axis}: torch.export.Dim.AUTO" for axis, n in enumerate(tensor.shape) if n is None]
    return f"{{{', '.join(axes)}}}" if axes else "None"


def torch_dtype(tensor: TensorType) -> str:
    if tensor.element not in _DTYPES:
        raise NoScript(f"its element type is {tensor.element}")
    return f"torch.{_DTYPES[tensor.element]}"


def _tuple(items: Sequence[str]) -> str:
    return f"({items[0]},)" if len(items) == 1 else f"({', '.join(items)})"
