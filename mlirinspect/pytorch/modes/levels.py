"""Collects the levels inside a quantised model that runs in eager PyTorch."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from mlirinspect.ir.arrays import Array
from mlirinspect.pytorch.modes.base import OpMode
from mlirinspect.pytorch.tensors import to_numpy

_MAKERS = ("quantize_per", "_to_copy", "convert_element_type")
"""These ops make a quantiser's levels. Casts count, since its rewrite ends in one."""


def levels_made_by(run: Callable[[], object]) -> list[Array]:
    with _Collecting() as mode:
        run()
    return list(map(to_numpy, mode.levels))


class _Collecting(OpMode):
    def __init__(self) -> None:
        super().__init__()
        self.levels: list[torch.Tensor] = []

    def call(self, op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        result = op(*args, **kwargs)
        if op.overloadpacket.__name__.startswith(_MAKERS) and torch.is_tensor(result):
            is_whole = not (
                result.is_floating_point() or result.is_complex() or result.is_quantized
            )
            self.levels += [result] * (is_whole and args[0].is_floating_point())
        return result
