"""Reductions of the elements that a mask selects, such as `loss[mask].mean()`.

The size of `x[mask]` depends on the mask's values, and no rewrite of that op alone can change that.
Together with the reduction that follows it, it has a static size. So these are not registered for
an op: the transform `masked_reductions` matches both calls.
"""

from typing import Any

import torch
from torch import Tensor

from mlirinspect.workarounds.rewrites.common import Matched, fill_unless, name_of, require


def reduced_under_mask(op: Any, selection: Matched, dtype: Any = None) -> Tensor:
    x, mask = selection.args
    if name_of(selection.op) == "index":
        require(len(mask) == 1 and mask[0].dtype == torch.bool, "one boolean mask")
        mask = mask[0].reshape(*mask[0].shape, *[1] * (x.dim() - mask[0].dim()))
    x, mask = torch.broadcast_tensors(x.to(dtype or x.dtype), mask)
    if name_of(op) == "sum":
        return fill_unless(mask, x, 0).sum(dtype=dtype)
    wide = torch.promote_types(x.dtype, torch.float32)
    return (fill_unless(mask, x, 0).to(wide).sum() / mask.sum().to(wide)).to(x.dtype)
