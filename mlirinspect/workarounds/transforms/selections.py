"""Takes out of a graph the tensors whose sizes depend on values, such as `x[mask]`.

No rewrite of one op can give such a tensor a static size. But in most models it ends in one that
has, as a sum does, or a write back under the mask. Each such end is replaced together with all that
leads to it from static tensors. `rows.py` says how the tensors between are held.
"""

import operator
from collections.abc import Hashable, Mapping
from typing import Any

import torch
from torch import Tensor, fx
from torch.export import ExportedProgram
from torch.fx.experimental.symbolic_shapes import has_free_unbacked_symbols

from mlirinspect.workarounds.applying import edited, replace_node
from mlirinspect.workarounds.rewrites.common import Rule, name_of, require, tensors_in
from mlirinspect.workarounds.transforms.registry import Transform
from mlirinspect.workarounds.transforms.row_formulas import RowCall
from mlirinspect.workarounds.transforms.rows import Rows, open_axes
from mlirinspect.workarounds.transforms.scalars import as_python_would, reads_a_number, unwrapped

_KEEPING_ORDER = ("alias", "clone", "squeeze", "_unsafe_view", "unsqueeze", "view")


def _selects(node: fx.Node) -> bool:
    """Where the model asserts how many elements it selects, the result has a static size."""
    if (name := name_of(node.target)) == "index":
        return any(each and each.meta["val"].dtype == torch.bool for each in node.args[1])
    is_cut = name in ("slice", "split_with_sizes") and any(map(_is_open, node.all_input_nodes))
    return is_cut or name in ("masked_select", "nonzero")


@Transform(
    "a selection whose size depends on values",
    _selects,
    note="What the model computes for the selected rows is computed for all of them.",
)
def selections_as_masks(program: ExportedProgram) -> ExportedProgram:
    """All rows, with a mask of those that count."""
    return edited(program, _mask_selections)


def _mask_selections(module: fx.GraphModule) -> None:
    graph, replaced = module.graph, set[fx.Node]()
    returned = _open_sources(graph.output_node())
    require(not any(map(_selects, returned)), "results whose sizes do not depend on values")
    origins = _origins_of(graph)
    for end in [each for each in graph.nodes if each.users and not _is_open(each)]:
        if any(map(_selects, nodes := [*sorted(_open_sources(end)), end])):
            _replace_end(nodes, origins)
            replaced.update(nodes)
    # The export asserts the bounds of each size, which would keep the selections alive.
    for node in [each for each in graph.nodes if each.op == "call_function" and not each.users]:
        if any(each in replaced or _selects(each) for each in _open_sources(node)):
            graph.erase_node(node)
    graph.eliminate_dead_code()


def _replace_end(nodes: list[fx.Node], origins: Mapping[fx.Node, Hashable]) -> None:
    *_, end = nodes
    static = sorted({each for node in nodes for each in node.all_input_nodes}.difference(nodes))

    def on_all_rows(*operands: Any) -> Any:
        values = dict(zip(static, operands, strict=True))
        for node in nodes:
            args, kwargs = fx.map_arg((node.args, node.kwargs), values.__getitem__)
            values[node] = _computed(node, args, kwargs, origins)
        return values[end]

    with end.graph.inserting_before(end):
        stand_in = end.graph.call_function(end.target, tuple(static))
    stand_in.meta = {**end.meta, "unbacked_bindings": None}
    end.replace_all_uses_with(stand_in)
    replace_node(stand_in, Rule(on_all_rows))


def _computed(node: fx.Node, args: Any, kwargs: Any, origins: Mapping[fx.Node, Hashable]) -> Any:
    """A number that depends on values is kept in a tensor."""
    if node.target is operator.getitem:
        return args[0][args[1]]
    if name_of(node.target) == "sym_size" and isinstance(args[0], Rows):
        rows, dim = args
        return rows.kept.sum() if _is_open(node) else rows.values.shape[dim]
    if reads_a_number(node):
        return unwrapped(*args)
    if not name_of(node.target):
        return as_python_would(node.target, *args)
    return RowCall(node, origins)(*args, **kwargs)


def _is_open(node: fx.Node) -> bool:
    """Tell whether the node is a number that depends on values, or has a size that does."""
    value = node.meta.get("val") if node.op == "call_function" else None
    if isinstance(value, Tensor | list | tuple):
        return any(map(open_axes, tensors_in(value)))
    return bool(has_free_unbacked_symbols(value))


def _open_sources(node: fx.Node) -> set[fx.Node]:
    found, waiting = set[fx.Node](), [node]
    while waiting:
        waiting += (new := set(filter(_is_open, waiting.pop().all_input_nodes)) - found)
        found |= new
    return found


def _origins_of(graph: fx.Graph) -> dict[fx.Node, Hashable]:
    """Give equal origins to nodes with the same elements in the same order, as two `~mask` have."""
    origins: dict[fx.Node, Hashable] = {}
    first_with: dict[Hashable, fx.Node] = {}
    for node in graph.nodes:
        operands, tags = node.all_input_nodes, getattr(node.target, "tags", ())
        if name_of(node.target) in _KEEPING_ORDER:
            origins[node] = origins[node.args[0]]
        elif torch.Tag.pointwise in tags and len(operands) == 1 and not node.is_impure():
            call = str((node.target, fx.map_arg((node.args, node.kwargs), origins.__getitem__)))
            origins[node] = first_with.setdefault(call, node)
        else:
            origins[node] = node
    return origins
