"""Saves the program of a recorded call, with all that a later process needs to load it."""

import contextlib
from pathlib import Path
from typing import Any

import torch

from mlirinspect.pytorch.export import quietly, with_own_graph
from mlirinspect.pytorch.nodes import whole_stack_of
from mlirinspect.pytorch.saved.containers import use_plain_containers
from mlirinspect.pytorch.saved.custom_ops import pack_ops


def save_program(program: Any, file: Path) -> None:
    program = with_own_graph(program)
    for node in program.graph.nodes:
        if stack := whole_stack_of(node):
            node.meta["stack_trace"] = stack
    # A script may have put these into the state dict for the importer, which loading refuses.
    for name in program.graph_signature.non_persistent_buffers:
        program.state_dict.pop(name, None)
    use_plain_containers(program)
    partial = file.with_stem("partial")
    torch.export.save(program, partial, extra_files=pack_ops(program))
    partial.replace(file)


def keep_original(program: Any, file: Path) -> None:
    """Save a model as it was without workarounds, for a later check of its run to compare with.

    Not every program can be saved. Without it, that check refuses other inputs.
    """
    with quietly(), contextlib.suppress(Exception):
        save_program(program, file)
