"""Rewrites that suit ops of any family."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, fx
from torch_mlir.extras.fx_decomp_util import get_decompositions

from mlirinspect.workarounds.rewrites.common import (
    constant,
    is_integer,
    map_tensors,
    name_of,
    require,
    tensors_in,
)
from mlirinspect.workarounds.rewrites.registry import Rank, rewrite

ASSERTIONS = (
    "_assert_async",
    "_assert_scalar",
    "_linalg_check_errors",
    "sym_constrain_range",
    "sym_constrain_range_for_size",
)


@rewrite(rank=Rank.DECOMPOSITION, takes="op")
def decomposed_by_pytorch(op: Any, *args: Any, **kwargs: Any) -> Any:
    """PyTorch's own decomposition."""
    result = get_decompositions([op]).get(op, op.decompose)(*args, **kwargs)
    require(result is not NotImplemented, "an op that PyTorch can decompose")
    return result


@rewrite(rank=Rank.DECOMPOSITION, takes="op")
def custom_op_inlined(op: Any, *args: Any, **kwargs: Any) -> Any:
    """The ops that its own Python function calls."""
    # A kernel tells where it was registered. One in C++ would crash on the tensors of a trace.
    wanted = "an op made with torch.library.custom_op"
    require(op.namespace not in ("aten", "prims"), wanted)
    require("custom_ops.py" in repr(kernel := torch.library.get_kernel(op, "CPU")), wanted)
    return kernel.call_boxed(torch.DispatchKeySet(torch.DispatchKey.CPU), *args, **kwargs)


@rewrite(takes="op")
def primitive_as_aten(op: Any, *args: Any, **kwargs: Any) -> Any:
    """The aten op of the same name."""
    require(op.namespace == "prims" and hasattr(torch.ops.aten, name_of(op)), "a prims op")
    return getattr(torch.ops.aten, name_of(op))(*args, **kwargs)


@rewrite(" ".join([*ASSERTIONS, "_assert_tensor_metadata"]))
def without_assertion(*_: Any, **__: Any) -> None:
    """Nothing."""


@rewrite("empty empty_like empty_permuted empty_strided new_empty new_empty_strided", takes="op")
def empty_as_zeros(op: Any, *args: Any, **kwargs: Any) -> Tensor:
    """Zeros."""
    result = op(*args, **kwargs)
    return torch.zeros(result.shape, dtype=result.dtype)


@rewrite("cat")
def cat_without_empty(tensors: list[Tensor], dim: int = 0) -> Tensor:
    """The same, without the operands that have no elements."""
    kept = [each for each in tensors if each.numel()]
    require(0 < len(kept) < len(tensors), "an empty operand")
    return torch.cat(kept, dim).to(torch.cat(tensors, dim).dtype)


@rewrite(takes="op")
def without_empty_operands(op: Any, *args: Any, **kwargs: Any) -> Any:
    """What it gives when there is nothing to add: its first operand, or a constant."""
    operands = tensors_in((args, kwargs))
    require(not all(each.numel() for each in operands), "an empty operand")
    if name_of(op).startswith(("scatter", "index_put", "put")) and operands[0].numel():
        return operands[0]
    if name_of(op) in ("addmm", "addmv", "addbmm", "baddbmm") and kwargs.get("beta", 1):
        return (operands[0] * kwargs.get("beta", 1)).expand(op(*args, **kwargs).shape)
    require(not any(each.numel() for each in operands), "no other operands")

    def on_zeros() -> Any:
        zeros = map_tensors(lambda x: torch.zeros(x.shape, dtype=x.dtype), (args, kwargs))
        return op(*zeros[0], **zeros[1])

    return constant(on_zeros)


def computed_in(choose: Callable[[Any], Any], op: Any, args: Any, kwargs: Any) -> Any:
    """Cast each operand to the dtype chosen for its own, if any, and the results back."""
    require(any(choose(x.dtype) not in (None, x.dtype) for x in tensors_in(args)), "other dtypes")
    dtypes = iter([each.dtype for each in tensors_in(op(*args, **kwargs))])
    if kwargs.get("dtype"):
        kwargs = {**kwargs, "dtype": choose(kwargs["dtype"]) or kwargs["dtype"]}
    results = op(*map_tensors(lambda x: x.to(choose(x.dtype) or x.dtype), args), **kwargs)
    return map_tensors(lambda x: x.to(next(dtypes)), results)


@rewrite(takes="op")
def in_the_result_dtype(op: Any, *args: Any, **kwargs: Any) -> Any:
    """The same op, on operands that are first cast to one dtype."""
    operands, [result, *_] = tensors_in(args), tensors_in(op(*args, **kwargs)) or [None]
    require(operands and result is not None, "operands and a result")
    is_comparison = result.dtype == torch.bool and len(operands) == 2
    dtype = torch.result_type(*operands) if is_comparison else result.dtype
    require(all(torch.can_cast(each.dtype, dtype) for each in operands), "a wider result")
    return computed_in(lambda _: dtype, op, args, kwargs)


