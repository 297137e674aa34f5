"""Finds the axes that `--sizes` names, and what their lengths are at each size."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.export import ExportedProgram

from mlirinspect.errors import InputError, did_you_mean
from mlirinspect.pytorch.model import Model
from mlirinspect.pytorch.sizes import is_allowed
from mlirinspect.pytorch.variations.inputs import dimensions_of
from mlirinspect.records.sizes import Sizes
from mlirinspect.wording import joined
from mlirinspect.workarounds.sizes import Lengths, user_inputs

Axis = tuple[int, int]

_NO_LIMIT = 2**62


@dataclass(frozen=True)
class Dimension:
    sizes: Sizes
    lengths: Mapping[int, Lengths]
    """At each size, the axes that depend on the dimension have these lengths."""

    @classmethod
    def of(cls, wanted: Sizes, model: Model, traced: ExportedProgram) -> "Dimension":
        """Raise InputError if the model has no such dimension, or does not take such a size."""
        inputs = user_inputs(traced)
        dynamic = {
            (place, axis): size.node
            for place, x in enumerate(inputs)
            for axis, size in enumerate(getattr(x, "shape", ()))
            if isinstance(size, torch.SymInt) and size.node.expr.free_symbols
        }
        named = [dynamic[each] for each in _axes_named(wanted.dimension, model, traced, dynamic)]
        # Of `seq` and `2 * seq`, the sizes are those of `seq`.
        own = {n.expr for n in named if n.expr.is_Symbol} or {named[0].expr}
        lengths = {}
        for size in wanted.values:
            symbols = _solved(own, size, wanted.dimension, traced, named[0].shape_env)
            known = {axis: node.expr.subs(symbols) for axis, node in dynamic.items()}
            lengths[size] = {axis: int(n) for axis, n in known.items() if n.is_number}
        exact = [axis for axis, node in dynamic.items() if node.expr in own]
        axes = tuple(
            tuple(axis for at, axis in exact if at == place)
            for place, x in enumerate(inputs)
            if getattr(x, "ndim", 0)
        )
        is_derived = len(exact) < len(lengths[wanted.values[0]])
        why_not = f"the size of another axis is derived from {wanted.dimension}" * is_derived
        return cls(replace(wanted, input_axes=axes, why_not_padded=why_not), lengths)


def _axes_named(
    name: str, model: Model, traced: ExportedProgram, dynamic: Mapping[Axis, Any]
) -> Sequence[Axis]:
    """Any axis can be named as INPUT:AXIS. A saved export has lost the names of its dimensions."""
    if not dynamic:
        hint = "Export it with dynamic_shapes. For a Hugging Face model, add --dynamic seq."
        raise InputError(f"--sizes names '{name}', but the model has no dynamic dimension", hint)
    named = {
        key: found
        for key, axes in dimensions_of(model).items()
        if (found := [each for each in axes if each in dynamic])
    }
    nodes = traced.graph.find_nodes(op="placeholder")[-len(user_inputs(traced)) :]
    numbered = {f"{nodes[place].name}:{axis}": [(place, axis)] for place, axis in dynamic}
    by_place = {f"arg{place}:{axis}": [(place, axis)] for place, axis in dynamic}
    if axes := (by_place | numbered | named).get(name):
        return axes
    if not named and ":" not in name and len({each.expr for each in dynamic.values()}) == 1:
        return list(dynamic)
    choices = list(named or numbered)
    hint = did_you_mean(name, choices) or f"Its dynamic dimensions are {joined(choices)}."
    raise InputError(f"--sizes names '{name}', which is no dynamic dimension of the model", hint)


def _solved(
    sizes: set[Any], size: int, name: str, traced: ExportedProgram, environment: Any
) -> dict[Any, int]:
    """Give the symbols the values at which all these sizes are `size`."""
    # A derived size is linear, as in `8 * k - 1`.
    steps = {s: divmod(size - e.subs(s, 0), e.coeff(s)) for e in sizes for s in e.free_symbols}
    symbols = {symbol: int(value) for symbol, (value, _) in steps.items()}
    if not any(rest for _, rest in steps.values()) and is_allowed(symbols, traced, environment):
        return symbols
    limits = [traced.range_constraints[each] for each in sizes & traced.range_constraints.keys()]
    low = max((each.lower for each in limits), default=1)
    high = min((each.upper for each in limits), default=_NO_LIMIT)
    hint = "The model assumes more of that size, such as that it is a multiple. Give another."
    if not low <= size <= high:
        hint = f"Give sizes from {low}{f' to {high}' if high < _NO_LIMIT else ' on'}."
    raise InputError(f"the model was not exported for {name}={size}", hint)
