"""Work on live MLIR modules that runs no pass: walking, labelling, printing and saving."""

import math
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import IO

from torch_mlir import ir

from mlirinspect.files import replacing
from mlirinspect.ir.text import without_empty_metadata
from mlirinspect.records.failure import Diagnostic
from mlirinspect.records.origin import label, public_path, with_public_paths
from mlirinspect.toolchain.base import (
    EXPERIMENT_ELEMENTS,
    MAX_MESSAGE_CHARS,
    SNAPSHOT_ELEMENTS,
    Form,
    LabelledOp,
    LocationPart,
)

_MOST_LOCATION_PARTS = 1000
_PRINTING: dict[Form, dict[str, int]] = {
    # Any resource limit but 0 encodes all the weights as hex before it drops them.
    Form.SNAPSHOT: {"large_resource_limit": 0, "large_elements_limit": SNAPSHOT_ELEMENTS},
    Form.GENERIC: {"print_generic_op_form": True, "large_elements_limit": EXPERIMENT_ELEMENTS},
    Form.GENERIC_NAMING_WEIGHTS: {"print_generic_op_form": True, "large_resource_limit": 0},
    Form.GENERIC_WITH_WEIGHTS: {"print_generic_op_form": True},
    Form.CUSTOM_WITH_WEIGHTS: {},
    Form.PLAIN: {},
}


def walk(module: ir.Module) -> list[ir.Operation]:
    """List every op, in the order of the text."""
    ops = []

    def visit(op: ir.Operation) -> ir.WalkResult:
        ops.append(op)
        return ir.WalkResult.ADVANCE

    module.operation.walk(visit, ir.WalkOrder.PRE_ORDER)
    return ops


def label_ops(module: ir.Module) -> list[LabelledOp]:
    """Give each op a location of its own, which passes carry down to LLVM."""
    parts_of = cache(lambda location: tuple(_parts(location)))

    @cache
    def public_location(file: str, line: int) -> ir.Location:
        return ir.Location.file(public_path(file), line, 0)

    labelled = []
    with module.context:
        for origin_id, op in enumerate(walk(module)):
            operator = op.attributes["name"].value if op.name == "torch.operator" else None
            labelled.append(LabelledOp.at(op.name, operator, parts_of(op.location)))
            frames = labelled[-1].frames
            position = public_location(*frames[0]) if frames and frames[0][0] != "-" else None
            op.location = ir.Location.name(label(origin_id), position)
            for region in op.regions:
                for block in region.blocks:
                    for argument in block.arguments:
                        argument.set_location(op.location)
    return labelled


def _parts(location: ir.Location) -> Iterator[LocationPart]:
    """Yield the names and the (file, line) pairs in a location, innermost first."""
    pending = [location]
    for _ in range(_MOST_LOCATION_PARTS):
        if not pending:
            return
        location = pending.pop()
        if isinstance(location, ir.FileLineColLoc):
            yield location.filename, location.start_line
        elif isinstance(location, ir.NameLoc):
            yield location.name_str
            pending.append(location.child_loc)
        elif isinstance(location, ir.CallSiteLoc):
            pending += location.caller, location.callee
        elif isinstance(location, ir.FusedLoc):
            pending += reversed(location.locations)


def print_module(module: ir.Module, form: Form, *, valid: bool = True) -> str:
    """Broken IR comes out in generic syntax, since custom printers trust their input."""
    if form is Form.GENERIC:
        _drop_large_resources(module)
    flags: dict[str, int] = {"enable_debug_info": form is not Form.PLAIN, "assume_verified": valid}
    flags |= {"binary": True, **_PRINTING[form]}
    if _has_memory_files():
        # Given a path, MLIR prints twice as fast as when it hands each word to Python.
        with os.fdopen(os.memfd_create("ir"), "rb") as file:
            module.operation.print(file=f"/proc/self/fd/{file.fileno()}", **flags)
            text = file.read()
    else:
        text = module.operation.get_asm(**flags)
    return without_empty_metadata(text.decode(errors="replace"))


@cache
def _has_memory_files() -> bool:
    """Tell whether files of any size can be made in memory: MLIR aborts if a write fails."""
    if not (hasattr(os, "memfd_create") and Path("/proc/self/fd").is_dir()):
        return False
    import resource

    return resource.getrlimit(resource.RLIMIT_FSIZE)[0] == resource.RLIM_INFINITY


def _drop_large_resources(module: ir.Module) -> None:
    """Point each at a resource without data, under its own name so that CSE keeps them apart."""
    for number, op in enumerate(walk(module)):
        for name in list(op.attributes):
            try:
                value = op.attributes[name]
            except TypeError:
                continue  # The bindings have no class for a `dense<>` of complex numbers.
            if _is_large_resource(value):
                empty = f"dense_resource<elided{number}> : {value.type}"
                op.attributes[name] = ir.Attribute.parse(empty, module.context)


def _is_large_resource(value: ir.Attribute) -> bool:
    # The bindings leave a resource as a plain Attribute, and `dense<>` is slow to print.
    return (
        type(value) in (ir.Attribute, ir.DenseResourceElementsAttr)
        and isinstance(value.type, ir.RankedTensorType)
        and math.prod(value.type.shape) > EXPERIMENT_ELEMENTS
        and str(value).startswith("dense_resource")
    )


def save_bytecode(module: ir.Module, file: Path) -> None:
    # Plain writes: through a memory map, a full disk would be SIGBUS.
    with replacing(file) as stream:
        sink = _Sink(stream)
        module.operation.write_bytecode(sink)
        if sink.error:
            raise sink.error


class _Sink:
    """A sink holds back an exception, which must not unwind through the C++ writer."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self.error: BaseException | None = None

    def write(self, data: bytes) -> None:
        try:
            if not self.error:
                self._stream.write(data)
        except BaseException as error:
            self.error = error


def to_diagnostic(reported: ir.Diagnostic | ir.DiagnosticInfo) -> Diagnostic:
    def tidy(text: object) -> str:
        return with_public_paths(str(text)[:MAX_MESSAGE_CHARS])

    severity = str(reported.severity).rpartition(".")[2].lower()
    notes = tuple(tidy(note.message) for note in reported.notes[:10])
    return Diagnostic(severity, tidy(reported.message), tidy(reported.location), notes)


def first_error(error: ir.MLIRError) -> Diagnostic:
    reported = error.error_diagnostics
    return to_diagnostic(reported[0]) if reported else Diagnostic("error", str(error.message))
