"""Makes PyTorch round differently, to show how much of a result is owed to rounding."""

import contextlib
from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import torch

from mlirinspect.pytorch.internals import overload_name, pytree, schema_of, unchanged_arguments
from mlirinspect.pytorch.modes.base import OpMode
from mlirinspect.pytorch.modes.quantisers import with_ties_broken
from mlirinspect.pytorch.modes.unspecified import choosing_otherwise
from mlirinspect.records.values import Rounding

# Drawing a number for each weight would take longer than the model. A prime suits no shape.
_PATTERN_LENGTH = 4099
_LARGE_OPERAND = 2**16
_FULL_TYPES = (torch.float32, torch.float64, torch.complex64, torch.complex128)
_HALF_TYPES = (torch.float16, torch.bfloat16)
_SHORTER_TYPES = {
    **dict.fromkeys((torch.float32, torch.float64), torch.bfloat16),
    **dict.fromkeys(_HALF_TYPES, torch.float8_e5m2),
}
# fmt: off
_NEVER_ROUND = {
    "abs", "amax", "amin", "argmax", "argmin", "cat", "ceil", "clamp", "clamp_max", "clamp_min",
    "clone", "constant_pad_nd", "embedding", "eq", "flip", "floor", "fmod", "gather", "ge", "gt",
    "index", "index_select", "le", "lt", "masked_fill", "max", "max_pool2d_with_indices", "maximum",
    "min", "minimum", "ne", "neg", "relu", "repeat", "roll", "round", "sign", "sort", "stack",
    "topk", "tril", "triu", "trunc", "_unsafe_view", "where",
}
_ROUND_ONCE = {
    "add", "atan2", "div", "floor_divide", "mul", "pow", "remainder", "rsub", "sub", "_to_copy",
}
_DEFINED_BY_A_DIFFERENCE = {
    "celu", "elu", "hardsigmoid", "log_sigmoid_forward", "_log_softmax", "softplus", "tanh",
    "linalg_householder_product", "linalg_qr",
}
"""The usual formulas of these add or subtract 1, as in `exp(x) - 1`, and so round at that scale."""
# fmt: on
_GATED_BY_A_DIFFERENCE = {"gelu", "gelu_backward", "hardswish", "mish"}
"""These multiply their operand by such a difference, as in `x * (1 + erf(x))`."""
_FULLY_GATED = 8
_MANY_STEPS = ("batch_norm", "grid_sampler")
"""Compilers decompose the ops that have these in their names into long chains of others."""
_NEVER_EXACT = ("_fft_", "linalg_qr", "geqrf", "native_group_norm", "native_layer_norm")
"""These multiply by roots or reciprocals, so they round even operands that have few digits."""
_SCATTERED_SUMS = ("index_add", "index_put", "scatter")
"""Their updates can cancel each other, whatever they are added to."""
_TERMS_PER_STEP = 128
_LONG_SUMS = {"dot", "linalg_vector_norm", "mean", "norm", "std", "sum", "var", "var_mean"}
_SUM_IN_FLOAT32 = {"bmm", "dot", "mm", "mv", "vdot"}
"""Compilers sum the products of half types in float32, as PyTorch does, and round once."""


def rounding_differently(rounding: Rounding) -> contextlib.AbstractContextManager[None]:
    """Make each element that an op returns in this block off by some steps in its last place.

    So are the operands of an op that combines elements, which stands for another order of its sums.
    A number with few digits, such as 3 or 0.5, has most likely not been rounded, and stays. If it
    moved, a `floor` after it would jump, as it does under no compiler.
    """
    return _Jitter(rounding)


