"""Transforms of what an export may hold and the importer does not take."""

import torch
from torch import fx
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind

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
    program = edited(program, _call_without_tokens)
    graph, signature = program.graph, program.graph_signature
    results = zip(graph.output_node().args[0], signature.output_specs, strict=True)
    kept = [(result, spec) for result, spec in results if spec.kind is not OutputKind.TOKEN]
    graph.output_node().args = (tuple(result for result, _ in kept),)
    signature.output_specs[:] = [spec for _, spec in kept]
    for node, spec in list(zip(graph.nodes, signature.input_specs, strict=False)):
        if spec.kind is InputKind.TOKEN:
            graph.erase_node(node)
            signature.input_specs.remove(spec)
    program.graph_module.recompile()
    return program


def _call_without_tokens(module: fx.GraphModule) -> None:
    """Each such call takes a token, an op and its operands, and gives a token and the results."""
    graph = module.graph
    for node in [each for each in graph.nodes if str(each.target) == "with_effects"]:
        (token, op, *operands), (_, *values) = node.args, node.meta["val"]
        with graph.inserting_before(node):
            call = graph.call_function(op, tuple(operands), node.kwargs)
        call.meta = {**node.meta, "val": tuple(values) if values[1:] else next(iter(values), None)}
        for pick in list(node.users):
            if pick.args[1] and values[1:]:
                pick.args = (call, pick.args[1] - 1)
            else:
                pick.replace_all_uses_with(call if pick.args[1] else token)
                graph.erase_node(pick)
        graph.erase_node(node)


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
