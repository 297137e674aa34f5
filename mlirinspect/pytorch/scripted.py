"""Finds out what a user's `workarounds.py` hands to torch-mlir's importer.

The script's own `export_and_import` runs, just as in the user's project, and is stopped where it
calls torch-mlir's. So the run has the very program and legal ops that the project would compile.
"""

from collections.abc import Callable, Mapping
from typing import Any
from unittest import mock

import torch
import torch_mlir.fx

from mlirinspect.errors import InputError
from mlirinspect.pytorch.decompositions import table_for
from mlirinspect.pytorch.export import decompose, quietly, trace, with_own_graph
from mlirinspect.pytorch.model import Model, Prepared
from mlirinspect.pytorch.nodes import lines_inside_blocks

_CONTRACT = (
    "It needs `export_and_import(program)`, which calls torch_mlir.fx.export_and_import, "
    "or `apply(program)`, which returns an ExportedProgram. `mlirinspect fix` writes such a file."
)


class _ReachedImporter(BaseException):
    """This is no Exception, so that the script's own handlers let it pass."""


def _stop(*args: Any, **kwargs: Any) -> None:
    raise _ReachedImporter(args, kwargs)


def prepared_by(
    name: str, execute: Callable[[], Mapping[str, Any]], traced: Any, chosen_table: Any
) -> Prepared:
    """`execute` runs the script, and returns what it defines."""
    table = {} if chosen_table is None else {"decomposition_table": table_for(chosen_table)}
    # A script may edit the program in place, and the original must stay the reference.
    program = with_own_graph(traced)
    with quietly(), lines_inside_blocks():
        with mock.patch.object(torch_mlir.fx, "export_and_import", _stop):
            names = execute()
            if callable(own := names.get("export_and_import")) and own is not _stop:
                try:
                    own(program, **table)
                except _ReachedImporter as call:
                    return _as_imported(*call.args)
                raise InputError(f"{name} never calls torch-mlir's importer", _CONTRACT)
        if not callable(names.get("apply")):
            raise InputError(f"{name} has no workarounds to apply", _CONTRACT)
        if not isinstance(program := names["apply"](program), torch.export.ExportedProgram):
            raise InputError(f"apply() in {name} returned a {type(program).__name__}", _CONTRACT)
        return _as_imported((program,), table)


def _as_imported(args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Prepared:
    """Do what torch-mlir does with these arguments before it imports."""
    traced = trace(Model(args[0], args[1:], dynamic_shapes=kwargs.get("dynamic_shapes")))
    program = decompose(traced, table_for(kwargs.get("decomposition_table")))
    return Prepared(program, tuple(kwargs.get("backend_legal_ops") or ()))
