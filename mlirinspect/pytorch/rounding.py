"""Makes PyTorch round differently, to show how much of a result is owed to rounding."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

# Drawing a number for each weight would take longer than the model. A prime suits no shape.
_PATTERN_LENGTH = 4099
_FULL_TYPES = (torch.float32, torch.float64, torch.complex64, torch.complex128)
_FLOAT_TYPES = (torch.float16, torch.bfloat16, *_FULL_TYPES)
_EXACT_OPS = {"neg", "abs", "relu", "clone", "cat", "embedding", "gather", "index", "index_select"}
"""Common ones that only copy, select or change a sign."""
_SHORTER_TYPES = {
    **dict.fromkeys((torch.float32, torch.float64), torch.bfloat16),
    **dict.fromkeys((torch.float16, torch.bfloat16), torch.float8_e5m2),
}


def rounding_differently(seed: int) -> contextlib.AbstractContextManager[None]:
    """Within it, each element that an op returns is off by a step or two in its last place.

    So are the operands of an op that combines elements, which stands for another order of its
    sums. Half types are exempt from that, since PyTorch sums them in float32.

    A number with few digits, such as 3 or 0.5, has most likely not been rounded, and stays. If it
    moved, a `floor` after it would jump, as it does under no compiler.
    """
    return _Jitter(seed)


class _Jitter(TorchDispatchMode):  # type: ignore[misc]
    supports_higher_order_operators = True

    def __init__(self, seed: int) -> None:
        super().__init__()
        self._generator = torch.Generator().manual_seed(seed)

    def __torch_dispatch__(
        self, op: Any, _: object, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if not isinstance(op, torch._ops.OpOverload) or _is_left_alone(op):
            return op(*args, **(kwargs or {}))
        if _combines_elements(op, args):
            args = pytree.tree_map(self._nudging(_FULL_TYPES), args)
        return pytree.tree_map(self._nudging(_FLOAT_TYPES), op(*args, **(kwargs or {})))

    def _nudging(self, dtypes: Sequence[Any]) -> Callable[[Any], Any]:
        return lambda each: (
            self._nudged(each) if torch.is_tensor(each) and each.dtype in dtypes else each
        )

    def _nudged(self, tensor: Any) -> Any:
        size, most = tensor.numel(), 2 if tensor.dtype in _FULL_TYPES else 1
        length = min(size, _PATTERN_LENGTH)
        steps = torch.randint(-most, most + 1, (length,), generator=self._generator)
        pattern = 1 + steps.to(tensor.dtype) * torch.finfo(tensor.dtype).eps
        factors = pattern.repeat(size // _PATTERN_LENGTH + 1)[:size].view(tensor.shape)
        if shorter := _SHORTER_TYPES.get(tensor.dtype):
            factors.masked_fill_(tensor.to(shorter).to(tensor.dtype) == tensor, 1)
        # A later view may rely on the strides.
        return torch.mul(tensor, factors, out=torch.empty_like(tensor))


def _combines_elements(op: Any, args: Sequence[Any]) -> bool:
    is_pointwise = torch.Tag.pointwise in op.tags or op is torch.ops.aten._to_copy.default
    return not is_pointwise or sum(map(torch.is_tensor, args)) > 1


def _is_left_alone(op: Any) -> bool:
    # Unlike the schema, this knows that batch norms write to their running statistics.
    may_write = torch._C._SchemaInfo(op._schema).is_mutable()
    return bool(may_write or op.is_view or op.overloadpacket.__name__ in _EXACT_OPS)
