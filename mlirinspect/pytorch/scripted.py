"""Finds out what a user's `workarounds.py` hands to torch-mlir's importer.

The script's own `export_and_import` runs, just as in the user's project, and is stopped where it
calls torch-mlir's. So the run has the very program and legal ops that the project would compile.
"""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple
from unittest import mock

import torch
import torch_mlir.fx

from mlirinspect.errors import InputError
from mlirinspect.pytorch.decompositions import table_for
from mlirinspect.pytorch.export import decompose, quietly, trace, with_own_graph
from mlirinspect.pytorch.model import Model, Prepared
from mlirinspect.pytorch.nodes import lines_inside_blocks
from mlirinspect.records.sizes import Sizes

_CONTRACT = (
    "It needs `export_and_import(program)`, which calls torch_mlir.fx.export_and_import, "
    "or `apply(program)`, which returns an ExportedProgram. `mlirinspect fix` writes such a file."
)


class _Call(NamedTuple):
    """A script called torch-mlir's `export_and_import` with these arguments."""

    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]

    @property
    def program(self) -> Any:
        """Do what torch-mlir does with them before it imports."""
        first, *example = self.args
        traced = trace(
            Model(first, tuple(example), dynamic_shapes=self.kwargs.get("dynamic_shapes"))
        )
        return decompose(traced, table_for(self.kwargs.get("decomposition_table")))


class _LastCall(BaseException):
    """This is no Exception, so that the script's own handlers let it pass."""


class _Importer:
    """This stands in for torch-mlir's `export_and_import`, and ends the script at its last call."""

    def __init__(self) -> None:
        self.calls: list[_Call] = []
        self.expected = 0

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        self.calls.append(_Call(args, dict(kwargs)))
        if len(self.calls) == self.expected:
            raise _LastCall


def prepared_by(
    name: str, execute: Callable[[], Mapping[str, Any]], traced: Any, chosen_table: Any
) -> Prepared:
    """`execute` runs the script, and returns what it defines."""
    table = {} if chosen_table is None else {"decomposition_table": table_for(chosen_table)}
    # A script may edit the program in place, and the original must stay the reference.
    program, importer = with_own_graph(traced), _Importer()
    with quietly(), lines_inside_blocks():
        with mock.patch.object(torch_mlir.fx, "export_and_import", importer):
            names = execute()
            sizes = _sizes_in(names)
            importer.calls, importer.expected = [], len(sizes.values) if sizes else 1
            with contextlib.suppress(_LastCall):
                if callable(own := names.get("export_and_import")) and own is not importer:
                    own(program, **table)
                    raise InputError(f"{name} never calls torch-mlir's importer", _CONTRACT)
                importer(_applied(name, names, program), **table)
        programs = (each.program for each in importer.calls)
        return Prepared(
            dict(zip(sizes.values if sizes else [None], programs, strict=True)),
            tuple(importer.calls[-1].kwargs.get("backend_legal_ops") or ()),
            sizes,
        )


def _applied(name: str, names: Mapping[str, Any], program: Any) -> Any:
    if not callable(names.get("apply")):
        raise InputError(f"{name} has no workarounds to apply", _CONTRACT)
    if not isinstance(result := names["apply"](program), torch.export.ExportedProgram):
        raise InputError(f"apply() in {name} returned a {type(result).__name__}", _CONTRACT)
    return result


def _sizes_in(names: Mapping[str, Any]) -> Sizes | None:
    """A script of `fix --sizes` imports a function for each size, and says how they are served."""
    if not names.keys() >= {"DIMENSION", "SIZES", "INPUT_AXES", "OUTPUT_AXES"}:
        return None
    cut_back = names["OUTPUT_AXES"]
    return Sizes(
        names["DIMENSION"],
        tuple(names["SIZES"]),
        pads=cut_back is not None,
        input_axes=names["INPUT_AXES"],
        output_axes=cut_back or (),
    )
