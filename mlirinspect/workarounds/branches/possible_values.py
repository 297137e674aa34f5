"""Proves that a condition holds for all inputs, where those can take only a few values.

What depends on no input is computed. For anything else, the values that its elements could have are
listed. An elementwise op is applied to that list, and one that only moves or picks elements keeps
it. For example, a mask has [0, 1], so `(1 - mask) * -1e9` has [-1e9, 0], its `> 0` has [False,
False], and `any` of that is False. Any other op ends the proof, and so does a weight, since the
script is to serve other weights too.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, fx
from torch.export import ExportedProgram

from mlirinspect.records.values import Range
from mlirinspect.workarounds.excerpts import with_ancestors
from mlirinspect.workarounds.rewrites.common import name_of

_MOST_VALUES = 64
# fmt: off
_PICKING = {
    "alias", "amax", "amin", "contiguous", "detach", "expand", "flatten", "index", "item",
    "permute", "repeat", "reshape", "select", "slice", "squeeze", "transpose", "unsqueeze", "view",
}
# fmt: on
_ELEMENTWISE = {"__and__", "__or__", "where"}
"""These lack PyTorch's tag for it."""
_CASTING = {"all", "any", "scalar_tensor", "_to_copy"}


class _Possible(NamedTuple):
    values: Tensor
    source: fx.Node
    """Lists with one source are in step: their n-th values occur together in an element."""


def always_holds(
    conditions: Sequence[fx.Node], program: ExportedProgram, ranges: Mapping[str, Range]
) -> bool:
    literals = program.graph_signature.inputs_to_lifted_tensor_constants
    known: dict[fx.Node, Any] = {}
    for node in sorted(with_ancestors(conditions)):
        if node.name in literals:
            known[node] = program.constants[literals[node.name]]
        elif node.op == "placeholder":
            known[node] = _of_input(node, ranges.get(node.name))
        else:
            known[node] = _of_call(node, known)
        if known[node] is None:
            return False
    return all(_listed(known[each]).all() for each in conditions)


def _of_input(node: fx.Node, within: Range | None) -> _Possible | None:
    like = node.meta["val"]
    if not (within and isinstance(like, Tensor)) or like.is_floating_point() or like.is_complex():
        return None
    low, high = within
    if high - low >= _MOST_VALUES:
        return None
    return _Possible(torch.arange(int(low), int(high) + 1).to(like.dtype), node)


def _of_call(node: fx.Node, known: Mapping[fx.Node, Any]) -> Any:
    name, tags = name_of(node.target), getattr(node.target, "tags", ())
    if node.op != "call_function" or torch.Tag.nondeterministic_seeded in tags or "empty" in name:
        return None
    args, kwargs = fx.map_arg((node.args, node.kwargs), known.__getitem__)
    if not any(isinstance(known[each], _Possible) for each in node.all_input_nodes):
        return node.target(*args, **kwargs)
    if torch.Tag.pointwise in tags or name in _ELEMENTWISE:
        return _elementwise(node, known)
    if name in _CASTING and node.meta["val"].numel():
        values = args[0].values.to(node.meta["val"].dtype)
        return _Possible(values, args[0].source if name == "_to_copy" else node)
    if not (picked := _picked_from(name, args)):
        return None
    return _Possible(torch.cat([_listed(each) for each in picked]).unique(), node)


def _picked_from(name: str, args: Sequence[Any]) -> Sequence[Any]:
    """If the op only moves or picks elements, list the operands that they come from."""
    if name == "pad":
        return [torch.ops.aten.pad(_listed(args[0]), [0, 1], "constant", *args[3:])]
    if name == "index_put" and not any(args[3:]):
        masks = (_listed(each) for each in args[1] if each is not None)
        writes_nothing = any(each.dtype == torch.bool and not each.any() for each in masks)
        return [args[0]] if writes_nothing else [args[0], args[2]]
    if name in ("select_scatter", "slice_scatter"):
        return args[:2]
    return args[0] if name == "cat" else args[:1] if name in _PICKING else ()


def _elementwise(node: fx.Node, known: Mapping[fx.Node, Any]) -> _Possible | None:
    """Each source gets an axis of its own, so that the op sees every combination."""
    lists = {n: known[n] for n in node.all_input_nodes if isinstance(known[n], _Possible | Tensor)}
    sources = {n: getattr(each, "source", n) for n, each in lists.items()}
    axes = list(dict.fromkeys(sources.values()))
    spread = {
        n: _listed(each).reshape(-1, *[1] * axes.index(sources[n])) for n, each in lists.items()
    }
    if any(each.numel() > _MOST_VALUES for each in spread.values()):
        return None
    args, kwargs = fx.map_arg((node.args, node.kwargs), lambda n: spread.get(n, known[n]))
    values = node.target(*args, **kwargs)
    if values.dtype != node.meta["val"].dtype:
        return None
    return _Possible(values.unique(), node) if axes[1:] else _Possible(values, axes[0])


def _listed(value: Any) -> Tensor:
    return value.values if isinstance(value, _Possible) else value.unique()
