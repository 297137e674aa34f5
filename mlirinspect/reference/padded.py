"""The reference of a model that now pads the results whose size depended on data."""

from collections.abc import Sequence

import numpy as np

from mlirinspect.ir.arrays import Array
from mlirinspect.records.sizes import Padding
from mlirinspect.records.values import Rounding
from mlirinspect.reference.base import Outputs, Reference, Wrapping
from mlirinspect.reference.inputs import Arrays

COUNT = "rows in use"


def padded(reference: Reference, padding: Padding) -> Reference:
    return _Padded(reference, padding) if padding else reference


class _Padded(Wrapping):
    """Signed integers are padded with -1 and all else with 0. A last output counts the rest."""

    def __init__(self, inner: Reference, padding: Padding) -> None:
        super().__init__(inner)
        self._padding = padding

    def on_example(self) -> Outputs:
        return self._padded(self.inner.with_example(self.example).on_example())

    def on(self, inputs: Arrays) -> Outputs:
        return self._padded(self.inner.on(inputs))

    def rounded_otherwise(self, inputs: Arrays, rounding: Rounding) -> Sequence[Array]:
        return self.inner.rounded_otherwise(inputs, rounding)

    def _padded(self, outputs: Outputs) -> Outputs:
        arrays, names = dict(outputs.arrays), list(outputs.arrays)
        for output, axis, size in self._padding:
            array = arrays[names[output]]
            count, widths = array.shape[axis], [(0, 0)] * array.ndim
            widths[axis] = 0, max(size - count, 0)
            filler = -1 if array.dtype.kind == "i" else 0
            arrays[names[output]] = np.pad(array, widths, constant_values=filler)
        return Outputs(arrays | {COUNT: np.array([count], np.int64)})
