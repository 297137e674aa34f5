"""What the transforms share for reading and editing a graph."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, fx

from mlirinspect.workarounds.rewrites.common import declaration_of, name_of


def call_before(user: fx.Node, op: Any, operand: Any, like: Any, **kwargs: Any) -> fx.Node:
    """Add a call whose result is like the given fake value. It gets its user's place."""
    with user.graph.inserting_before(user):
        node = user.graph.call_function(op, (operand,), kwargs)
    source = operand if user.op == "output" and isinstance(operand, fx.Node) else user
    node.meta = {**source.meta, "val": like, "tensor_meta": None, "unbacked_bindings": None}
    return node


def harmless_operands(op: Any) -> dict[int, int]:
    """Map the place of each operand that can make the op trap to a value with which it cannot."""
    harmless = {"index": 0, "indices": 0, "target": 0}
    if (name := name_of(op)) in ("div", "floor_divide", "fmod", "remainder", "reciprocal"):
        harmless["self" if name == "reciprocal" else "other"] = 1
    parameters = declaration_of(op).arguments if name else ()
    return {n: harmless[each.name] for n, each in enumerate(parameters) if each.name in harmless}


def is_user_input(node: fx.Node) -> bool:
    """The other arguments of a program's graph are its weights, which `edited` has marked."""
    return node.op == "placeholder" and node.meta.get("frozen") is None


def as_arguments(graph: fx.Graph, inputs: Sequence[Any]) -> list[Any]:
    """Give the model's flat inputs the form in which the graph takes them, if it has another."""

    def converted(node: fx.Node, value: Any) -> Any:
        if not isinstance(wanted := node.meta.get("val"), Tensor):
            return value
        if isinstance(value, int | float):
            return torch.tensor(value, dtype=wanted.dtype)
        is_paired = isinstance(value, Tensor) and value.is_complex() and not wanted.is_complex()
        return torch.view_as_real(value.resolve_conj()) if is_paired else value

    arguments = graph.find_nodes(op="placeholder")
    return list(map(converted, arguments[len(arguments) - len(inputs) :], inputs))
