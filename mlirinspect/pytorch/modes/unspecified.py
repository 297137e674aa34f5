"""Where PyTorch leaves a result open, this gives another one that would be just as right."""

from collections.abc import Sequence
from typing import Any

import torch

from mlirinspect.pytorch.internals import schema_of
from mlirinspect.pytorch.modes.base import arguments_of

aten = torch.ops.aten

_OPEN_ORDER_OF_TIES = (aten.sort, aten.topk, aten.kthvalue, aten.median, aten.nanmedian, aten.mode)
_OVERWRITING = ("index_put", "_index_put_impl", "scatter", "index_copy")


def choosing_otherwise(
    op: Any, args: Sequence[Any], kwargs: dict[str, Any], generator: Any, *, casts: bool
) -> Any:
    """Call the op, and choose at random wherever its result is a matter of choice.

    With `casts`, so is what becomes of a float that does not fit its new integer type.
    """
    if op.overloadpacket in _OPEN_ORDER_OF_TIES and len(schema_of(op).returns) == 2:
        return _with_shuffled_ties(op, args, kwargs, generator)
    result = op(*args, **kwargs)
    name = op.overloadpacket.__name__.removesuffix("_")
    if name in _OVERWRITING:
        contested = _written_twice(name, arguments_of(op, args, kwargs))
    elif casts and op is aten._to_copy.default:
        contested = _beyond_an_integer(args[0], result.dtype)
    elif name.startswith("quantize_per_") and op.namespace == "quantized_decomposed":
        # These end in a cast too, but only NaN gets past their clamp.
        factor = 1 / torch.as_tensor(args[1]).reshape(-1)[0].float()
        contested = (args[0].float() * factor).isnan()
    elif name == "choose_qparams":
        # The zero point is a cast of the least element over the scale, which may be NaN.
        is_open = (args[0].min() / result[0]).isnan()
        return result[0], result[1] + is_open * torch.randint(1, 256, (), generator=generator)
    else:
        return result
    if contested is None or not contested.any():
        return result
    others = torch.randint(-(2**62), 2**62, result.shape, generator=generator)
    if result.is_floating_point():
        others = (result.abs() + 1) * others / 2**61
    return result.copy_(torch.where(contested, others.to(result.dtype), result))


def _with_shuffled_ties(
    op: Any, args: Sequence[Any], kwargs: dict[str, Any], generator: Any
) -> Any:
    x, arguments = args[0], arguments_of(op, args, kwargs)
    if arguments.get("stable") or not x.dim() or not x.numel():
        return op(*args, **kwargs)
    dim = arguments.get("dim", -1)
    order = torch.randperm(x.shape[dim], generator=generator)
    if not generator.initial_seed():
        # The reverse order moves something wherever there is a tie.
        order = order.sort(descending=True).values
    values, indices = op(x.index_select(dim, order), *args[1:], **kwargs)
    return values, order[indices]


def _written_twice(name: str, arguments: dict[str, Any]) -> Any:
    """Mark the elements that this op writes more than once, where any of the writes may win."""
    if arguments.get("accumulate") or "reduce" in arguments or "value" in arguments:
        return None
    writes = torch.zeros(arguments["self"].shape, dtype=torch.int32)
    if "indices" in arguments:
        return aten.index_put(writes, arguments["indices"], writes.new_ones(()), True) > 1
    dim, index = arguments["dim"], arguments["index"]
    if name == "scatter":
        return writes.scatter_add(dim, index, writes.new_ones(index.shape)) > 1
    return writes.index_add(dim, index, writes.new_ones(arguments["source"].shape)) > 1


def _beyond_an_integer(x: Any, dtype: Any) -> Any:
    """A float that an integer type cannot hold, NaN included, becomes what the machine likes."""
    if (
        not x.is_floating_point()
        or dtype.is_floating_point
        or dtype.is_complex
        or dtype is torch.bool
    ):
        return None
    info, wide = torch.iinfo(dtype), x.double()
    return ~((wide > float(info.min - 1)) & (wide < float(info.max + 1)))
