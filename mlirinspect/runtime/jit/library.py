"""The ops that NumPy runs: matmuls and convolutions, and those that only rearrange elements.

They are told by their structure as a `linalg.generic`, and not by name, so every form of them is
covered by one rule. Each indexing map becomes a strided view with one axis for each loop. In a 1-D
convolution `out[x] += image[2 * x + k] * kernel[k]`, the image is viewed with strides (2, 1) and
the kernel with (0, 1). A copy is then such a view and nothing more. A sum of products is one
matrix product of two views, whose axes are grouped by the operands that they appear in.
"""

import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from torch_mlir import ir

from mlirinspect.ir.arrays import RAW_BFLOAT16, Array, DType, raw_dtype_of

Routine = Callable[[Sequence[Array]], list[Array]]
"""A routine takes the operands of an op, and gives its results."""

_RESHAPES = ("tensor.collapse_shape", "tensor.expand_shape")
_SUMS = ("arith.addf", "arith.addi", "complex.add")
_PRODUCTS = ("arith.mulf", "arith.muli", "complex.mul")
_WIDENINGS = ("arith.extf", "arith.extsi")
_EXACT_IN_FLOAT64 = 2**53
_MOST_WINDOW_ELEMENTS = 2**24
"""The overlapping windows of a convolution are copied out in pieces of at most this size."""


class OutOfBounds(Exception):
    """The shapes of an op's operands do not suit its loops."""


def routine_for(op: ir.Operation) -> Routine | None:
    """Return None if the op must be compiled."""
    if op.name == "linalg.generic" and len(op.results) == 1:
        return _generic(op)
    if op.name in _RESHAPES and op.result.type.has_static_shape:
        return partial(_reshape, op.result.type.shape)
    if op.name == "tensor.empty":
        return partial(_empty, op.result.type.shape, _dtype(op.result))
    return None


def _reshape(shape: Sequence[int], operands: Sequence[Array]) -> list[Array]:
    if operands[0].size != math.prod(shape):
        raise OutOfBounds(f"{operands[0].size} elements are given the shape {list(shape)}")
    return [operands[0].reshape(shape)]


def _empty(declared: Sequence[int], dtype: DType, operands: Sequence[Array]) -> list[Array]:
    dynamic = iter(operands)
    shape = [size if size >= 0 else int(next(dynamic)) for size in declared]
    if min(shape, default=0) < 0 or math.prod(shape) * dtype.itemsize > sys.maxsize:
        raise OutOfBounds(f"a tensor gets the shape {shape}")
    return [np.empty(shape, dtype)]


class _Index(NamedTuple):
    """One result of an indexing map: an offset, plus a multiple of each of some loops."""

    offset: int
    steps: dict[int, int]

    @property
    def loop(self) -> int | None:
        """Return the loop whose variable is the whole index, with no offset and no stride."""
        is_plain = not self.offset and list(self.steps.values()) == [1]
        return next(iter(self.steps)) if is_plain else None


@dataclass(frozen=True)
class _Loops:
    maps: Sequence[Sequence[_Index]]
    """Each operand has a map, and the last is the result's."""
    count: int

    @property
    def of_result(self) -> list[int]:
        return [each.loop for each in self.maps[-1] if each.loop is not None]

    def indexing(self, operand: int) -> set[int]:
        return {loop for index in self.maps[operand] for loop in index.steps}

    def sizes(self, operands: Sequence[Array]) -> list[int]:
        sizes: dict[int, int] = {}
        for indices, operand in zip(self.maps, operands, strict=True):
            for index, size in zip(indices, operand.shape, strict=True):
                if (loop := index.loop) is not None and sizes.setdefault(loop, size) != size:
                    raise OutOfBounds(f"one loop runs over {sizes[loop]} and over {size} elements")
        return [sizes[loop] for loop in range(self.count)]

    def view(self, operand: int, array: Array, sizes: Sequence[int]) -> Array:
        if 0 in sizes:
            return np.empty(sizes, array.dtype)
        strides, indices = [0] * self.count, self.maps[operand]
        for index, size, stride in zip(indices, array.shape, array.strides, strict=True):
            reaches = [step * (sizes[loop] - 1) for loop, step in index.steps.items()]
            for end in (index.offset + sum(each(n, 0) for n in reaches) for each in (min, max)):
                if not 0 <= end < size:
                    raise OutOfBounds(f"an index reaches {end} in a dimension of size {size}")
            for loop, step in index.steps.items():
                strides[loop] += step * stride
        corner = array[tuple(slice(index.offset, None) for index in indices)] if indices else array
        return np.lib.stride_tricks.as_strided(corner, sizes, strides, writeable=False)


