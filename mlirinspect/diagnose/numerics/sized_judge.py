"""Judges a module that has a static function for each of some sizes of one dimension.

Each function is held to the reference on every kind of generated input. Then come lengths between
the sizes, which are padded with zeros and cut back, just as `workarounds.py` does it. With sizes 16
and 64, those are 1, 2 and 15, and 17, 18 and 63: the most padding, the least, and both parities.

A difference at such a length has one of two causes, which the padded inputs themselves tell apart.
If the function is wrong on them too, it is miscompiled. If not, padding changes the model's result,
as it does for a mean over the sequence.
"""

import contextlib
import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from mlirinspect.diagnose.numerics.judge import Compared, Judge
from mlirinspect.errors import InputError
from mlirinspect.ir.arrays import Array, describe
from mlirinspect.ir.model import Value
from mlirinspect.ir.tensors import TensorType, map_tensor_types
from mlirinspect.pytorch.model import CannotEvaluate
from mlirinspect.records.check_request import CheckRequest
from mlirinspect.records.failure import Failure, Kind
from mlirinspect.records.origin import Origin
from mlirinspect.records.pipeline import SOURCE_STAGE
from mlirinspect.records.sizes import Sizes
from mlirinspect.reference.base import Reference, Shapes
from mlirinspect.reference.generation import InputGenerator, InputSet
from mlirinspect.reference.inputs import Arrays, takes
from mlirinspect.reference.program import Program
from mlirinspect.runtime import Executable, Execution
from mlirinspect.runtime.padding import call_at_size, length_of, padded_to, size_for, with_axes

_PADDED = "padded lengths"


def of_any_size(program: Program) -> Program:
    """Let the arguments have any sizes, so that the judge can say which the run serves."""

    def loosened(tensor: TensorType) -> TensorType:
        return tensor.with_shape((None,) * len(tensor.shape))

    loose = copy.copy(program)
    loose.arguments = [
        Value(each.id, map_tensor_types(each.type, loosened)) for each in program.arguments
    ]
    return loose


