"""Small tensors whose values a trace knows: those from which IR computes its sizes.

ONNX above all keeps sizes in tensors. It reads a shape, picks from it, joins it with constants and
reshapes to the result. Traced as they are, such ops would make each size depend on data. So they
are computed on arrays instead. An array that holds a dynamic size has the dtype `object`.

An op that only moves elements runs on their positions: to join `[seq]` and `[12, 32]`, PyTorch
joins `[0]` and `[1, 2]`, and the result picks from the table `[seq, 12, 32]`.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from mlirinspect.ir.arrays import Array, dtype_of
from mlirinspect.ir.graph import Graph
from mlirinspect.ir.model import Op
from mlirinspect.ir.tensors import is_tensor
from mlirinspect.pytorch.internals import pytree, untraced
from mlirinspect.pytorch.interpreter import call, may_draw, operator_name
from mlirinspect.pytorch.interpreter.dialect_ops import OF_THE_SHAPE, READ_A_NUMBER
from mlirinspect.pytorch.tensors import to_numpy, to_torch

SHAPE = "torch.aten._shape_as_tensor"
_TO_LIST = "torch.prim.tolist"
_SYMBOLS = (torch.SymInt, torch.SymFloat, torch.SymBool)
_MOVE_ELEMENTS = (
    "broadcast_to cat clone expand flatten flip gather index_select permute repeat reshape select "
    "slice squeeze stack tensor_static_info_cast tile to transpose unflatten unsqueeze view"
)
_ON_EACH_ELEMENT: dict[str, Callable[..., Any]] = {
    "add": lambda a, b, alpha: a + alpha * b,
    "sub": lambda a, b, alpha: a - alpha * b,
    "mul": operator.mul,
    "neg": operator.neg,
    # Sizes are not negative, so every way of rounding their quotient down agrees.
    "div": lambda a, b, *_: a // b,
    "remainder": operator.mod,
    "minimum": torch.sym_min,
    "maximum": torch.sym_max,
    "where": lambda condition, a, b: a if condition else b,
    **{name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
}


def ops_behind_numbers(graph: Graph, reads_operands: Callable[[Op], bool]) -> set[Op]:
    """Find the ops that lead to a number which is read from a tensor, and those that read it."""
    readers = (*READ_A_NUMBER, _TO_LIST)
    waiting = [op for op in graph.ops.values() if op.name in readers or reads_operands(op)]
    found = set[Op]()
    while waiting:
        if (op := waiting.pop()) not in found:
            found.add(op)
            if op.name not in (SHAPE, *OF_THE_SHAPE):
                waiting += [*filter(None, map(graph.producer, op.operands)), *op.children]
    return found


def computed_ahead(op: Op, operands: Sequence[Any], graph: Graph) -> list[Any] | None:
    """Return the op's results, or None if they have to be traced."""
    leaves = pytree.tree_leaves(list(operands))
    if op.name == SHAPE:
        return [_array_of(list(operands[0].shape), op)]
    if any(map(torch.is_tensor, leaves)) or not _is_a_function_of_its_operands(op, graph):
        return None
    if not any(map(_is_symbolic, leaves)):
        return _on_arrays(op, operands)
    if op.name in READ_A_NUMBER:
        return [READ_A_NUMBER[op.name](operands[0].item())]
    if op.name == _TO_LIST:
        return [operands[0].tolist()]
    dtype = dtype_of(op.results[0].type)
    if not is_tensor(op.results[0].type) or dtype is None or dtype.kind not in "ib":
        return None
    name = operator_name(op).removeprefix("torch.").split(".")[:2][-1]
    if name in ("NumToTensor", "tensor"):
        return [_array_of(operands[0], op)]
    if name in _ON_EACH_ELEMENT:
        arrays = [np.array(each, object) for each in operands]
        return [_array_of(np.frompyfunc(_ON_EACH_ELEMENT[name], len(arrays), 1)(*arrays), op)]
    only_moves = name in _MOVE_ELEMENTS.split() and dtype.itemsize >= 4
    if only_moves and not any(map(_is_symbolic, pytree.tree_leaves(list(operands[1:])))):
        return [_moved(op, operands)]
    return None


def as_traced(value: Any) -> Any:
    """Turn each known array into a tensor, for an op that is traced."""
    return pytree.tree_map_only(np.ndarray, _tensor_of, value)


def _on_arrays(op: Op, operands: Sequence[Any]) -> list[Any]:
    with untraced():
        results: list[Any] = pytree.tree_map_only(
            torch.Tensor, to_numpy, call(op, as_traced(operands))
        )
    return results


def _is_a_function_of_its_operands(op: Op, graph: Graph) -> bool:
    is_mutable = any(each.type.startswith("!torch.tensor") for each in (*op.operands, *op.results))
    return bool(op.results) and not (is_mutable or "empty" in op.name or may_draw(op, graph))


def _is_symbolic(value: Any) -> bool:
    return isinstance(value, _SYMBOLS) or (isinstance(value, np.ndarray) and value.dtype == object)


def _array_of(elements: Any, op: Op) -> Array:
    """A comparison is decided here, which makes it a condition of the trace."""
    array, dtype = np.array(elements, object), dtype_of(op.results[0].type)
    stays_symbolic = dtype != np.bool_ and any(map(_is_symbolic, array.flat))
    return array if stays_symbolic else array.astype(dtype or np.int64)


def _moved(op: Op, operands: Sequence[Any]) -> Array:
    table: list[Any] = []

    def positions(array: Array) -> Array:
        table.extend(array.reshape(-1).tolist())
        return np.arange(len(table) - array.size, len(table)).reshape(array.shape)

    numbered = pytree.tree_map_only(np.ndarray, positions, operands[0])
    [picked] = _on_arrays(op, [numbered, *operands[1:]])
    return _array_of(np.array(table, object)[picked], op)


def _tensor_of(array: Array) -> Any:
    if array.dtype == object:
        sizes = [torch.full((1,), each, dtype=torch.int64) for each in array.flat]
        return torch.cat(sizes).reshape(array.shape)
    with untraced():
        return to_torch(array.copy())
