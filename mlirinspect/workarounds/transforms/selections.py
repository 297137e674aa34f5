"""Reductions of the elements that a mask selects, such as `loss[mask].mean()`.

The size of `x[mask]` depends on the mask's values, and no rewrite of that op alone can change that.
Together with the reduction that follows it, it has a static size.
"""

from typing import Any

import torch
from torch import Tensor, fx
from torch.export import ExportedProgram

from mlirinspect.workarounds.applying import edited, replace_node
from mlirinspect.workarounds.rewrites.common import Matched, Rule, fill_unless, name_of, require
from mlirinspect.workarounds.transforms.registry import Transform

_SELECTIONS = ("index", "masked_select")


def _reduces_a_selection(node: fx.Node) -> bool:
    if str(node.target) not in ("aten.sum.default", "aten.mean.default"):
        return False
    selection = node.args[0]
    if name_of(selection.target) not in _SELECTIONS:
        return False
    return any(n.meta["val"].dtype == torch.bool for n in selection.all_input_nodes[1:])


@Transform("a sum or mean of `x[mask]`", _reduces_a_selection, drops_checks=False)
def masked_reductions(program: ExportedProgram) -> ExportedProgram:
    """A sum of all elements, with zeros where the mask is not set."""
    return edited(program, _reduce_under_masks)


def _reduce_under_masks(module: fx.GraphModule) -> None:
    for node in list(filter(_reduces_a_selection, module.graph.nodes)):
        replace_node(node, Rule(reduced_under_mask, "op", fed_by=(" ".join(_SELECTIONS),)))
    # The export asserts the bounds of a selection's size, which would keep the selection alive.
    module.graph.eliminate_dead_code(lambda n: n.is_impure() and not _only_checks_a_size(n))


def _only_checks_a_size(node: fx.Node) -> bool:
    if name_of(node.target) != "_assert_scalar" or not isinstance(node.args[0], fx.Node):
        return False
    sizes = [each for each in node.args[0].all_input_nodes if name_of(each.target) == "sym_size"]
    selections = (each.args[0] for each in sizes if name_of(each.args[0].target) in _SELECTIONS)
    return any(all(name_of(n.target) == "sym_size" for n in each.users) for each in selections)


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