class SizedJudge(Judge):
    def __init__(
        self, reference: Reference, request: CheckRequest, sizes: Sizes, *, decides: bool = False
    ) -> None:
        """A judge that `decides` finds out whether padding is right. Any other is told."""
        self.sizes, self._decides = sizes, decides and not sizes.why_not_padded
        # The model itself may refuse such inputs too, and would not say what is served.
        try:
            length = self._length_of(self._as_served(reference.example))
        except ValueError:
            length = 0
        if length not in sizes.values:
            raise self._refusal(reference.example)
        super().__init__(reference, request)

    def require_comparable(self, program: Program, origins: Sequence[Origin]) -> None:
        super().require_comparable(program, origins)
        served = list(self._as_served(self.arguments(self.example, program)).values())
        if not all(map(takes, program.serving(served).arguments, served)):
            raise self._refusal(self.example.inputs)

    def verdict(
        self, program: Program, origins: Sequence[Origin], executable: Executable, runtime: str
    ) -> Compared:
        compared = super().verdict(program, origins, executable, runtime)
        if self._decides and compared.failure and compared.failure.detail == _PADDED:
            self.sizes = replace(
                self.sizes, pads=False, output_axes=(), why_not_padded=compared.failure.message
            )
            self._decides = False
            return self.verdict(program, origins, executable, runtime)
        return compared

    def _input_sets(self, program: Program) -> Iterator[InputSet]:
        yield self.example
        if self.request.example_only:
            return
        generator = InputGenerator(self.reference, self.request.ranges)
        if self._decides or self.sizes.pads:
            yield from self._between_sizes(generator)
        for function in program.by_size:
            yield from generator.resized(function.shapes_for(self.example.inputs)).of_every_kind()

    def _between_sizes(self, generator: InputGenerator) -> Iterator[InputSet]:
        """The first length that the reference accepts gets every kind of input."""
        gaps = [range(low + 1, high) for low, high in pairwise((0, *self.sizes.values))]
        is_first = True
        for length in dict.fromkeys(n for gap in gaps for n in (*gap[:2], *gap[-1:])):
            resized = generator.resized(self._shapes_at(length), self._starts_of_masks())
            for each in resized.of_every_kind(_PADDED) if is_first else resized.at_random(_PADDED):
                if is_first and self._decides:
                    self._suppose_padding(each)
                is_first = False
                yield each

    def _suppose_padding(self, shorter: InputSet) -> None:
        """The axes of an output that move with the length are those to cut back."""
        pairs = zip(*(x.expected.arrays.values() for x in (self.example, shorter)), strict=True)
        axes = (
            tuple(n for n, sizes in enumerate(zip(a.shape, b.shape, strict=False)) if np.ptp(sizes))
            for a, b in pairs
            if a.ndim
        )
        self.sizes = replace(self.sizes, pads=True, output_axes=tuple(axes))

    def _compare(self, given: InputSet, program: Program, executable: Executable) -> Compared:
        served = self._as_served(given.inputs)
        function = program.serving(
            list(self.arguments(replace(given, inputs=served), program).values())
        )
        compared = super()._compare(given, function, self._padding(executable))
        if not compared.failure or served is given.inputs:
            return compared
        with contextlib.suppress(CannotEvaluate):
            padded = InputSet(_PADDED, served, self.reference.on(served))
            if (miscompiled := super()._compare(padded, function, executable)).failure:
                return miscompiled
        length, size = (self._length_of(each) for each in (given.inputs, served))
        message = f"padded from {length} to {size}, {compared.failure.message}"
        return replace(
            compared, failure=Failure(Kind.MISMATCH, message, SOURCE_STAGE, detail=_PADDED)
        )

    def _padding(self, executable: Executable) -> Executable:
        def execute(inputs: Sequence[Array]) -> Execution:
            ended = Execution()

            def call(_: int, padded: list[Array]) -> Sequence[Array]:
                nonlocal ended
                return (ended := executable(padded)).outputs or ()

            sizes = self.sizes
            outputs = call_at_size(call, inputs, sizes.values, sizes.input_axes, sizes.output_axes)
            return replace(ended, outputs=tuple(outputs) or None)

        return execute

    def _as_served(self, inputs: Arrays) -> Arrays:
        """Pad the inputs as a call would. Those of a length that is not padded stay as they are."""
        length, sizes = self._length_of(inputs), self.sizes
        size = size_for(length, sizes.values, pads=sizes.pads)
        if size is None or size == length:
            return inputs
        padded = padded_to(size, list(inputs.values()), sizes.input_axes)
        return dict(zip(inputs, padded, strict=True))

    def _refusal(self, inputs: Arrays) -> InputError:
        given = ", ".join(f"{name} as {describe(array)}" for name, array in inputs.items())
        return InputError(
            f"--inputs has {given}, but the run serves {self.sizes.served}",
            "The other dimensions are as in the example. For more sizes, run `fix` again.",
        )

    def _length_of(self, inputs: Arrays) -> int:
        return length_of(list(inputs.values()), self.sizes.input_axes)

    def _example_with_axes(self) -> Iterator[tuple[str, Array, Sequence[int]]]:
        example = self.example.inputs
        pairs = with_axes(list(example.values()), self.sizes.input_axes)
        return ((name, *pair) for name, pair in zip(example, pairs, strict=True))

    def _shapes_at(self, length: int) -> Shapes:
        return {
            name: tuple(length if axis in axes else n for axis, n in enumerate(array.shape))
            for name, array, axes in self._example_with_axes()
        }

    def _starts_of_masks(self) -> dict[str, tuple[slice, ...]]:
        """Select the first position of each input that looks like a mask, which must stay set.

        Attention to no position at all has no meaning, and spreads over the padding too.
        """
        return {
            name: tuple(slice(1 if axis in axes else None) for axis in range(array.ndim))
            for name, array, axes in self._example_with_axes()
            if axes and array.dtype.kind in "biu" and (array.min(), array.max()) in ((0, 1), (1, 1))
        }
