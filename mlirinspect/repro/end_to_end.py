"""A repro as a case of torch-mlir's end-to-end suite, which passes once the blocker is fixed."""

import re
from collections.abc import Sequence
from itertools import zip_longest

import numpy as np

from mlirinspect.ir.arrays import Array
from mlirinspect.ir.functions import arguments
from mlirinspect.ir.graph import Graph
from mlirinspect.ir.model import Op, Value
from mlirinspect.ir.tensors import TensorType, tensor_type
from mlirinspect.pytorch.schemas import look_up_schemas
from mlirinspect.records.blocker import E2E_TEST
from mlirinspect.records.findings import NewFile
from mlirinspect.repro.example_inputs import example_shape, index_bounds
from mlirinspect.repro.python_text import (
    NoScript,
    Parameter,
    calls_in,
    forward_lines,
    operator_of,
    torch_dtype,
)

_TEST = """\
# For torch_mlir_e2e_test/test_suite/. It passes once the compiled module matches PyTorch.
{caveat}
import torch

from torch_mlir_e2e_test.framework import TestUtils
from torch_mlir_e2e_test.registry import register_test_case
from torch_mlir_e2e_test.annotations import annotate_args, export

# ==============================================================================


class {name}(torch.nn.Module):
    def __init__(self):
        super().__init__()

    @export
    @annotate_args(
        [
{annotations}
        ]
    )
    def forward({parameters}):
{body}


@register_test_case(module_factory=lambda: {name}())
def {name}_basic(module, tu: TestUtils):
{call}
"""
_STATIC_EXPORT = """\
# The fx_importer configs export the example's sizes as static and ignore the -1s below.
# If only dynamic sizes fail, it is the FileCheck test that holds the fix.
"""
_SCALARS = {
    "!torch.int": ("{}.size(0)", TensorType("!torch.vtensor", (None,), "f32")),
    "!torch.float": ("float({})", TensorType("!torch.vtensor", (), "f64")),
    "!torch.bool": ("bool({})", TensorType("!torch.vtensor", (), "i1")),
}
"""The suite passes only tensors, so `forward` takes each scalar out of one."""
_LINE_LENGTH = 88


def end_to_end_test(graph: Graph, culprit: str, known: Sequence[Array] = ()) -> tuple[NewFile, ...]:
    """There is a test only if the graph is straight-line code of PyTorch's ops.

    If inputs are `known` to show the problem, the test's have their shapes and ranges.
    """
    try:
        return (NewFile(E2E_TEST, E2E_TEST, _test_text(graph, culprit, known).encode()),)
    except NoScript:
        return ()


def _test_text(graph: Graph, culprit: str, known: Sequence[Array]) -> str:
    if not (calls := calls_in(graph)):
        raise NoScript("it has no op")
    schemas = _schemas_of(calls)
    inputs = {value: _as_tensor(value) for each in graph.functions for value in arguments(each)}
    names = {value: f"x{index}" for index, value in enumerate(inputs)}
    uses = {
        value: _SCALARS[value.type][0].format(name) if value.type in _SCALARS else name
        for value, name in names.items()
    }
    is_dynamic = any(None in each.shape for each in inputs.values())
    bounds = index_bounds(graph, schemas)
    examples = [
        _example_like(array, tensor)
        if array is not None and array.size and value.type not in _SCALARS
        else _example(tensor, example_shape(value, graph), bounds.get(value))
        for (value, tensor), array in zip_longest(inputs.items(), known)
    ]
    subject = next((op for op in calls if op.name == culprit), calls[-1])
    return _TEST.format(
        caveat=_STATIC_EXPORT * is_dynamic,
        name=_class_name(subject, is_dynamic),
        annotations=_indented(["None,", *map(_annotation, inputs.values())], 12),
        parameters=", ".join(["self", *names.values()]),
        body=_indented(forward_lines(graph, schemas, uses), 8),
        call=_indented(_call("module.forward", examples), 4),
    )


def _schemas_of(calls: Sequence[Op]) -> dict[str, list[Parameter]]:
    """Arithmetic on scalars has no keywords, and it would take an import of torch to look it up."""
    plain = {
        operator_of(op): [Parameter(name="", type="", keyword=False)] * len(op.operands)
        for op in calls
        if op.results and all(each.type in _SCALARS for each in op.results)
    }
    return plain | look_up_schemas({operator_of(op) for op in calls} - plain.keys())


def _as_tensor(value: Value) -> TensorType:
    if value.type in _SCALARS:
        return _SCALARS[value.type][1]
    if not (tensor := tensor_type(value.type)):
        raise NoScript(f"the suite takes no argument of type {value.type}")
    return tensor


def _class_name(op: Op, is_dynamic: bool) -> str:
    """The suite refuses two tests of one name, so the name tells what this one covers."""
    tensors = filter(None, (tensor_type(each.type) for each in op.operands[:1]))
    dtypes = [torch_dtype(each).removeprefix("torch.") for each in tensors]
    words = [*re.split(r"[._]+", operator_of(op)), *dtypes]
    shape = "Dynamic" if is_dynamic else "Static"
    return "".join(word[:1].upper() + word[1:] for word in words) + f"{shape}Module"


def _annotation(tensor: TensorType) -> str:
    sizes = [-1 if size is None else size for size in tensor.shape]
    return f"({sizes}, {torch_dtype(tensor)}, True),"


def _example(tensor: TensorType, shape: Sequence[int], index_bound: int | None) -> str:
    """Integers that are no indices start at 1, since they may be divisors or sizes."""
    if tensor.element == "i1":
        return _random(tensor, shape, "high=2")
    if _is_integer(tensor):
        return _random(tensor, shape, f"high={index_bound}" if index_bound else "low=1")
    return _random(tensor, shape)


def _example_like(array: Array, tensor: TensorType) -> str:
    if _is_integer(tensor):
        return _random(
            tensor, array.shape, f"low={int(array.min())}", f"high={int(array.max()) + 1}"
        )
    values = array.real.astype(float)
    if not (finite := values[np.isfinite(values)]).size:
        return _random(tensor, array.shape)
    low, high = (float(f"{bound:.2g}") for bound in (finite.min(), finite.max()))
    return _random(tensor, array.shape, f"low={low}", f"high={high}")


def _is_integer(tensor: TensorType) -> bool:
    return tensor.element.startswith(("i", "si", "ui"))


def _random(tensor: TensorType, shape: Sequence[int], *limits: str) -> str:
    maker, dtype = "randint" if _is_integer(tensor) else "rand", torch_dtype(tensor)
    cast = "" if dtype in ("torch.float32", "torch.int64") else f".to({dtype})"
    return f"tu.{maker}({', '.join([*map(str, shape), *limits])}){cast}"


def _call(function: str, operands: Sequence[str]) -> list[str]:
    if len(line := f"{function}({', '.join(operands)})") <= _LINE_LENGTH - 4:
        return [line]
    return [f"{function}(", *(f"    {each}," for each in operands), ")"]


def _indented(lines: Sequence[str], columns: int) -> str:
    return "\n".join(" " * columns + line for line in lines)
