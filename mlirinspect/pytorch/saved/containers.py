"""Puts dicts and tuples in the place of the classes that hold a program's inputs and outputs.

A `ModelOutput`, a dataclass or a `NamedTuple` can be saved and loaded only where its class is
registered. Its fields become the keys of a dict, so the values keep their names and their order.
"""

import copy
import json
from collections.abc import Sequence
from typing import Any

from mlirinspect.pytorch.internals import pytree, set_fields


def use_plain_containers(program: Any) -> None:
    """Change a shallow copy of a program. Whatever it shares with the original stays as it is."""
    set_fields(program, module_call_graph=[copy.copy(each) for each in program.module_call_graph])
    for call in program.module_call_graph:
        if stock := call.signature:
            call.signature = copy.copy(stock)
            call.signature.in_spec, call.signature.out_spec = (
                pytree.tree_structure(_plain(spec)) for spec in (stock.in_spec, stock.out_spec)
            )
    structure = program.call_spec.in_spec
    if program.example_inputs and structure != pytree.tree_structure(program.example_inputs):
        leaves = pytree.tree_leaves(program.example_inputs)
        # The guards are Python code that reads the inputs by their attributes.
        set_fields(program, example_inputs=pytree.tree_unflatten(leaves, structure), guards_code=[])


def load_structure(text: str) -> Any:
    """Load a pytree's structure, with plain containers if it names an unknown class."""
    try:
        return pytree.treespec_loads(text)
    except NotImplementedError:
        return pytree.tree_structure(_plain_from_json(json.loads(text)[1]))


def _plain(spec: Any) -> Any:
    if spec.is_leaf():
        return 0
    children = [_plain(each) for each in spec.children()]
    return children if spec.type is list else _container(spec.context, children)


def _plain_from_json(node: dict[str, Any]) -> Any:
    if node["type"] is None:
        return 0
    try:
        context = json.loads(node["context"])
    except (TypeError, ValueError):
        context = None
    return _container(context, [_plain_from_json(each) for each in node["children_spec"]])


def _container(context: Any, children: Sequence[Any]) -> Any:
    """`context` is what pytree keeps of a node. Most classes have their field names in there."""
    names = getattr(context, "_fields", context)
    if isinstance(names, list) and names and isinstance(names[0], list):
        names = names[0]  # A dataclass lists the fields that are None apart.
    is_named = isinstance(names, list | tuple) and all(type(each) in (str, int) for each in names)
    if is_named and len(set(names)) == len(children):
        return dict(zip(names, children, strict=True))
    return tuple(children)
