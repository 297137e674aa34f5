"""Exports a model as torch-mlir's own `fx.export_and_import` does, but keeps whole call stacks."""

import contextlib
import io
import logging
import re
import traceback
import warnings
from collections.abc import Iterator
from typing import Any

import torch
from torch_mlir.extras.fx_decomp_util import get_decomposition_table

from mlirinspect.pytorch.model import Model

_TORCH = torch.__path__[0]
_INSERTED = "_empty_nn_module_stack_from_metadata_hook"
_FRAME = re.compile(r'File "([^"]+)", line (\d+)')


def export(model: Model) -> Any:
    """A decomposed `ExportedProgram` of our own: the importer may change it."""
    program = model.module
    with quietly():
        if not isinstance(program, torch.export.ExportedProgram):
            with _whole_stacks():
                program = torch.export.export(
                    program,
                    model.args,
                    dict(model.kwargs),
                    dynamic_shapes=model.dynamic_shapes,
                    strict=False,
                )
        return program.run_decompositions(get_decomposition_table())


def located_node(node: Any) -> Any:
    """The node itself or, if torch inserted it, as it does `sym_size`, its first user."""
    while module_path_of(node) == _INSERTED and node.users:
        node = min(node.users)
    return node


def frames_of(node: Any) -> list[tuple[str, int]]:
    """Files and lines, innermost first."""
    frames = _FRAME.findall(node.meta.get("stack_trace") or "")
    return [(file, int(line)) for file, line in reversed(frames)]


def module_path_of(node: Any) -> str | None:
    stack = node.meta.get("nn_module_stack")
    return str(list(stack.values())[-1][0]) if stack else None


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """torch warns of its own deprecations, and prints the whole graph when an export fails."""
    level = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(level)


@contextlib.contextmanager
def _whole_stacks() -> Iterator[None]:
    """torch keeps only frames named `forward`, which blames a helper's ops on its caller."""

    def keep_models_frames(_: object, stack: traceback.StackSummary) -> traceback.StackSummary:
        names = [frame.name for frame in stack]
        inside = stack[names.index("forward") :] if "forward" in names else []
        return traceback.StackSummary.from_list(
            [
                frame
                for frame in inside
                if not frame.filename.startswith("<")
                and (frame.name == "forward" or not frame.filename.startswith(_TORCH))
            ]
            or stock(_, stack)
        )

    tracer = torch.fx.proxy.TracerBase
    stock: Any = getattr(tracer, "_filter_traceback_frames", None)
    tracer._filter_traceback_frames = keep_models_frames
    try:
        yield
    finally:
        tracer._filter_traceback_frames = stock
