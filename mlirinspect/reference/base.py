"""The interface to a reference: what computes the values that a compiled model should give."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple, Self

from mlirinspect.ir.arrays import Array
from mlirinspect.records.values import PYTORCH, Range, Rounding
from mlirinspect.reference.inputs import Arrays

Shapes = Mapping[str, tuple[int, ...]]


class Outputs(NamedTuple):
    arrays: Arrays
    """The arrays are in the order of the program's results, so changed state comes first."""
    lost_state: Sequence[str] = ()
    """The model changed these as well, but its import does not return them."""


class Reference(ABC):
    name = PYTORCH
    example: Arrays
    is_made_up = False
    """The source has no example of its own."""
    reruns_the_import = False
    """The outputs come from elsewhere, but only the imported IR can be made to round otherwise."""
    ranges: Mapping[str, Range | None] = {}
    """The source knows which values these inputs take. None keeps an input at its example."""
    scalars: Collection[str] = ()
    """These inputs are Python's numbers, whose values an export freezes."""
    other_shapes: Sequence[Shapes] = ()
    """The inputs may have these shapes too, which differ in the dynamic dimensions."""

    def with_example(self, example: Arrays) -> Self:
        other = copy.copy(self)
        other.example = example
        return other

    def leaves(self, inputs: Arrays) -> list[Any]:
        """Turn arrays into the flat inputs of a PyTorch graph."""
        from mlirinspect.pytorch.tensors import to_torch

        return [to_torch(each.copy()) for each in inputs.values()]

    @abstractmethod
    def on_example(self) -> Outputs:
        """Raise InputError if there is no result, or none that repeats."""

    @abstractmethod
    def on(self, inputs: Arrays) -> Outputs:
        """Raise CannotEvaluate if the inputs are refused, or if their result is undefined."""

    @abstractmethod
    def rounded_otherwise(self, inputs: Arrays, rounding: Rounding) -> Sequence[Array]:
        """Compute the outputs with other rounding. There are none if that fails."""


class Wrapping(Reference):
    """A reference that changes what another takes or gives, and is otherwise as that one."""

    def __init__(self, inner: Reference) -> None:
        self.inner, self.name, self.example = inner, inner.name, inner.example
        self.is_made_up, self.reruns_the_import = inner.is_made_up, inner.reruns_the_import
        self.ranges, self.scalars = inner.ranges, inner.scalars
        self.other_shapes = inner.other_shapes
