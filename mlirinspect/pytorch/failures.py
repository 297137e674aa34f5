"""Says where an export or an import went wrong."""

import traceback
from itertools import starmap
from pathlib import Path

import torch
import torch_mlir

from mlirinspect.importing.provenance import Texts
from mlirinspect.importing.result import Imported, import_failure
from mlirinspect.pytorch.nodes import place_of

_MACHINERY = (
    *torch.__path__,
    *torch_mlir.__path__,
    str(Path(__file__).parent),
    str(Path(traceback.__file__).with_name("contextlib.py")),
    "<",
)


def python_failure(error: Exception) -> Imported:
    nodes = (frame.f_locals.get("node") for frame, _ in traceback.walk_tb(error.__traceback__))
    places = [place_of(node) for node in nodes if isinstance(node, torch.fx.Node)]
    frames = list(places[-1].frames) if places else []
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
    return Imported(failure=import_failure(error, starmap(Texts().frame, frames)))
