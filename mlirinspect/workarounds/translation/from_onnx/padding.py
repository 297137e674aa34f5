"""Static results for a model whose NonMaxSuppression decides how many rows they have.

The node gives all the rows that it could, so what follows it has static sizes. To find the results
that have those rows, the model is run once more with a spare row. In them, the rows that are not in
use are blanked, and a last result counts those that are.
"""

from collections.abc import Sequence
from typing import Any

import torch

from mlirinspect.pytorch.model import CannotEvaluate
from mlirinspect.records.sizes import Padding
from mlirinspect.workarounds.translation.from_onnx.nodes import Node
from mlirinspect.workarounds.translation.from_onnx.nodes.detection import selected_rows
from mlirinspect.workarounds.translation.module import IrModule


class AllRows:
    """As the kernel of the node, this remembers its last count."""

    spare = 0
    count: Any = None

    def __call__(self, node: Node, *operands: Any) -> Any:
        rows, self.count = selected_rows(node, operands, self.spare)
        return rows


class PaddingModule(IrModule):
    padding: Padding = ()

    def find_padding(self, rows: AllRows, example: Sequence[Any]) -> None:
        with torch.no_grad():
            plain, rows.spare = self(*example), 1
            longer, rows.spare = self(*example), 0
        self._rows = rows
        self.padding = tuple(
            (output, axis, size)
            for output, pair in enumerate(zip(plain, longer, strict=True))
            for axis, (size, other) in enumerate(zip(*(x.shape for x in pair), strict=True))
            if size != other
        )
        if len({size for *_, size in self.padding}) > 1:
            raise CannotEvaluate("its results have different numbers of rows to pad")

    def results(self, *inputs: Any) -> tuple[Any, ...]:
        results = list(super().results(*inputs))
        for output, axis, size in self.padding:
            x = results[output]
            is_used = (torch.arange(size) < self._rows.count).reshape(
                -1, *[1] * (x.dim() - axis - 1)
            )
            filler = -1 if x.dtype.is_signed and not x.is_floating_point() else 0
            results[output] = torch.where(is_used, x, torch.full((), filler, dtype=x.dtype))
        return (*results, self._rows.count) if self.padding else tuple(results)
