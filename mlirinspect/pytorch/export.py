"""Exports a model as torch-mlir's own `fx.export_and_import` does, but keeps whole call stacks."""

import contextlib
import copy
import io
import logging
import warnings
from collections.abc import Iterator
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

from mlirinspect.pytorch.decompositions import Table, table_for
from mlirinspect.pytorch.internals import set_fields
from mlirinspect.pytorch.model import Model, Prepared
from mlirinspect.pytorch.nodes import lines_inside_blocks, whole_stacks


def export(model: Model) -> Any:
    """Make a decomposed `ExportedProgram` of our own, which the importer may change."""
    table = table_for(model.options.decomposition_table)
    return decompose(trace(model), table)


def trace(model: Model) -> Any:
    """Return the `ExportedProgram` before any decomposition. It may be the user's own."""
    if isinstance(model.module, torch.export.ExportedProgram):
        return model.module
    arguments = model.module, model.args, dict(model.kwargs)
    options = {"dynamic_shapes": model.dynamic_shapes, "strict": model.options.strict}
    with quietly(), whole_stacks():
        try:
            return torch.export.export(*arguments, **options)
        except GuardOnDataDependentSymNode:
            if not (model.workarounds and (own := model.workarounds.exporter())):
                raise
        with lines_inside_blocks():
            return own(*arguments, **options)


def prepare(model: Model, traced: Any) -> Prepared:
    """Decompose the traced model for the importer, with its workarounds if it has some."""
    if model.workarounds:
        return model.workarounds.prepare(traced, model.options.decomposition_table)
    return Prepared({None: decompose(traced, table_for(model.options.decomposition_table))})


def decompose(program: Any, table: Table) -> Any:
    """Make a new program. As in stock torch-mlir, an empty table leaves even in-place ops alone."""
    with quietly(), lines_inside_blocks():
        return program.run_decompositions(table) if table else with_own_graph(program)


def functionalised(program: Any) -> Any:
    """Make a program without in-place ops and inner graphs, and decompose nothing else."""
    with quietly(), lines_inside_blocks():
        return program.run_decompositions({})


def with_own_graph(program: Any) -> Any:
    """Copy the program but not its weights. Importing one of the two leaves the other as it is."""
    twin = copy.copy(program)
    graph = copy.deepcopy(program.graph)
    for node, original in zip(graph.nodes, program.graph.nodes, strict=True):
        # A copy avoids names such as `input`, by which the signature knows its nodes.
        node.name = original.name
    module = torch.fx.GraphModule(program.graph_module, graph)
    module.meta.update(program.graph_module.meta)
    set_fields(twin, graph_module=module, state_dict=dict(program.state_dict))
    return twin


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """torch warns of its own deprecations, and prints the whole graph when an export fails."""
    stderr = contextlib.redirect_stderr(io.StringIO())
    with without_logging(), warnings.catch_warnings(action="ignore"), stderr:
        yield


@contextlib.contextmanager
def without_logging() -> Iterator[None]:
    level = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        yield
    finally:
        logging.disable(level)
