"""Has a quantiser round its ties as it is told to."""

import re
from collections.abc import Sequence
from typing import Any

import torch

from mlirinspect.ir.arrays import Array
from mlirinspect.pytorch.internals import pytree
from mlirinspect.pytorch.tensors import to_numpy, to_torch
from mlirinspect.records.values import BreakTies

_QUANTISER = re.compile(r"(?<!de)quantize_per_(tensor|channel|token)")


def with_ties_broken(
    op: Any, args: Sequence[Any], kwargs: dict[str, Any], break_ties: BreakTies
) -> Sequence[Any]:
    """Return the arguments to call the op with. Only those of a quantiser change."""
    if not (_QUANTISER.search(op.name()) and torch.is_tensor(args[0]) and args[0].numel()):
        return args
    x, scale, *others = args

    def quantise(operand: Array) -> Array:
        levels = pytree.tree_leaves(op(to_torch(operand), scale, *others, **kwargs))[0]
        return to_numpy(levels.int_repr() if levels.is_quantized else levels)

    chosen = break_ties(to_numpy(x), float(torch.as_tensor(scale).abs().min()), quantise)
    # A later view may rely on the strides.
    return torch.empty_like(x).copy_(to_torch(chosen)), scale, *others
