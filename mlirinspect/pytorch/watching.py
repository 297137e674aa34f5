"""Looks on while stock torch-mlir exports and imports a model, without changing the result."""

import contextlib
import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from torch_mlir import ir
from torch_mlir.compiler_utils import TorchMlirCompilerError
from torch_mlir.extras.fx_importer import ContextCache, FxImporter

from mlirinspect.importing.obstacles import blaming_invalid_op, stopped_by
from mlirinspect.importing.provenance import PythonPlace
from mlirinspect.importing.result import Imported
from mlirinspect.importing.verified import store_if_valid
from mlirinspect.pytorch.decompositions import has_own_functions, table_text
from mlirinspect.pytorch.export import with_own_graph, without_logging
from mlirinspect.pytorch.failures.locating import is_of_the_model, obstacle_of
from mlirinspect.pytorch.importer import frozen, with_functions
from mlirinspect.pytorch.nodes import (
    Marks,
    lines_inside_blocks,
    place_of,
    replaced,
    whole_stacks_unseen,
)
from mlirinspect.pytorch.saved.saving import save_program
from mlirinspect.toolchain.bindings.modules import save_bytecode

__all__ = ["ImportWatch", "error_outside_passes", "fingerprint_of", "save_bytecode"]

_FIRST_OBSTACLE_ONLY = (
    "this is the first obstacle to the export. mlirinspect.lower(model, inputs) runs the model "
    "again to list the others"
)


class ImportWatch:
    """One call of `export_and_import` or `stateless_fx_import`, whose arguments are `given`."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        self._given, self._model = given, given.get("f")
        self._marks = Marks()
        self._signature: Any = None
        self._program: Any = None
        self._is_exported = not isinstance(self._model, torch.nn.Module)
        table = given.get("decomposition_table")
        self.table = None if table is None else table_text(table)
        self.notes: list[str] = []

    @property
    def name(self) -> str:
        if self._model is None:
            return str(self._given.get("model_name", "main"))
        return type(self._model).__name__

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        export, locate = torch.export.export, ContextCache.get_node_location

        def exporting(*args: Any, **kwargs: Any) -> Any:
            with whole_stacks_unseen():
                program = export(*args, **kwargs)
            self._is_exported = True
            self._keep(program)
            return program

        def locating(cache: Any, node: Any) -> ir.Location | None:
            location = locate(cache, node)
            if location is None or not (place := place_of(node)).frames:
                return location
            return self._marks.put(place, location)

        def importing(stock: Callable[..., Any]) -> Callable[..., Any]:
            def run(importer: Any, program: Any, **options: Any) -> Any:
                self._signature = program.graph_signature
                if has_own_functions(self.table or ""):
                    # No later process has these functions, so it gets what they made.
                    self._program = _copy_of(program)
                return stock(importer, program, **options)

            return run

        if isinstance(self._model, torch.export.ExportedProgram):
            self._keep(self._model)
        with (
            lines_inside_blocks(),
            replaced(torch.export, "export", exporting),
            replaced(ContextCache, "get_node_location", locating),
            replaced(FxImporter, "import_program", importing(FxImporter.import_program)),
            replaced(
                FxImporter, "import_frozen_program", importing(FxImporter.import_frozen_program)
            ),
        ):
            yield

    def _keep(self, program: Any) -> None:
        """Keep the program. Without a table the importer changes it in place, so keep a copy."""
        if not has_own_functions(self.table or ""):
            self._program = _copy_of(program) if self.table == "none" else program

    def places_in(self, module: ir.Module) -> list[PythonPlace | None]:
        """Return the place of each op, and give the ops back their stock locations."""
        if self._signature and not self._given.get("experimental_support_mutation"):
            self.notes += frozen(self._signature)
        return with_functions(self._marks.take(module), module, self._signature)

    def if_invalid(
        self, module: ir.Module, places: list[PythonPlace | None], scratch: Path
    ) -> Imported | None:
        """Invalid IR cannot be read back, so the op at fault must be found while it is at hand."""
        try:
            module.operation.verify()
        except ir.MLIRError:
            copy = module.operation.clone(ip=False)
            return blaming_invalid_op(store_if_valid(copy, scratch, places))
        return None

    def failed(self, error: Exception) -> Imported | None:
        """Locate the error. Looking past it would run the model again, effects and all."""
        if importer := self._given.get("fx_importer"):
            self._marks.take(importer.module)
        if not is_of_the_model(error):
            return None
        self.notes += [_FIRST_OBSTACLE_ONLY] * (not self._is_exported)
        return stopped_by([obstacle_of(error, self._model)])

    def save_program(self, file: Path) -> None:
        """Nothing is saved if the script imports in a way that no later command could repeat."""
        if self._program is None or self._given.get("hooks") or self._given.get("fx_importer"):
            return
        with _unheard():
            save_program(self._program, file)


def fingerprint_of(module: ir.Module) -> tuple[int, int]:
    """The result is equal for the same object with the same IR. The weights are not read."""
    return id(module), hash(
        module.operation.get_asm(large_elements_limit=16, large_resource_limit=0)
    )


def error_outside_passes(error: Exception) -> BaseException | None:
    """Find what went wrong in the Python around the passes. Returns None if a pass failed."""
    if any(isinstance(each, ir.MLIRError) for each in (error, error.__context__)):
        return None
    # It wraps any error, such as that of a pipeline that cannot be parsed, in a fixed text.
    return error.__context__ if isinstance(error, TorchMlirCompilerError) else error


def _copy_of(program: Any) -> Any:
    with _unheard():
        return with_own_graph(program)


@contextlib.contextmanager
def _unheard() -> Iterator[None]:
    """A change of the warning filters would make the script's own warnings show a second time."""
    with without_logging(), replaced(warnings, "warn", lambda *args, **kwargs: None):
        yield
