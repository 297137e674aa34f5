"""Transforms of what an export may hold and the importer does not take."""

import torch
from torch import fx
from torch.export import ExportedProgram
from torch.export._remove_effect_tokens_pass import _remove_effect_tokens

from mlirinspect.workarounds.applying import edited, is_in_place
from mlirinspect.workarounds.transforms.nodes import call_before
from mlirinspect.workarounds.transforms.registry import Transform


@Transform(
    "in-place ops and grad-mode blocks",
    lambda node: is_in_place(node) or str(node.target).startswith("wrap_with_"),
)
def functional(program: ExportedProgram) -> ExportedProgram:
    """Ops that return their results, which an empty decomposition table does not ask for."""
    return program.run_decompositions({})


@Transform("calls with side effects", lambda node: str(node.target) == "with_effects")
def without_effects(program: ExportedProgram) -> ExportedProgram:
    """The same calls, without the tokens that keep them in order."""
    return _remove_effect_tokens(edited(program))


def _weights_in_lists(node: fx.Node) -> list[fx.Node]:
    operands = (*node.args, *node.kwargs.values()) if node.op == "call_function" else ()
    listed = (x for each in operands if isinstance(each, list | tuple) for x in each)
    return [x for x in listed if isinstance(x, fx.Node) and x.meta.get("frozen") is not None]


@Transform("a parameter or buffer in a list of tensors", lambda node: bool(_weights_in_lists(node)))
def listed_weights_as_copies(program: ExportedProgram) -> ExportedProgram:
    """A copy of it, which the importer accepts there and the compiler folds away."""
    return edited(program, _copy_listed_weights)


def _copy_listed_weights(module: fx.GraphModule) -> None:
    """The importer puts each weight in the place of its node, but takes only nodes in a list."""
    for node in list(module.graph.nodes):
        for weight in dict.fromkeys(_weights_in_lists(node)):
            copy = call_before(node, torch.ops.aten.clone.default, weight, weight.meta["val"])
            node.replace_input_with(weight, copy)
