"""What the rewrites of several families share."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor
from torch.fx.node import map_aggregate
from torch.fx.operator_schemas import get_signature_for_torch_op

Takes = Literal["", "op", "node"]


class Rule(NamedTuple):
    """A function that replaces a call, and what it takes besides the call's arguments."""

    function: Callable[..., Any]
    takes: Takes = ""
    """The function gets the op, or its FX node, before the arguments."""
    fed_by: tuple[str, ...] = ()
    """These ops must make the first operands. The function gets those calls in their place."""


class Matched(NamedTuple):
    """The call that makes an operand, which a rule replaces together with its user."""

    op: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


def require(condition: object, what: str) -> None:
    if not condition:
        raise NotImplementedError(f"it needs {what}")


def tensors_in(values: Any) -> list[Tensor]:
    found: list[Tensor] = []
    map_tensors(found.append, values)
    return found


def map_tensors(function: Callable[[Tensor], Any], values: Any) -> Any:
    return map_aggregate(values, lambda x: function(x) if isinstance(x, Tensor) else x)


def constant(compute: Callable[[], Any]) -> Any:
    """Compute tensors now, so that they go into the graph as literals."""
    # PyTorch traces only the thread on which the trace began.
    with ThreadPoolExecutor(1) as untraced:
        values = untraced.submit(lambda: map_tensors(lambda x: x.detach().contiguous(), compute()))
    return map_tensors(torch.ops.aten.lift_fresh_copy, values.result())


def declaration_of(op: Any) -> Any:
    """Get an op's schema by PyTorch's public interface, which is all that a script may use."""
    return get_signature_for_torch_op(op, return_schemas=True)[1][0]


def floating(x: Tensor) -> Tensor:
    """Promote the operand as PyTorch does for a function such as `sin`."""
    require(not x.is_complex(), "real numbers")
    return full_precision(x if x.is_floating_point() else x.float())


def full_precision(x: Tensor) -> Tensor:
    """Decline 16-bit floats, which PyTorch computes in float32. `in_float32` does so too."""
    require(x.dtype not in (torch.float16, torch.bfloat16), "floats of at least 32 bits")
    return x


def is_number(x: Tensor) -> Tensor:
    """Find what is not NaN. `x == x` would say the same, but compilers fold it to True."""
    return ~(x != x)


def is_integer(x: Any) -> bool:
    if isinstance(x, Tensor):
        return not (x.is_floating_point() or x.is_complex())
    return isinstance(x, int)


def in_common_dtype(x: Any, y: Any) -> tuple[Tensor, Tensor]:
    """Promote two operands as PyTorch does, and make a tensor of a Python number."""
    dtype = torch.result_type(x, y)
    x, y = (
        z.to(dtype) if isinstance(z, Tensor) else torch.full((), z, dtype=dtype) for z in (x, y)
    )
    return x, y


def extreme(dtype: torch.dtype, *, highest: bool) -> float:
    if dtype.is_floating_point:
        return math.inf if highest else -math.inf
    if dtype == torch.bool:
        return highest
    return int(torch.iinfo(dtype).max if highest else torch.iinfo(dtype).min)


def fill_unless(keep: Tensor, x: Tensor, value: float) -> Tensor:
    return torch.where(keep, x, torch.full((), value, dtype=x.dtype))


def padded(x: Tensor, dim: int, before: int, after: int, value: float = 0) -> Tensor:
    """Add that many elements on each side of one dimension. A negative number crops."""
    start, stop = max(-before, 0), x.shape[dim] - max(-after, 0)
    shape = list(x.shape)
    parts = [x.narrow(dim, start, stop - start) if min(before, after) < 0 else x]
    for place, count in ((0, before), (2, after)):
        if count > 0:
            shape[dim] = count
            parts.insert(place, torch.full(shape, value, dtype=x.dtype))
    return torch.cat(parts, dim) if len(parts) > 1 else parts[0]


def per_axis(values: Sequence[int] | int, axes: int) -> list[int]:
    """Repeat a kernel size or stride that is given once for all axes."""
    listed = [values] if isinstance(values, int) else list(values)
    return listed * axes if len(listed) == 1 else listed


def name_of(op: Any) -> str:
    """The name of `aten.sort.stable` is "sort". What is no PyTorch op has an empty name."""
    return str(op.overloadpacket.__name__) if hasattr(op, "overloadpacket") else ""
