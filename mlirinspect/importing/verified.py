"""What importers share: a context to build in, and a check of what they built."""

from collections.abc import Sequence
from pathlib import Path

from torch_mlir import ir
from torch_mlir.dialects import torch as torch_dialect

from mlirinspect.importing.provenance import PythonPlace, Texts, provenance_of
from mlirinspect.importing.result import Imported
from mlirinspect.ir.weights.masking import without_tensors
from mlirinspect.records.failure import Failure, Kind
from mlirinspect.records.origin import Frame, ids_in
from mlirinspect.toolchain import Form
from mlirinspect.toolchain.bindings.capabilities import require_recent_bindings
from mlirinspect.toolchain.bindings.modules import (
    first_error,
    label_ops,
    print_module,
    save_bytecode,
)


def new_context() -> ir.Context:
    require_recent_bindings()
    # Loading every dialect would take longer than importing a small graph.
    context = ir.Context(load_on_create_dialects=["func"])
    torch_dialect.register_dialect(context)
    return context


def store_if_valid(
    module: ir.Module, bytecode: Path, places: Sequence[PythonPlace | None] = ()
) -> Imported:
    """Verify the module before storing it, since an importer can silently return invalid IR."""
    provenance = provenance_of(label_ops(module), Texts(), places)
    try:
        module.operation.verify()
    except ir.MLIRError as invalid:
        complaint = first_error(invalid)
        origins = [provenance.origins[each] for each in ids_in(complaint.location)]
        frames = [Frame(each.file, each.line or 0, each.source) for each in origins if each.file]
        failure = Failure(
            Kind.IMPORT,
            f"the importer made invalid IR: {without_tensors(complaint.message)}",
            location=complaint.location,
            frames=tuple(frames),
        )
        broken = without_tensors(print_module(module, Form.SNAPSHOT, valid=False))
        return Imported(provenance, failure=failure, broken_ir=broken)
    save_bytecode(module, bytecode)
    return Imported(provenance)
