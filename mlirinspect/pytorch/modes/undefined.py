"""Makes PyTorch refuse the operands that its kernels take on trust."""

import contextlib
from collections.abc import Sequence
from typing import Any

import torch

from mlirinspect.pytorch.modes.base import OpMode, arguments_of

_MUST_BE_SORTED = ("sorted_sequence", "boundaries", "offsets", "offs")
_SIZES = ("size", "end", "steps", "repeats", "n", "minlength")
_LARGEST_SIZE = 2**12


def refusing_undefined() -> contextlib.AbstractContextManager[None]:
    """Make an op in this block raise ValueError for operands that should be sorted and are not.

    So does one that takes a large size from the values of a tensor, which could fill the memory.
    """
    return _Guard()


class _Guard(OpMode):
    _has_read_a_large_number = False

    def call(self, op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        self._check(arguments_of(op, args, kwargs))
        result = op(*args, **kwargs)
        if op is torch.ops.aten._local_scalar_dense.default and abs(result) > _LARGEST_SIZE:
            self._has_read_a_large_number = True
        return result

    def _check(self, arguments: dict[str, Any]) -> None:
        for name, value in arguments.items():
            if name in _MUST_BE_SORTED and torch.is_tensor(value) and value.dim():
                order = arguments.get("sorter")
                ordered = value if order is None else value.gather(-1, order)
                if not (ordered[..., :-1] <= ordered[..., 1:]).all():
                    raise ValueError(f"its {name} are not sorted")
            elif name in _SIZES and self._is_too_large(value):
                raise ValueError(f"its {name} is too large to try")

    def _is_too_large(self, size: Any) -> bool:
        if torch.is_tensor(size):
            return bool((size > _LARGEST_SIZE).any())
        sizes = size if isinstance(size, list | tuple) else [size or 0]
        return self._has_read_a_large_number and max(sizes, default=0) > _LARGEST_SIZE