class _Jitter(OpMode):
    def __init__(self, rounding: Rounding) -> None:
        super().__init__()
        self._rounding = rounding
        self._generator = torch.Generator().manual_seed(rounding.seed)

    def call(self, op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        name = op.overloadpacket.__name__
        if not self._rounding.steps:
            return self._call_once(op, args, kwargs)
        if out_of_place := _out_of_place(op):
            return args[0].copy_(self.call(out_of_place, args, kwargs))
        if name in _SUM_IN_FLOAT32 and args[0].dtype in _HALF_TYPES and len(args) == 2:
            wide = self.call(op, [each.float() for each in args], kwargs)
            return self._nudged(wide.to(args[0].dtype))
        returns_an_operand = any(each.alias_info for each in schema_of(op).returns)
        rounds = not (returns_an_operand or name in _NEVER_ROUND)
        if rounds and _combines_elements(op, args, kwargs):
            args = self._nudged_operands(op, args)
        result, terms = self._call_once(op, args, kwargs), 1
        is_approximated = self._rounding.approximates and name in ("erf", "sigmoid")
        if is_approximated or name in _DEFINED_BY_A_DIFFERENCE | _GATED_BY_A_DIFFERENCE:
            self._round_at_unit_scale(pytree.tree_leaves(result)[0], name, args[0])
        if self._rounding.is_thorough and name in _LONG_SUMS:
            terms = args[0].numel() // max(pytree.tree_leaves(result)[0].numel(), 1)
        nudged = partial(self._nudged, terms=terms)
        return pytree.tree_map_only(_is_float, nudged, result) if rounds else result

    def _call_once(self, op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if self._rounding.break_ties:
            args = with_ties_broken(op, args, kwargs, self._rounding.break_ties)
        if not self._rounding.varies_choices:
            return op(*args, **kwargs)
        return choosing_otherwise(
            op, args, kwargs, self._generator, casts=self._rounding.is_thorough
        )

    def _round_at_unit_scale(self, result: Any, name: str, operand: Any) -> None:
        errors = self._errors(result, Rounding(0).most_steps(result.dtype in _HALF_TYPES))
        is_gated = name in _GATED_BY_A_DIFFERENCE
        result += errors * operand.abs().clamp(max=_FULLY_GATED) if is_gated else errors

    def _nudged_operands(self, op: Any, args: Sequence[Any]) -> list[Any]:
        """Once an activation has moved, nudging the weights too would only cost time."""
        # PyTorch keeps the steps inside an op in float32, but a compiler may round each to half.
        moves_halves = self._rounding.is_thorough or any(each in op.name() for each in _MANY_STEPS)
        dtypes = _FULL_TYPES + _HALF_TYPES * moves_halves
        read = (n for n in unchanged_arguments(op) if n < len(args) and _is_float(args[n]))
        places = [n for n in read if args[n].dtype in dtypes]
        nudged, has_moved, name = list(args), False, op.overloadpacket.__name__
        for place in sorted(places, key=lambda n: args[n].numel()):
            is_large = (x := args[place]).numel() > _LARGE_OPERAND
            if not (is_large and has_moved) or name.startswith(_SCATTERED_SUMS):
                nudged[place] = self._nudged(x, spares_short=not name.startswith(_NEVER_EXACT))
                has_moved |= x.dim() > 1 and 2 * int((nudged[place] != x).sum()) > x.numel()
        return nudged

    def _nudged(self, tensor: Any, terms: int = 1, spares_short: bool = True) -> Any:
        """A sum that is taken term by term drops more of each term the longer it gets."""
        if tensor.is_complex():
            # Each part is rounded by itself.
            parts = torch.view_as_real(tensor.resolve_conj())
            return torch.view_as_complex(self._nudged(parts, terms, spares_short=False))
        is_half = tensor.dtype in _HALF_TYPES
        steps = max(self._rounding.most_steps(is_half), 0 if is_half else terms // _TERMS_PER_STEP)
        errors = self._errors(tensor, steps)
        if spares_short and (shorter := _SHORTER_TYPES.get(tensor.dtype)):
            errors.masked_fill_(tensor.to(shorter).to(tensor.dtype) == tensor, 0)
        # A later view may rely on the strides.
        nudged = torch.mul(tensor, errors.add_(1), out=torch.empty_like(tensor))
        # The least float, as a mask has it, must not become an infinity.
        return torch.where(nudged.isinf(), tensor, nudged, out=nudged)

    def _errors(self, tensor: Any, most: int) -> Any:
        size = tensor.numel()
        length = min(size, _PATTERN_LENGTH)
        steps = torch.randint(-most, most + 1, (length,), generator=self._generator)
        pattern = steps.to(tensor.dtype) * torch.finfo(tensor.dtype).eps
        return pattern.repeat(size // _PATTERN_LENGTH + 1)[:size].view(tensor.shape)


def _is_float(value: Any) -> bool:
    is_dense = torch.is_tensor(value) and value.layout is torch.strided
    return bool(is_dense and value.dtype in _FULL_TYPES + _HALF_TYPES)


def _combines_elements(op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    if any(torch.is_tensor(each) and each.is_complex() for each in args):
        return True
    if op.overloadpacket.__name__ in _ROUND_ONCE and kwargs.get("alpha", 1) == 1:
        return False
    return torch.Tag.pointwise not in op.tags or sum(map(torch.is_tensor, args)) > 1


@cache
def _out_of_place(op: Any) -> Any:
    """Return `elu` for `elu_`, and None for what is no elementwise op in place."""
    name = op.overloadpacket.__name__
    is_in_place = op.namespace == "aten" and name.endswith("_")
    packet = getattr(torch.ops.aten, name[:-1], None) if is_in_place else None
    twin = getattr(packet, overload_name(op), None)
    return twin if twin and (torch.Tag.pointwise in twin.tags or name == "hardswish_") else None
