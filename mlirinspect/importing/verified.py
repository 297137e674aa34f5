"""What importers share: a context to build in, and a check of what they built."""

from dataclasses import replace
from pathlib import Path

from torch_mlir import ir
from torch_mlir.dialects import torch as torch_dialect

from mlirinspect.importing.provenance import Texts, provenance_of
from mlirinspect.importing.result import Imported
from mlirinspect.records.failure import Failure, Kind
from mlirinspect.records.origin import Frame, ids_in
from mlirinspect.toolchain import Form
from mlirinspect.toolchain.bindings.modules import (
    first_error,
    label_ops,
    print_module,
    save_bytecode,
)


def new_context() -> ir.Context:
    context = ir.Context()
    torch_dialect.register_dialect(context)
    return context


def store_if_valid(module: ir.Module, bytecode: Path) -> Imported:
    """An importer can return invalid IR without raising."""
    # The importer lends a function and its return the position of the first op.
    ops = [
        replace(op, frames=(), scope=None) if op.name in ("func.func", "func.return") else op
        for op in label_ops(module)
    ]
    provenance = provenance_of(ops, Texts())
    try:
        module.operation.verify()
    except ir.MLIRError as invalid:
        complaint = first_error(invalid)
        origins = [provenance.origins[each] for each in ids_in(complaint.location)]
        frames = [Frame(each.file, each.line or 0, each.source) for each in origins if each.file]
        failure = Failure(
            Kind.IMPORT,
            f"the importer made invalid IR: {complaint.message}",
            location=complaint.location,
            frames=tuple(frames),
        )
        broken = print_module(module, Form.SNAPSHOT, valid=False)
        return Imported(provenance, failure=failure, broken_ir=broken)
    save_bytecode(module, bytecode)
    return Imported(provenance)
