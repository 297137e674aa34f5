"""Changes an ONNX graph as some remedies say, and has torch-mlir convert it to torch IR."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

import onnx
import onnx.inliner

from mlirinspect.diagnose.experiments import Experiments
from mlirinspect.diagnose.numerics.loading import load_program
from mlirinspect.errors import InputError
from mlirinspect.importing.result import Imported
from mlirinspect.importing.verified import store_if_valid
from mlirinspect.pytorch.model import CannotEvaluate
from mlirinspect.records.origin import Origin, ids_in
from mlirinspect.records.pipeline import shipped_pipeline_file
from mlirinspect.reference.evaluators.onnx_ops import node_type
from mlirinspect.reference.program import Program
from mlirinspect.sources.onnx_file.graphs import nodes_in, opset_of
from mlirinspect.sources.onnx_file.importer import import_model
from mlirinspect.sources.onnx_file.reading import converted
from mlirinspect.wording import first_line
from mlirinspect.workarounds.translation.from_onnx.graph import OnnxGraph
from mlirinspect.workarounds.translation.from_onnx.nodes import OWN_NODES, Node
from mlirinspect.workarounds.translation.from_onnx.nodes.detection import NMS
from mlirinspect.workarounds.translation.from_onnx.padding import AllRows, PaddingModule
from mlirinspect.workarounds.translation.from_onnx.shapes import (
    with_sizes_computed,
)
from mlirinspect.workarounds.translation.module import Untranslatable
from mlirinspect.workarounds.translation.original import Original, Translation


class Change(Enum):
    OPSET = auto()
    SIZES = auto()
    OWN_NODE = auto()
    DEFINITION = auto()
    """The node gives way to ONNX's own definition of it by other nodes."""
    STATIC_ROWS = auto()
    """This is our own NonMaxSuppression, with its results padded."""


class OnnxRemedy(NamedTuple):
    change: Change
    opset: int = 0
    op_type: str = ""


@dataclass(frozen=True)
class Converter:
    original: Original
    graph: OnnxGraph
    experiments: Experiments

    def translation_with(self, remedies: Collection[OnnxRemedy]) -> Translation:
        """This raises CannotEvaluate, or Untranslatable if a node is to blame."""
        source, rows = self._new_file(), AllRows()
        own = {x.op_type: OWN_NODES[x.op_type] for x in remedies if x.change is Change.OWN_NODE}
        if pads_results := any(each.change is Change.STATIC_ROWS for each in remedies):
            own[NMS] = rows
        try:
            model = self._prepared(remedies)
            places, kernels = self._label_nodes(model), _set_aside(model, own)
            imported = store_if_valid(import_model(model), source)
        except Exception as error:
            why = error.message if isinstance(error, InputError) else first_line(error)
            raise CannotEvaluate(f"its import fails: {why}") from None
        origins = [places.get(each.module or "") for each in imported.provenance.origins]
        program = self._as_torch_ir(source, imported, origins)
        for op in program.module.walk():
            if (kind := node_type(op)) and f"onnx.{kind}" not in kernels:
                origin = next((origins[each] for each in op.origins), None)
                raise Untranslatable(f"onnx.{kind}", "has no conversion in torch-mlir", origin)
        module = PaddingModule(program, self.original.names, origins, kernels, self.graph.weights)
        if pads_results:
            module.find_padding(rows, self.original.example_tensors)
        return self.original.translation_by(module, module.padding)

    def _prepared(self, remedies: Collection[OnnxRemedy]) -> onnx.ModelProto:
        model, changes = self.graph.model, {each.change for each in remedies}
        if Change.OPSET in changes:
            model = converted(model, max(each.opset for each in remedies))
        if defined := [("", each.op_type) for each in remedies if each.change is Change.DEFINITION]:
            typed = onnx.shape_inference.infer_shapes(model, data_prop=True)
            model = onnx.inliner.inline_selected_functions(
                typed, defined, inline_schema_functions=True
            )
        if Change.SIZES in changes:
            model = with_sizes_computed(model)
        return onnx.shape_inference.infer_shapes(model, data_prop=True)

    def _label_nodes(self, model: onnx.ModelProto) -> dict[str, Origin]:
        """Name each node after its origin. One that a remedy brought in has that of its user."""
        origins, places = dict(self.graph.origins), {}
        for node in reversed(list(nodes_in(model.graph))):
            if origin := next((origins[name] for name in node.output if name in origins), None):
                node.name = f"node{origin.id}"
                places[node.name] = origin
                origins |= {name: origin for name in node.input if name and name not in origins}
        return places

    def _as_torch_ir(
        self, source: Path, imported: Imported, origins: Sequence[Origin | None]
    ) -> Program:
        """Only the first pass of ONNX's stage runs, so the ops stay whole for the rewrites."""
        toolchain, limits = self.experiments.toolchain, self.experiments.limits
        [stage] = shipped_pipeline_file("stages/torch-backend-from-onnx.toml").stages
        conversion, file = toolchain.expand(stage.passes)[:1], self._new_file()
        if failure := imported.failure or toolchain.hand_over(source, conversion, file, limits):
            origin = next(filter(None, (origins[n] for n in ids_in(failure.location or ""))), None)
            name = (origin and origin.operator) or "a node"
            raise Untranslatable(name, f"is not converted: {failure.brief}", origin)
        return load_program(file, toolchain, limits, weights=True)

    def _new_file(self) -> Path:
        return self.experiments.lowering.source_file.with_name(uuid4().hex)


def _set_aside(model: onnx.ModelProto, own: dict[str, Any]) -> dict[str, Any]:
    """Rename these types of node, so that the conversion leaves them. Return their kernels."""
    kernels: dict[str, Any] = {}
    for node in (each for each in nodes_in(model.graph) if each.op_type in own):
        described = Node(onnx.NodeProto.FromString(node.SerializeToString()), opset_of(model))
        node.op_type = f"{node.op_type}_{len(kernels)}"
        kernels[f"onnx.{node.op_type}"] = partial(own[described.proto.op_type], described)
    return kernels
