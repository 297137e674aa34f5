"""Evaluates ops of the torch dialect with PyTorch's own kernels.

An op there is named after its PyTorch operator, and has the operands of that operator's schema.
So this gives the right value at any point of a model, and after any pass that stays in the dialect.
"""

import importlib
import warnings
from collections.abc import Callable, Sequence
from functools import cache, reduce
from typing import Any

import numpy as np
import torch

from mlirinspect.ir import roles
from mlirinspect.ir.arrays import MissingData, Resources, dtype_of, read_literal, read_number
from mlirinspect.ir.graph import Graph
from mlirinspect.ir.model import Op
from mlirinspect.ir.tensors import is_tensor, tensor_type
from mlirinspect.ir.text import unquote
from mlirinspect.pytorch.internals import schema_of
from mlirinspect.pytorch.interpreter.dialect_ops import KERNELS
from mlirinspect.pytorch.model import CannotEvaluate
from mlirinspect.pytorch.tensors import to_numpy, to_torch
from mlirinspect.wording import first_line

_RANDOM_SWITCHES = ("train", "training", "p", "dropout", "dropout_p")


def evaluate(op: Op, operands: Sequence[Any], resources: Resources) -> list[Any]:
    """Return the op's results. Tensors are NumPy arrays here, unless they are quantised."""
    try:
        if roles.is_constant(op.name) and op.name not in KERNELS:
            return [_constant(op, resources)]
        arguments = [_into_torch(*pair) for pair in zip(operands, op.operands, strict=True)]
        with torch.no_grad(), warnings.catch_warnings(action="ignore"):
            results = call(op, arguments)
        return [_as_declared(*pair) for pair in zip(results, op.results, strict=True)]
    except MissingData:
        raise
    except Exception as error:
        message = f"PyTorch cannot evaluate {operator_name(op)}: {first_line(error)}"
        raise CannotEvaluate(message) from None


def call(op: Op, arguments: Sequence[Any]) -> list[Any]:
    """Compute the op on PyTorch's own values, which may be those of a trace."""
    returned = _kernel(operator_name(op))(*arguments)
    unpacks = len(op.results) > 1 or roles.unpacks_list(op.name)
    return list(returned) if unpacks else [returned][: len(op.results)]


def may_draw(op: Op, graph: Graph) -> bool:
    """Tell whether the op is random, and no constant turns that off, as one does for dropout."""
    try:
        if torch.Tag.nondeterministic_seeded not in _operator(name := operator_name(op)).tags:
            return False
    except (AttributeError, RuntimeError, ValueError):
        return False
    parameters = (each.name for each in schema_of(_operator(name)).arguments)
    switches = (v for n, v in zip(parameters, op.operands, strict=False) if n in _RANDOM_SWITCHES)
    return not any(
        producer and roles.is_constant(producer.name) and evaluate(producer, (), {})[0] == 0
        for producer in map(graph.producer, switches)
    )


def operator_name(op: Op) -> str:
    inner = roles.attribute(op, "name") if op.name == "torch.operator" else None
    return unquote(inner) if inner else op.name


def _operator(name: str) -> Any:
    _, namespace, operator, *overload = name.split(".")
    if namespace == "quantized_decomposed":
        importlib.import_module("torch.ao.quantization.fx._decomposed")  # It registers them.
    return reduce(getattr, (namespace, operator, *(overload or ["default"])), torch.ops)


@cache
def _kernel(name: str) -> Callable[..., Any]:
    if name in KERNELS:
        return KERNELS[name]
    try:
        operator = _operator(name)
    except (AttributeError, RuntimeError, ValueError):
        raise LookupError("it has no such operator") from None

    def kernel(*operands: Any) -> Any:
        pairs = list(zip(schema_of(operator).arguments, operands, strict=True))
        keywords = {argument.name: value for argument, value in pairs if argument.kwarg_only}
        return operator(*operands[: len(pairs) - len(keywords)], **keywords)

    return kernel


def _constant(op: Op, resources: Resources) -> Any:
    text, [result] = roles.attribute(op, "value") or "", op.results
    if is_tensor(result.type):
        return read_literal(text, resources)
    if text.startswith('"'):
        return unquote(text)
    word, _, type_ = text.partition(" : ")
    dtype = dtype_of(type_ or result.type)
    assert dtype is not None
    return read_number(word, dtype).item()


def _into_torch(value: Any, declared: Any = None) -> Any:
    if isinstance(value, list | tuple):
        return [_into_torch(item) for item in value]
    if not isinstance(value, np.ndarray):
        return value
    # Scalars come back from compiled code as arrays.
    if declared and not is_tensor(declared.type):
        return value.item()
    # A pipeline may have narrowed them.
    return to_torch(value.astype((declared and dtype_of(declared.type)) or value.dtype, copy=False))


def _as_declared(value: Any, declared: Any = None) -> Any:
    if isinstance(value, list | tuple):
        return [_as_declared(item) for item in value]
    if not isinstance(value, torch.Tensor) or value.is_quantized:
        return value
    array, tensor = to_numpy(value), declared and tensor_type(declared.type)
    if not tensor:
        return array
    sizes = zip(tensor.shape, array.shape, strict=False)
    if len(tensor.shape) != array.ndim or any(size not in (None, own) for size, own in sizes):
        raise ValueError(f"its result has the shape {list(array.shape)}, not {tensor.sizes}")
    return array.astype(dtype_of(declared.type) or array.dtype, copy=False)
