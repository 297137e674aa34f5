"""Tensors as NumPy arrays and back. Both ways share memory, and both know bf16."""

import warnings
from typing import Any

import numpy as np
import torch

from mlirinspect.ir.arrays import Array, bfloat16, is_bfloat16


def to_numpy(value: Any) -> Array:
    """The value may be a tensor or a Python scalar."""
    if not isinstance(value, torch.Tensor):
        return np.asarray(value)
    plain = value.detach().cpu().resolve_conj().resolve_neg()
    is_bf16 = plain.dtype is torch.bfloat16
    array: Array = plain.view(torch.int16).numpy().view(bfloat16()) if is_bf16 else plain.numpy()
    return array


def to_torch(array: Array) -> Any:
    # torch warns of read-only arrays, to which nothing here writes.
    with warnings.catch_warnings(action="ignore"):
        if is_bfloat16(array.dtype):
            return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
        return torch.from_numpy(array)