class _Factor(NamedTuple):
    operand: int
    zero_point: int | None = None


def _generic(op: ir.Operation) -> Routine | None:
    block = op.regions[0].blocks[0]
    [yielded] = block.operations[len(block.operations) - 1].operands
    arguments = list(block.arguments)
    if not (loops := _loops(op.attributes["indexing_maps"])):
        return None
    if len(block.operations) == 1 and len(arguments) == 2 and yielded == arguments[0]:
        return partial(_copy, loops) if len(loops.of_result) == loops.count else None
    if factors := _factors(yielded, arguments):
        is_sum = len(loops.of_result) < loops.count
        # A sum in half precision rounds after each term, which a library would hide.
        dtype = _dtype(yielded)
        has_assertion = not all(len(each.results) for each in list(block.operations)[:-1])
        has_scalars = all(not loops.maps[n] for _, n in factors if n is not None)
        if (
            is_sum
            and has_scalars
            and not has_assertion
            and (dtype.itemsize > 2 or dtype.kind == "i")
        ):
            return lambda operands: [_sum_of_products(loops, factors, operands)]
    return None


def _copy(loops: _Loops, operands: Sequence[Array]) -> list[Array]:
    return [loops.view(0, operands[0], loops.sizes(operands)).transpose(loops.of_result)]


def _factors(total: ir.Value, arguments: list[ir.Value]) -> list[_Factor] | None:
    """Match `out + a * b`, where each factor may be widened and have a zero point taken off."""

    def operands_if(value: ir.Value, names: Sequence[str]) -> list[ir.Value]:
        is_made_so = value not in arguments and getattr(value.owner, "name", "") in names
        return list(value.owner.operands) if is_made_so else []

    def argument(value: ir.Value) -> int | None:
        value = next(iter(operands_if(value, _WIDENINGS)), value)
        is_input = value in arguments[:-1] and str(value.type) != "i1"
        return arguments.index(value) if is_input else None

    def factor(value: ir.Value) -> _Factor | None:
        operand, *zero_point = map(argument, operands_if(value, ["arith.subi"]) or [value])
        return None if operand is None or None in zero_point else _Factor(operand, *zero_point)

    terms = operands_if(total, _SUMS)
    if terms.count(arguments[-1]) != 1:
        return None
    terms.remove(arguments[-1])
    factors = [factor(each) for each in operands_if(terms[0], _PRODUCTS)]
    return [each for each in factors if each] if all(factors) else None


def _sum_of_products(loops: _Loops, factors: Sequence[_Factor], operands: Sequence[Array]) -> Array:
    sizes, initial = loops.sizes(operands), operands[-1]
    summed = [loop for loop in range(loops.count) if loop not in loops.of_result]
    arrays = [_widened(operands[each], initial.dtype) for each, _ in factors]
    arrays = [
        array if zero_point is None else array - operands[zero_point].astype(initial.dtype)
        for array, (_, zero_point) in zip(arrays, factors, strict=True)
    ]
    if initial.dtype.kind == "i":
        largest = (max(-int(each.min(initial=0)), int(each.max(initial=0))) for each in arrays)
        if math.prod(largest) * math.prod(sizes[loop] for loop in summed) < _EXACT_IN_FLOAT64:
            arrays = [each.astype(np.float64) for each in arrays]
    left, right = (
        loops.view(each.operand, x, sizes) for each, x in zip(factors, arrays, strict=True)
    )
    in_left, in_right = (loops.indexing(each.operand) for each in factors)
    batch = [loop for loop in loops.of_result if loop in in_left & in_right]
    columns = [loop for loop in loops.of_result if loop in in_right - in_left]
    rows = [loop for loop in loops.of_result if loop not in in_right]
    if 0 in sizes:
        return initial
    product = _product(left, right, batch, rows, columns, summed)
    if product.dtype != initial.dtype:
        product = product.astype(np.int64).astype(initial.dtype)
    order = [*batch, *rows, *columns]
    result = product.transpose([order.index(loop) for loop in loops.of_result])
    result += initial
    return result


