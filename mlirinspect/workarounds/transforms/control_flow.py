"""Branches and loops, as straight-line code."""

import inspect
import operator
from typing import Any

import torch
from torch import Tensor, fx
from torch.export import ExportedProgram

from mlirinspect.workarounds.applying import edited, replace_node, results_of
from mlirinspect.workarounds.rewrites.any_op import ASSERTIONS
from mlirinspect.workarounds.rewrites.common import (
    Rule,
    in_common_dtype,
    name_of,
    require,
    tensors_in,
)
from mlirinspect.workarounds.transforms.nodes import harmless_operands
from mlirinspect.workarounds.transforms.registry import Transform

MERGES_PATHS = "merges_paths"
"""This annotates each `where` that chooses between the results of two paths."""


@Transform("torch.cond", lambda node: node.target is torch.ops.higher_order.cond)
def both_branches(program: ExportedProgram) -> ExportedProgram:
    """Both branches, and a `where` that chooses between their results."""
    return edited(program, _inline_branches)


def _inline_branches(module: fx.GraphModule) -> None:
    graph = module.graph
    for node in graph.find_nodes(op="call_function", target=torch.ops.higher_order.cond):
        condition, *branches, operands = node.args
        require(isinstance(condition.meta["val"], Tensor), "a tensor as the condition")
        results = []
        for branch, is_first in zip(branches, (True, False), strict=True):
            _inline_branches(body := module.get_submodule(branch.target))
            copies = dict(zip(body.graph.find_nodes(op="placeholder"), operands, strict=True))
            with graph.inserting_before(node):
                results.append(graph.graph_copy(body.graph, copies))
            for inner in body.graph.nodes:
                if inner.op == "get_attr":
                    copies[inner].target = f"{branch.target}.{inner.target}"
                elif inner.op == "call_function":
                    disarm(copies[inner], condition, is_first)
        for user in results_of(node):
            sides = [each[user.args[1]] for each in results]
            require(len({str(each.meta["val"].shape) for each in sides}) == 1, "equal shapes")
            user.replace_all_uses_with(merged := _choice(node, condition, *sides))
            merged.meta["custom"] = merged.meta.get("custom", {}) | {MERGES_PATHS: True}
        for old in (*node.users, node):
            graph.erase_node(old)
    graph.eliminate_dead_code()
    module.delete_all_unused_submodules()


def disarm(node: fx.Node, condition: fx.Node, is_first: bool) -> None:
    """While its branch is not taken, an op that can trap gets the divisor 1 or the index 0."""
    if name_of(node.target) in ASSERTIONS:
        node.graph.erase_node(node)
        return
    is_python = inspect.isroutine(node.target)
    require(is_python or str(node.target).startswith(("aten.", "prims.")), "only PyTorch's own ops")
    for place, harmless in harmless_operands(node.target).items():
        operands: list[fx.Node] = []
        fx.map_arg(node.args[place : place + 1], operands.append)
        for operand in operands:
            if any(each.dtype != torch.bool for each in tensors_in(operand.meta["val"])):
                sides = (operand, harmless) if is_first else (harmless, operand)
                node.replace_input_with(operand, _choice(node, condition, *sides))


def _choice(before: fx.Node, condition: fx.Node, *sides: Any) -> fx.Node:
    def chosen(condition: Tensor, *sides: Any) -> Tensor:
        return torch.where(condition.reshape(()).bool(), *in_common_dtype(*sides))

    with before.graph.inserting_before(before):
        choice = before.graph.call_function(torch.ops.aten.where.self, (condition, *sides))
        # Only a result that is used is traced.
        user = before.graph.call_function(operator.pos, (choice,))
    like = next(each.meta["val"] for each in sides if isinstance(each, fx.Node))
    choice.meta = {**before.meta, "val": like}
    [result] = replace_node(choice, Rule(chosen))[1]
    before.graph.erase_node(user)
    return result


def _is_loop(node: fx.Node) -> bool:
    return str(node.target) in ("map_impl", "scan")


@Transform("a `map` or `scan`", _is_loop)
def unrolled_loops(program: ExportedProgram) -> ExportedProgram:
    """A copy of its body for each step."""
    return edited(program, _unroll_loops)


def _unroll_loops(module: fx.GraphModule) -> None:
    def unrolled(body: Any, carried: Any, sliced: Any, others: Any) -> list[Tensor]:
        steps = []
        for step in range(len(sliced[0])):
            results = body(*carried, *(each[step] for each in sliced), *others)
            carried = results[: len(carried)]
            steps.append(results[len(carried) :])
        return [*carried, *map(torch.stack, zip(*steps, strict=True))]

    for inner in module.children():
        _unroll_loops(inner)
    for node in list(filter(_is_loop, module.graph.nodes)):
        body, *operands = node.args
        # A map is a scan that carries nothing from step to step.
        carried = [()] * (str(node.target) == "map_impl")
        node.args = (module.get_submodule(body.target), *carried, *operands)
        replace_node(node, Rule(unrolled))
    module.graph.eliminate_dead_code()
    module.delete_all_unused_submodules()
    module.recompile()
