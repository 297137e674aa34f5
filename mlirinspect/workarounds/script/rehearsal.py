"""Runs `workarounds.py` in a fresh process that cannot import mlirinspect.

It gets the model as it was exported, and must make the same graph of it as the search proved. So
that this is quick for a model of any size, large weights are left behind. Custom ops come along
as far as their code can be pickled, so a model that has some comes already decomposed.
"""

import re
import sys
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from torch.export import ExportedProgram

from mlirinspect.process import Limits, run_program
from mlirinspect.pytorch.export import quietly
from mlirinspect.pytorch.internals import pytree, schema_of, set_fields
from mlirinspect.pytorch.saved import custom_ops
from mlirinspect.pytorch.saved.loading import REGISTERED_BY
from mlirinspect.wording import first_line, last_line
from mlirinspect.workarounds.applying import edited
from mlirinspect.workarounds.excerpts import work_in
from mlirinspect.workarounds.fixer import Fixed
from mlirinspect.workarounds.rewrites.common import map_tensors

_MOST_ELEMENTS = 4096
_OF_LAYOUT_OR_CHECKS = re.compile(r"assert|\.(clone|alias|view|_unsafe_view|reshape|contiguous)\.")
_BUILT_IN = ("aten", "prims", *REGISTERED_BY)
_USE = f"""
import pathlib, runpy, sys
script, saved, *schemas = sys.argv[1:]
for packed in pathlib.Path().glob("{custom_ops.FILE}"):
    from {custom_ops.__name__} import restore_ops
    restore_ops(packed.read_bytes())
for name in [each for each in sys.modules if each.startswith("mlirinspect.")] + ["mlirinspect"]:
    sys.modules[name] = None
import torch
from torch_mlir import ir
from torch_mlir.dialects import torch as torch_dialect
from torch_mlir.extras import fx_importer

class Listing(fx_importer.FxImporterHooks):
    def resolve_literal(self, importer, literal, *_):
        if isinstance(literal, torch.Tensor) and literal.numel() > {_MOST_ELEMENTS}:
            kind = fx_importer.create_mlir_tensor_type(literal)
            value = {{"value": ir.Attribute.parse(f"dense_resource<weight> : {{kind}}")}}
            result = importer._cc.tensor_to_vtensor_type(literal)
            return ir.Operation.create("torch.vtensor.literal", [result], attributes=value).result

class Importer(fx_importer.FxImporter):
    def import_frozen_program(self, program, **options):
        print(*(node.target for node in program.graph.nodes if node.op == "call_function"))
        return super().import_frozen_program(program, **options)

for name, bracket, rest in (each.partition("(") for each in schemas):
    if name not in torch._C._dispatch_get_all_op_names():
        torch.library.define(name, bracket + rest)
context = ir.Context()
torch_dialect.register_dialect(context)
importer = Importer(context=context, hooks=Listing())
options = {{"fx_importer": importer, "decomposition_table": {{}} if schemas else None}}
program = torch.export.load(saved)
for node in program.graph.nodes:
    # Loading turns a list of results into a tuple, which the importer refuses.
    if node.op == "call_function" and str(getattr(node.target, "_schema", "")).endswith("[]"):
        node.meta["val"] = list(node.meta["val"])
runpy.run_path(script)["export_and_import"](program, **options)
"""


class Rehearsal:
    def __init__(self, fixed: Fixed, folder: Path) -> None:
        """Do all that needs torch in this process, so that `run` can have a thread of its own."""
        self._folder = folder
        nodes = (node for each in fixed.programs.values() for node in each.graph.nodes)
        calls = (node for node in nodes if node.op == "call_function")
        self._ops = _counted(str(node.target) for node in calls)
        self._problem = ""
        # The table may take apart all the custom ops that the model has.
        custom = _custom_ops(fixed.traced) and _custom_ops(fixed.decomposed())
        self._schemas = {str(schema_of(op)) for op in custom}
        (folder / "script.py").write_text(fixed.script or "", "utf-8")
        namespaces = {each.target.namespace for each in work_in(fixed.traced.graph_module)}
        needed = [module for each, module in REGISTERED_BY.items() if each in namespaces]
        self._program = "".join(f"import {each}\n" for each in needed) + _USE
        program = fixed.decomposed() if self._schemas else fixed.traced
        for name, text in custom_ops.pack_ops(program).items():
            (folder / name).write_text(text, "utf-8")
        try:
            with quietly():
                torch.export.save(_portable(program), folder / "model.pt2")
        except Exception as error:
            self._problem = f"torch.export.save refuses the model: {first_line(error)}"

    def run(self, limits: Limits) -> str:
        """Return what went wrong, if anything."""
        if self._problem:
            return self._problem
        command = [
            sys.executable,
            "-P",
            "-c",
            self._program,
            "script.py",
            "model.pt2",
            *self._schemas,
        ]
        finished = run_program(command, limits, folder=self._folder)
        if finished.ending.kind or finished.ending.status:
            return _error_in(finished.stderr) or f"it {finished.ending.description}"
        ops = _counted(finished.stdout.decode().split())
        differing = [*(ops - self._ops), *(self._ops - ops)]
        if differing and self._schemas:
            return "it needs the code of the model's custom ops, which a fresh process lacks"
        return f"it gives another number of {differing[0]} ops" if differing else ""


def _custom_ops(program: ExportedProgram) -> set[Any]:
    modules = (each for each in program.graph_module.modules() if hasattr(each, "graph"))
    ops = {node.target for each in modules for node in work_in(each)}
    return {op for op in ops if op.namespace not in _BUILT_IN}


def _error_in(stderr: str) -> str:
    """Find the exception's own line, which PyTorch may follow with lines of advice."""
    errors = re.findall(r"^[\w.]*(?:Error|Exception): .*", stderr, re.MULTILINE)
    return str(errors[-1]) if errors else last_line(stderr)


def _counted(ops: Iterable[str]) -> Counter[str]:
    """Saving and loading changes assertions and strides, and so which copies and views are made."""
    own = (each for each in ops if each.startswith(("aten.", "prims.")))
    return Counter(each for each in own if not _OF_LAYOUT_OR_CHECKS.search(each))


def _portable(program: ExportedProgram) -> ExportedProgram:
    """Flatten the inputs and outputs, since the classes that hold them are the user's."""

    def light(tensor: Any) -> Any:
        if type(tensor) in (torch.Tensor, torch.nn.Parameter) and tensor.numel() <= _MOST_ELEMENTS:
            return tensor
        ones = torch.ones((), dtype=tensor.dtype).expand(tensor.shape)
        return torch.nn.Parameter(ones, False) if isinstance(tensor, torch.nn.Parameter) else ones

    state, constants = pytree.tree_map_only(
        torch.Tensor, light, (program.state_dict, program.constants)
    )
    copy = edited(program)
    set_fields(copy, state_dict=state, constants=constants)
    inputs = tuple(map_tensors(light, pytree.tree_leaves(program.example_inputs or ())))
    call, *_ = copy.module_call_graph
    call.signature.in_spec = pytree.tree_structure(
        (tuple(range(call.signature.in_spec.num_leaves)), {})
    )
    call.signature.out_spec = pytree.tree_structure(
        tuple(range(call.signature.out_spec.num_leaves))
    )
    call.signature.forward_arg_names = None
    set_fields(copy, example_inputs=(inputs, {}) if program.example_inputs else None)
    return copy
