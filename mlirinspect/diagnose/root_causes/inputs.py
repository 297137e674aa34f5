"""The inputs of a source, and the ops that depend on each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mlirinspect.ir import roles
from mlirinspect.ir.functions import arguments
from mlirinspect.ir.graph import Graph
from mlirinspect.ir.model import Op, Value
from mlirinspect.ir.tensors import TensorType, tensor_type
from mlirinspect.records.origin import Origin


@dataclass(frozen=True)
class Input:
    """An input is an argument of a public function."""

    name: str
    place: int
    """This is the input's position among all those of the source."""
    value: Value
    function: Op

    @property
    def tensor(self) -> TensorType | None:
        return tensor_type(self.value.type)

    @property
    def element(self) -> str | None:
        return self.tensor.element if self.tensor else None

    @property
    def dynamic_axes(self) -> list["Axis"]:
        shape = self.tensor.shape if self.tensor else ()
        return [Axis(self, dimension) for dimension, size in enumerate(shape) if size is None]


class Axis(NamedTuple):
    input: Input
    dimension: int


def inputs_of(graph: Graph, origins: Sequence[Origin]) -> list[Input]:
    public = [op for op in graph.functions if not roles.attribute(op, "sym_visibility")]
    found: list[Input] = []
    for function in public:
        values = arguments(function)
        names = [name for each in function.origins[:1] for name in origins[each].parameters]
        if len(names) != len(values):
            owner = f" of @{roles.symbol_name(function)}" if len(public) > 1 else ""
            names = [f"argument {number}{owner}" for number in range(len(values))]
        for name, value in zip(names, values, strict=True):
            found.append(Input(name.partition("=")[0], len(found), value, function))
    return found


def dependents(graph: Graph, start: Input, *, same_dtype: bool = False) -> Iterator[Op]:
    """List the input's function, and the ops that take the input or what is computed from it.

    With `same_dtype`, an input is followed only as far as its element type is handed on.
    """

    def hands_on(value: Value) -> bool:
        tensor = tensor_type(value.type)
        return not (same_dtype and tensor and tensor.element != start.element)

    reached = {start.value.id}
    yield start.function
    for op in start.function.walk():
        if any(value.id in reached for value in op.operands):
            yield op
            yield from (inner for callee in graph.symbols_needed([op]) for inner in callee.walk())
            reached.update(value.id for block in op.blocks for value in block.arguments)
        if any(value.id in reached for value in graph.inputs(op)):
            reached.update(value.id for value in op.results if hands_on(value))
