"""A PyTorch model as its own reference. Importing this file does not load torch."""

import contextlib
from collections.abc import Sequence
from typing import Any

from mlirinspect.errors import InputError
from mlirinspect.ir.arrays import Array
from mlirinspect.pytorch.model import CannotEvaluate, Model
from mlirinspect.records.values import Rounding
from mlirinspect.reference.base import Outputs, Reference
from mlirinspect.reference.inputs import Arrays


class EagerReference(Reference):
    def __init__(
        self, model: Model, signature: Any, other_shapes: Sequence[Sequence[Any]] = ()
    ) -> None:
        """`other_shapes` lists further shapes that the inputs may have, from `pytorch.sizes`."""
        from mlirinspect.pytorch.eager import EagerModel

        self.model = EagerModel(model, signature)
        self.example, self.scalars, self.ranges = (
            self.model.examples,
            self.model.scalars,
            model.ranges,
        )
        self.other_shapes = [
            dict(zip(self.model.input_names, each, strict=True)) for each in other_shapes
        ]
        # An import that supports mutation returns no state.
        self._unreturned = self.model.state if model.options.experimental_support_mutation else []

    def leaves(self, inputs: Arrays) -> list[Any]:
        return self.model.leaves(inputs)

    def on_example(self) -> Outputs:
        try:
            first, second = (self._call(self.example, contextlib.nullcontext()) for _ in range(2))
        except CannotEvaluate as error:
            hint = "There is no reference for these inputs. Give others with --inputs."
            raise InputError(f"the model fails in eager PyTorch: {error}", hint) from None
        for name, array in first.arrays.items():
            if array.tobytes() != second.arrays[name].tobytes():
                raise InputError(
                    f"PyTorch gives another {name} each time, so there is no reference",
                    "Pass what is random, or kept between calls, into the model as an input.",
                )
        return first

    def on(self, inputs: Arrays) -> Outputs:
        from mlirinspect.pytorch.modes.undefined import refusing_undefined

        return self._call(inputs, refusing_undefined())

    def rounded_otherwise(self, inputs: Arrays, rounding: Rounding) -> Sequence[Array]:
        from mlirinspect.pytorch.modes.rounding import rounding_differently

        with contextlib.suppress(CannotEvaluate):
            return list(self._call(inputs, rounding_differently(rounding)).arrays.values())
        return ()

    def _call(self, inputs: Arrays, mode: contextlib.AbstractContextManager[object]) -> Outputs:
        outputs, changed = self.model.call(inputs, mode)
        returned = {name: each for name, each in outputs.items() if name not in self._unreturned}
        return Outputs(returned, sorted(changed - returned.keys()))
