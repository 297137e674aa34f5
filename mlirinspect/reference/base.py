"""The interface to a reference: what computes the values that a compiled model should give."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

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

    @abstractmethod
    def on_example(self) -> Outputs:
        """Raise InputError if there is no result, or none that repeats."""

    @abstractmethod
    def on(self, inputs: Arrays) -> Outputs:
        """Raise CannotEvaluate if the inputs are refused, or if their result is undefined."""

    @abstractmethod
    def rounded_otherwise(self, inputs: Arrays, rounding: Rounding) -> Sequence[Array]:
        """Compute the outputs with other rounding. There are none if that fails."""
