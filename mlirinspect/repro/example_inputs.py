"""Chooses the sizes and index ranges of a repro's example inputs, so that PyTorch accepts them.

The IR keeps no example. A dynamic size is 8, unless the op that takes the input implies another:
a `[?,?]` that is viewed as `[25, 5]` becomes `[125, 1]`.
"""

import math
from collections.abc import Iterator, Mapping, Sequence

from mlirinspect.ir import roles
from mlirinspect.ir.graph import Graph
from mlirinspect.ir.model import Op, Value
from mlirinspect.ir.tensors import Shape, tensor_type
from mlirinspect.repro.python_text import DYNAMIC_SIZE, Parameter, calls_in, operator_of

_RESHAPING = ("view", "view_copy", "_unsafe_view", "reshape")
_BROADCASTING = ("expand", "expand_copy", "broadcast_to")
_INDICES = ("index", "indices", "target")


def example_shape(value: Value, graph: Graph) -> list[int]:
    """An integer argument stands for a size, and is passed as a vector of that length."""
    tensor = tensor_type(value.type)
    shape = tensor.shape if tensor else (DYNAMIC_SIZE,) * (value.type == "!torch.int")
    for user in graph.users(value) if None in shape else ():
        if user.operands[0] == value and graph.is_work(user):
            shape = _as_needed_by(user, shape, graph)
    return [DYNAMIC_SIZE if size is None else size for size in shape]


def _as_needed_by(op: Op, shape: Shape, graph: Graph) -> Shape:
    family = op.name.removeprefix("torch.aten.").partition(".")[0]
    sizes = _integers(op.operands[1], graph) if op.operands[1:] else []
    if family in _RESHAPING and sizes and None in shape:
        wanted = math.prod(DYNAMIC_SIZE if size < 0 else size for size in sizes)
        known = math.prod(size for size in shape if size)
        free = iter([wanted // known if -1 not in sizes else math.lcm(wanted, known) // known])
        return tuple(next(free, 1) if size is None else size for size in shape)
    if family in _BROADCASTING and len(sizes) >= len(shape):
        pairs = zip(shape, sizes[len(sizes) - len(shape) :], strict=True)
        return tuple(target if size is None and target >= 0 else size for size, target in pairs)
    if family == "split_with_sizes" and sizes:
        axis = _integer(op.operands[2], graph) % len(shape)
        return (*shape[:axis], sum(sizes), *shape[axis + 1 :])
    if family == "view_as_complex":
        return (*shape[:-1], 2)
    return shape


def _integers(value: Value, graph: Graph) -> list[int]:
    producer = graph.producer(value)
    items = producer.operands if producer and roles.packs_list(producer.name) else ()
    return [_integer(each, graph) for each in items if each.type == "!torch.int"]


def _integer(value: Value, graph: Graph) -> int:
    """An integer that is no constant is taken for a dynamic size."""
    producer = graph.producer(value)
    return int((producer and roles.constant_value(producer)) or DYNAMIC_SIZE)


def index_bounds(graph: Graph, schemas: Mapping[str, Sequence[Parameter]]) -> dict[Value, int]:
    """An index is in range for any dimension if it is below the smallest of the indexed tensor."""
    bounds: dict[Value, int] = {}
    for op in (each for each in calls_in(graph) if each.operands):
        smallest = max(min(example_shape(op.operands[0], graph), default=1), 1)
        for parameter, operand in zip(schemas.get(operator_of(op), ()), op.operands, strict=False):
            if parameter["name"] in (*_INDICES, "offsets"):
                bound = smallest if parameter["name"] in _INDICES else 1
                bounds |= dict.fromkeys(_sources_of(operand, graph), bound)
    return bounds


def _sources_of(value: Value, graph: Graph) -> Iterator[Value]:
    """Follow an index back through lists and the ops that reshape or cast it."""
    yield value
    if producer := graph.producer(value):
        operands = producer.operands if roles.packs_list(producer.name) else producer.operands[:1]
        yield from (each for operand in operands for each in _sources_of(operand, graph))
