"""Imports a model with torch-mlir's FX importer, and says where the result differs from stock's."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch.export.graph_signature import ConstantArgument, InputKind
from torch_mlir import ir
from torch_mlir.extras import fx_importer

from mlirinspect.errors import InputError
from mlirinspect.importing.obstacles import Obstacle, blaming_invalid_op, stopped_by
from mlirinspect.importing.provenance import PythonPlace
from mlirinspect.importing.result import Imported
from mlirinspect.importing.verified import new_context, store_if_valid
from mlirinspect.process import scratch_folder
from mlirinspect.progress import Progress
from mlirinspect.pytorch.decompositions import table_for
from mlirinspect.pytorch.export import prepare, quietly, trace
from mlirinspect.pytorch.failures.draft import draft_of
from mlirinspect.pytorch.failures.locating import buffers_named, obstacle_of
from mlirinspect.pytorch.model import Model, Prepared
from mlirinspect.pytorch.nodes import Marks, place_of
from mlirinspect.pytorch.signature import signature_keeper
from mlirinspect.pytorch.sizes import other_shapes
from mlirinspect.pytorch.weights import WeightHooks
from mlirinspect.records.options import ImportOptions
from mlirinspect.records.origin import with_literals_as_weights
from mlirinspect.toolchain.bindings.modules import walk


def import_model(model: Model, bytecode: Path, progress: Progress) -> Imported:
    table_for(model.options.decomposition_table)  # A misspelt table should not wait for the export.
    progress.status("exporting with torch.export")
    try:
        traced = trace(model)
        prepared = prepare(model, traced)
    except InputError:
        raise
    except Exception as error:
        first = obstacle_of(error, model.module)
    else:
        progress.status("importing into the torch dialect")
        shapes = other_shapes(next(iter(prepared.programs.values())))
        imported = import_by_size(prepared.programs, bytecode, model.options)
        imported = replace(imported, other_shapes=shapes)
        return _as_of_the_original(imported, traced, prepared) if model.workarounds else imported
    progress.status("looking past the error with a draft export")
    return failed_export(model, first)


def _as_of_the_original(imported: Imported, traced: Any, prepared: Prepared) -> Imported:
    """Workarounds may drop arguments that export has frozen, which the original still takes."""
    inputs, signature = traced.graph_signature.input_specs, imported.signature
    return replace(
        imported,
        signature=signature and replace(signature, input_specs=inputs),
        other_shapes=other_shapes(traced) if imported.other_shapes and not prepared.sizes else (),
        legal_ops=prepared.legal_ops,
        sizes=prepared.sizes,
        original=traced,
    )


def failed_export(model: Model, first: Obstacle) -> Imported:
    """List every obstacle that a draft export meets, with the draft if it can be imported."""
    draft = draft_of(model, first)
    if draft.program:
        with scratch_folder() as scratch, contextlib.suppress(Exception):
            programs = prepare(model, draft.program).programs
            imported = import_by_size(programs, scratch / "draft", model.options)
            if not imported.failure:
                stopped = stopped_by(draft.obstacles, imported.provenance)
                return replace(stopped, draft=(scratch / "draft").read_bytes())
    return stopped_by(draft.obstacles)


def import_program(program: Any, bytecode: Path, options: ImportOptions | None = None) -> Imported:
    """Import a decomposed `ExportedProgram`, which is used up by it."""
    return import_by_size({None: program}, bytecode, options)


def import_by_size(
    programs: Mapping[int | None, Any], bytecode: Path, options: ImportOptions | None = None
) -> Imported:
    """Import each program as a function of one module, whose name ends with its size."""
    options, first = options or ImportOptions(), next(iter(programs.values()))
    signature, name = first.graph_signature, options.func_name or "main"
    importer = fx_importer.FxImporter(context=new_context(), hooks=(hooks := WeightHooks()))
    locations = importer._cc = _NodeLocations(importer._c, importer._py_attr_tracker)
    keep_signature = signature_keeper(options, importer._c)
    if options.experimental_support_mutation:
        run, notes = importer.import_program, []
    else:
        mended = {note: None for each in programs.values() for note in _mend_buffers(each)}
        run, notes = importer.import_frozen_program, [*mended, *frozen(signature)]
    try:
        with quietly():
            for size, program in programs.items():
                run(
                    program,
                    func_name=name if size is None else f"{name}_{size}",
                    import_symbolic_shape_expressions=options.import_symbolic_shape_expressions,
                )
    except Exception as error:
        return stopped_by([obstacle_of(error)])
    notes += (
        f"stock torch-mlir would stop, as it cannot copy weights of {dtype}. In your own script, "
        "store them in another dtype"
        for dtype in hooks.beyond_stock
    )
    # The importer put the weights into the nodes, which one of torch's globals keeps alive.
    for node in (node for each in programs.values() for node in each.graph.nodes):
        node.args, node.kwargs = (), {}
    keep_signature(importer.module)
    places = locations.marks.take(importer.module)
    places = with_functions(places, importer.module, signature)
    imported = blaming_invalid_op(store_if_valid(importer.module, bytecode, places))
    provenance = with_literals_as_weights(imported.provenance)
    return replace(imported, provenance=provenance, notes=tuple(notes), signature=signature)


def with_functions(
    places: Sequence[PythonPlace | None], module: ir.Module, signature: Any
) -> list[PythonPlace | None]:
    """The importer lends a function and its return the place of another op. Give them their own."""
    ops = walk(module)
    own = [
        PythonPlace() if op.name in ("func.func", "func.return") else place
        for op, place in zip(ops, places, strict=True)
    ]
    # The functions of branches and loops are private.
    functions = (n for n, op in enumerate(ops) if op.name == "func.func")
    for main in (n for n in functions if signature and "sym_visibility" not in ops[n].attributes):
        inputs = [each.arg for each in signature.input_specs if each.kind is InputKind.USER_INPUT]
        count = len(ops[main].regions[0].blocks[0].arguments)
        if count < len(inputs):
            inputs = [each for each in inputs if not isinstance(each, ConstantArgument)]
        own[main] = PythonPlace(parameters=tuple(map(_parameter, inputs)))
    return own


def _parameter(argument: Any) -> str:
    is_scalar = isinstance(argument, ConstantArgument)
    return f"{argument.name}={argument.value!r}"[:80] if is_scalar else str(argument.name)


def frozen(signature: Any) -> Iterator[str]:
    """Write a note on the buffers that the model changes and that the import freezes."""
    if changed := list(signature.buffers_to_mutate.values()):
        yield (
            f"the model changes {buffers_named(changed)}, which the import freezes into constants: "
            "each call of the compiled model starts from the exported values, and returns the new "
            "ones before its outputs. To keep them between calls, pass them in as inputs"
        )


def _mend_buffers(program: Any) -> Iterator[str]:
    """The importer looks for buffers only in the state dict, which lacks the non-persistent."""
    buffers = program.graph_signature.non_persistent_buffers
    if missing := [name for name in buffers if name not in program.state_dict]:
        program.state_dict.update({name: program.constants.get(name) for name in missing})
        yield (
            "stock torch-mlir would stop with 'Could not find state mapping for buffer' on "
            f"{buffers_named(missing)}, as it reads only persistent buffers. In your own script, "
            "register each with persistent=True, or pass experimental_support_mutation=True"
        )


class _NodeLocations(fx_importer.ContextCache):  # type: ignore[misc]
    """The stock locations are the same for every layer, and point into `torch.nn`."""

    def __init__(self, context: ir.Context, tracker: Any) -> None:
        super().__init__(context, py_attr_tracker=tracker)
        self.marks = Marks()

    def get_node_location(self, node: Any) -> ir.Location | None:
        place = place_of(node)
        if not place.frames:
            return None
        return self.marks.put(place, ir.Location.file(*place.frames[0], 0, context=self._c))
