"""Reductions of sizes and ranks.

The torch dialect's verifier does not check shapes, so a view whose sizes no longer match would
pass it, and fail to lower for a reason of our own making. A size is therefore changed only where
the program treats it as a mere label.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from mlirinspect.diagnose.inference import Inference
from mlirinspect.ir import roles
from mlirinspect.ir.functions import arguments, retype_tensors
from mlirinspect.ir.graph import Graph
from mlirinspect.ir.model import Module, Op, Value
from mlirinspect.ir.tensors import Shape, is_tensor, map_tensor_types, tensor_type

_SMALLEST_SIZE = 2
"""A size of 1 broadcasts, and so means something else."""
_INTEGER = re.compile(r"(?<![\w.#])\d+(?![\w.])")
_NOT_NUMBERS = re.compile(r'"[^"]*"|operandSegmentSizes = array<[^>]*>')


def shrink_sizes(graph: Graph, culprit: Op | None) -> Iterator[Module]:
    """Give free sizes smaller values. Sizes that differ stay different, and above the constants."""
    if any(is_tensor(value.type) and not tensor_type(value.type) for value in _values(graph)):
        return
    constants = _integers(graph)
    sizes = {size for shape in _shapes(_values(graph)) for size in shape if size}
    taken = sizes | constants
    smaller = {}
    for size in sorted(sizes - constants - _bound_sizes(graph, constants)):
        floor = max([_SMALLEST_SIZE, *(each + 1 for each in constants if each < size)])
        if (new := next((n for n in range(floor, size) if n not in taken), None)) is not None:
            smaller[size] = new
            taken = taken - {size} | {new}
    if len(smaller) > 1:
        yield _resized(graph, smaller)
    yield from (_resized(graph, {old: new}) for old, new in smaller.items() if new not in sizes)


class ShrinkRank:
    """This drops a dimension where all tensors have one shape, and no constant names an axis."""

    def __init__(self, inference: Inference) -> None:
        self._inference = inference

    def __call__(self, graph: Graph, culprit: Op | None) -> Iterator[Module]:
        values = [value for op in graph.work for value in _tensors_used(graph, op)]
        shapes = {shape for shape in _shapes(values) if any(size != 1 for size in shape)}
        if len(shapes) != 1 or _integers(graph) - {0}:
            return
        if any(value.type == "!torch.int" for value in _values(graph)):
            return
        [shape] = shapes
        lowest = tuple(size for size in shape if not size) or (max(filter(None, shape)),)
        if len(lowest) < len(shape):
            flat = retype_tensors(
                graph.module, lambda t: t.with_shape(lowest) if t.shape == shape else t
            )
            if self._inference.agrees_with(flat):
                yield flat


def _bound_sizes(graph: Graph, constants: set[int]) -> set[int | None]:
    """Collect sizes that an op computes, or computes with, instead of passing them through."""
    bound: set[int | None] = set()
    for op in graph.work:
        taken = [Counter(shape) for shape in _shapes(_tensors_used(graph, op, results=False))]
        given = [Counter(shape) for shape in _shapes(_tensors_used(graph, op, operands=False))]
        inputs, outputs = ({size for each in side for size in each} for side in (taken, given))
        derived = outputs - inputs - {1}
        bound |= derived
        for size in inputs:
            most_in, most_out = (max((c[size] for c in side), default=0) for side in (taken, given))
            # As a matrix product's inner size: gone from the result, with nothing made of it.
            contracted = sum(size in each for each in taken) > 1 and not (derived or constants)
            if most_in != most_out and not contracted:
                bound.add(size)
    return bound


def _tensors_used(
    graph: Graph, op: Op, *, operands: bool = True, results: bool = True
) -> list[Value]:
    """List the op's operands and results, also those that are packed in lists."""
    values = []
    if operands:
        glue = (each for each in graph.with_context([op]) if roles.prepares_operand(each.name))
        values += [*op.operands, *(value for each in glue for value in each.operands)]
    if results:
        values += [value for each in (op, *graph.unwrappers(op)) for value in each.results]
    return values


def _values(graph: Graph) -> list[Value]:
    inputs = [value for function in graph.functions for value in arguments(function)]
    return inputs + [value for op in graph.ops.values() for value in op.results]


def _shapes(values: Iterable[Value]) -> list[Shape]:
    return [tensor.shape for value in values if (tensor := tensor_type(value.type))]


def _integers(graph: Graph) -> set[int]:
    """Collect the magnitudes of all integers in constants and attributes."""
    texts = (
        f"{op.properties} {op.attributes}" for op in graph.ops.values() if not roles.is_function(op)
    )
    bare = (_NOT_NUMBERS.sub("", map_tensor_types(text, lambda _: "")) for text in texts)
    floats = re.compile(r"\d\.\d+e[-+]\d+")
    return {int(number) for text in bare for number in _INTEGER.findall(floats.sub("", text))}


def _resized(graph: Graph, sizes: dict[int, int]) -> Module:
    return retype_tensors(
        graph.module,
        lambda tensor: tensor.with_shape(
            tuple(size and sizes.get(size, size) for size in tensor.shape)
        ),
    )