def _widened(array: Array, dtype: DType) -> Array:
    if array.dtype == RAW_BFLOAT16:
        array = np.left_shift(array.view(np.uint16), 16, dtype=np.uint32).view(np.float32)
    return array.astype(dtype, copy=False)


def _product(
    left: Array,
    right: Array,
    batch: list[int],
    rows: list[int],
    columns: list[int],
    summed: list[int],
) -> Array:
    """The result's axes are those of the batch, then the rows, then the columns."""
    order = [*batch, *rows, *columns]
    shape = [left.shape[loop] for loop in order]
    windows = math.prod(left.shape[loop] for loop in (*batch, *rows, *summed))
    loop = max((*batch, *rows), key=left.shape.__getitem__, default=None)
    if (
        windows > _MOST_WINDOW_ELEMENTS
        and len(summed) > 1
        and loop is not None
        and left.shape[loop] > 1
    ):
        halves = zip(*(np.array_split(each, 2, loop) for each in (left, right)), strict=True)
        parts = [_product(a, b, batch, rows, columns, summed) for a, b in halves]
        return np.concatenate(parts, order.index(loop))
    matrices = _matrices(left, batch, rows, summed), _matrices(right, batch, summed, columns)
    product: Array = np.matmul(*matrices).reshape(shape)
    return product


def _matrices(view: Array, batch: list[int], first: list[int], second: list[int]) -> Array:
    """Where the view must be copied, the copy runs along the axes that are nearest in memory."""

    def innermost(loops: list[int]) -> tuple[float, int]:
        moving = ((abs(view.strides[n]), -view.shape[n]) for n in loops if view.shape[n] > 1)
        return min(moving, default=(math.inf, 0))

    if innermost(first) < innermost(second):
        return _matrices(view, batch, second, first).swapaxes(-1, -2)
    kept = [*batch, *first, *second]
    others = [loop for loop in range(view.ndim) if loop not in kept]
    sizes = [math.prod(view.shape[loop] for loop in each) for each in (batch, first, second)]
    first_only = tuple(slice(None if loop in kept else 1) for loop in range(view.ndim))
    return view[first_only].transpose([*kept, *others]).reshape(sizes)


@cache
def _loops(indexing_maps: ir.ArrayAttr) -> _Loops | None:
    """Return None unless every index is linear, and the result's are distinct loops."""
    try:
        maps = [list(map(_linear, each.value.results)) for each in indexing_maps]
    except ValueError:
        return None
    loops = _Loops(maps, indexing_maps[0].value.n_dims)
    plain = {index.loop for indices in maps for index in indices} - {None}
    is_simple = len(set(loops.of_result)) == len(maps[-1]) and len(plain) == loops.count
    return loops if is_simple else None


def _linear(expression: ir.AffineExpr) -> _Index:
    expression = expression.maybe_downcast()
    if isinstance(expression, ir.AffineDimExpr):
        return _Index(0, {expression.position: 1})
    if isinstance(expression, ir.AffineConstantExpr):
        return _Index(expression.value, {})
    if isinstance(expression, ir.AffineAddExpr | ir.AffineMulExpr):
        left, right = _linear(expression.lhs), _linear(expression.rhs)
        if isinstance(expression, ir.AffineAddExpr):
            sums = {
                n: left.steps.get(n, 0) + right.steps.get(n, 0) for n in left.steps | right.steps
            }
            return _Index(left.offset + right.offset, sums)
        if not right.steps:
            steps = {loop: step * right.offset for loop, step in left.steps.items()}
            return _Index(left.offset * right.offset, steps)
    raise ValueError(expression)


def _dtype(value: ir.Value) -> DType:
    dtype = raw_dtype_of(str(value.type))
    assert dtype is not None
    return dtype
