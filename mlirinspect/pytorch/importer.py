"""Imports a model with torch-mlir's FX importer, and says where it went wrong if it does."""

import traceback
from collections.abc import Sequence
from dataclasses import replace
from itertools import starmap
from pathlib import Path
from typing import Any

import torch
import torch_mlir
from torch_mlir import ir
from torch_mlir.extras import fx_importer

from mlirinspect.importing.provenance import Texts, users_first
from mlirinspect.importing.result import Imported, import_failure
from mlirinspect.importing.verified import new_context, store_if_valid
from mlirinspect.progress import Progress
from mlirinspect.pytorch.export import export, frames_of, located_node, module_path_of, quietly
from mlirinspect.pytorch.model import Model
from mlirinspect.pytorch.weights import WeightHooks
from mlirinspect.records.failure import Failure

_MACHINERY = (
    *torch.__path__,
    *torch_mlir.__path__,
    str(Path(__file__).parent),
    str(Path(traceback.__file__).with_name("contextlib.py")),
    "<",
)


def import_model(model: Model, bytecode: Path, progress: Progress) -> Imported:
    progress.status("exporting with torch.export")
    try:
        program = export(model)
    except Exception as error:
        return Imported(failure=_python_failure(error, ()))
    progress.status("importing into the torch dialect")
    return import_program(program, bytecode)


def import_program(program: Any, bytecode: Path) -> Imported:
    """Import a decomposed `ExportedProgram`, which is used up by it."""
    importer = fx_importer.FxImporter(context=new_context(), hooks=WeightHooks())
    locations = importer._cc = _NodeLocations(
        importer._c, py_attr_tracker=importer._py_attr_tracker
    )
    # The importer looks for buffers only in the state dict, which lacks the non-persistent ones.
    for name in program.graph_signature.non_persistent_buffers:
        program.state_dict.setdefault(name, program.constants.get(name))
    try:
        with quietly():
            importer.import_frozen_program(program)
    except Exception as error:
        return Imported(failure=_python_failure(error, locations.latest_frames))
    # The importer put the weights into the nodes, which one of torch's globals keeps alive.
    for node in program.graph.nodes:
        node.args, node.kwargs = (), {}
    return replace(store_if_valid(importer.module, bytecode), signature=program.graph_signature)


class _NodeLocations(fx_importer.ContextCache):  # type: ignore[misc]
    """Adds the module path to each location: the stock ones are the same for every layer."""

    latest_frames: Sequence[tuple[str, int]] = ()

    def get_node_location(self, node: Any) -> ir.Location | None:
        node = located_node(node)
        frames = users_first(frames_of(node))
        if not frames:
            return None
        self.latest_frames = frames
        callee, *callers = (ir.Location.file(*frame, 0, context=self._c) for frame in frames)
        location = ir.Location.callsite(callee, callers, context=self._c) if callers else callee
        path = module_path_of(node)
        return location if path is None else ir.Location.name(path, location, context=self._c)


def _python_failure(error: Exception, frames: Sequence[tuple[str, int]]) -> Failure:
    """`frames` are those of the node being imported; an export's are in its traceback."""
    cause: BaseException | None = error
    while cause and not frames:
        # Errors of dynamo carry the user's stack apart from their own.
        stack = [
            *traceback.extract_tb(cause.__traceback__),
            *(getattr(cause, "real_stack", ()) or ()),
        ]
        own = (each for each in reversed(stack) if not each.filename.startswith(_MACHINERY))
        frames = [(each.filename, each.lineno or 0) for each in own]
        cause = cause.__cause__ or cause.__context__
    return import_failure(error, starmap(Texts().frame, frames))