@rewrite(takes="op")
def scalars_as_operands(op: Any, x: Any = None, *args: Any, **kwargs: Any) -> Any:
    """The same op, with a tensor for each Python scalar."""
    require(torch.Tag.pointwise in op.tags and isinstance(x, Tensor), "an elementwise op")
    scalars = [each for each in args if isinstance(each, int | float)]
    require(scalars, "a scalar operand")
    dtype = torch.result_type(x, scalars[0])
    filled = [
        torch.full((), each, dtype=dtype) if isinstance(each, int | float) else each
        for each in args
    ]
    return op.overloadpacket(x.to(dtype), *filled, **kwargs)


@rewrite(takes="op")
def in_int32(op: Any, *args: Any, **kwargs: Any) -> Any:
    """The same op, computed in int32."""
    narrow = (torch.bool, torch.int8, torch.int16)
    return computed_in(dict.fromkeys(narrow, torch.int32).get, op, args, kwargs)


def may_use_floats(op: Any, args: Any, kwargs: Any) -> bool:
    """Floats can stand for integers that the op only compares, or turns into floats anyway."""
    words = ("max", "min", "sort", "topk", "median", "clamp", "relu", "sign", "any", "all")
    results = tensors_in(op(*args, **kwargs))
    return any(each in name_of(op) for each in words) or not any(map(is_integer, results))


@rewrite(takes="op")
def in_float32(op: Any, *args: Any, **kwargs: Any) -> Any:
    """The same op, computed in float32."""
    integers = (torch.int8, torch.int16) * may_use_floats(op, args, kwargs)
    is_on_bools = all(each.dtype == torch.bool for each in tensors_in((args, op(*args, **kwargs))))
    exact = (
        torch.float16,
        torch.bfloat16,
        *integers,
        *[torch.bool] * bool(integers or is_on_bools),
    )
    return computed_in(dict.fromkeys(exact, torch.float32).get, op, args, kwargs)


@rewrite(takes="op")
def on_flat_operands(op: Any, *args: Any, **kwargs: Any) -> Any:
    """The same op, on operands that are broadcast and flattened."""
    require(torch.Tag.pointwise in op.tags, "an elementwise op")
    shape = torch.broadcast_shapes(*(each.shape for each in tensors_in(args)))
    require(any(each.shape != (shape.numel(),) for each in tensors_in(args)), "other shapes")
    return op(*map_tensors(lambda x: x.expand(shape).reshape(-1), args), **kwargs).reshape(shape)


@rewrite(takes="op")
def on_one_element_vectors(op: Any, *args: Any, **kwargs: Any) -> Any:
    """The same op, with a dimension added to the operands that have none."""
    require(any(each.dim() == 0 for each in tensors_in(args)), "an operand without dimensions")
    shapes = iter([each.shape for each in tensors_in(op(*args, **kwargs))])
    results = op(*map_tensors(torch.atleast_1d, args), **kwargs)
    return map_tensors(lambda x: x.reshape(next(shapes)), results)


@rewrite(rank=Rank.LAST_RESORT, takes="op")
def in_float64(op: Any, *args: Any, **kwargs: Any) -> Any:
    """The same op, computed in float64."""
    exact = (torch.float32, *[torch.int32] * may_use_floats(op, args, kwargs))
    return computed_in(dict.fromkeys(exact, torch.float64).get, op, args, kwargs)


@rewrite(rank=Rank.LAST_RESORT, takes="op", assumes="Its integers, results too, are within ±2^53.")
def integers_in_float64(op: Any, *args: Any, **kwargs: Any) -> Any:
    """The same op, computed in float64."""
    wide = (torch.int32, torch.int64)
    return computed_in(dict.fromkeys(wide, torch.float64).get, op, args, kwargs)


def evaluated(node: fx.Node, known: dict[fx.Node, Any]) -> Any:
    if node in known:
        return known[node]
    if node.op == "call_function":
        require(
            torch.Tag.nondeterministic_seeded not in getattr(node.target, "tags", ()), "no chance"
        )
        args, kwargs = fx.map_arg((node.args, node.kwargs), lambda each: evaluated(each, known))
        known[node] = node.target(*args, **kwargs)
    else:
        own = getattr(node.graph.owning_module, node.target) if node.op == "get_attr" else None
        known[node] = node.meta.get("frozen") if own is None else own
        require(not node.meta.get("is_state"), "no buffer that changes")
        require(type(known[node]) in (Tensor, torch.nn.Parameter), "constant operands")
    return known[node]


@rewrite(rank=Rank.FOLDING, takes="node")
def folded(node: fx.Node, *_: Any, **__: Any) -> Any:
    """Its value, which depends on no input."""
    return constant(lambda: evaluated(node, {}))


@rewrite(rank=Rank.NARROWING, assumes="32 bits are enough for its values.", takes="op")
def in_32_bits(op: Any, *args: Any, **kwargs: Any) -> Any:
    """The same op, computed in 32 bits."""
    narrower = {torch.int64: torch.int32, torch.float64: torch.float32}
    return computed_in(narrower.get, op, args, kwargs)
