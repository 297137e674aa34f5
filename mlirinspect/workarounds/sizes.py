"""Makes a static program for each of some sizes. `workarounds.py` gets a copy of what it uses."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch.export import Dim, ExportedProgram, ShapesCollection
from torch.export.graph_signature import InputKind

Lengths = Mapping[tuple[int, int], int]
"""An axis is named by its input's place among the flat inputs, and by its number."""


def at_size(program: ExportedProgram, lengths: Lengths) -> ExportedProgram:
    """Export the program again, with these axes at these lengths. Others stay as they are."""
    structure = program.call_spec.in_spec
    inputs, shapes = structure.flatten_up_to(program.example_inputs), ShapesCollection()
    for place, traced in enumerate(user_inputs(program)):
        if isinstance(traced, Tensor):
            x, dynamic = inputs[place].detach().clone(), {}
            for axis, size in enumerate(traced.shape):
                if length := lengths.get((place, axis)):
                    x = x.index_select(axis, torch.arange(length) % x.shape[axis])
                elif isinstance(size, torch.SymInt):
                    dynamic[axis] = Dim.AUTO
            inputs[place], shapes[x] = x, dynamic
    args, kwargs = structure.unflatten(inputs)
    module = program.module(check_guards=False)
    return torch.export.export(module, args, kwargs, dynamic_shapes=shapes)


def user_inputs(program: ExportedProgram) -> list[Any]:
    """List the traced values of the flat inputs, whose dynamic sizes are symbols."""
    pairs = zip(program.graph.nodes, program.graph_signature.input_specs, strict=False)
    return [node.meta.get("val") for node, spec in pairs if spec.kind is InputKind.USER_INPUT]
