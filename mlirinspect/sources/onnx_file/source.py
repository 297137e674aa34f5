"""An ONNX file as a source. Each node's name becomes the module path of its origin."""

import importlib.metadata
from dataclasses import replace
from pathlib import Path
from typing import Any

from mlirinspect.errors import SetupError
from mlirinspect.importing.result import Imported, import_failure
from mlirinspect.process import Limits
from mlirinspect.progress import Progress
from mlirinspect.records.options import OnnxOptions
from mlirinspect.records.origin import Provenance, public_path
from mlirinspect.sources.base import Source
from mlirinspect.toolchain import Toolchain
from mlirinspect.toolchain.opt.program import torch_mlir_version

_OLDEST_THAT_RUNS = 7
"""ONNX Runtime has no kernels for older opsets."""


class OnnxFile(Source):
    own_options = OnnxOptions
    advised_opset: int | None = None
    """Once the model is loaded, this is the opset to convert it to, if its own is too old."""

    def __init__(self, path: Path, options: OnnxOptions) -> None:
        try:
            import onnx  # noqa: F401
        except ImportError:
            hint = "Install it with: pip install onnx onnxruntime"
            raise SetupError("reading .onnx files needs the onnx package", hint) from None
        self.file = self._path = path
        self.options = options
        self.name = path.stem
        self.description = public_path(str(path))

    def onnx_model(self) -> Any:
        from mlirinspect.sources.onnx_file.reading import read_graph, with_weights

        return with_weights(read_graph(self._path, self.options), self._path)

    def unconverted(self) -> "OnnxFile":
        """Leave out --opset if ONNX Runtime can do without, so that a slip of it shows."""
        from mlirinspect.sources.onnx_file.graphs import opset_of
        from mlirinspect.sources.onnx_file.reading import read_graph

        own = replace(self.options, opset=None)
        if not self.options.opset or opset_of(read_graph(self._path, own)) < _OLDEST_THAT_RUNS:
            return self
        return OnnxFile(self._path, own)

    def load(
        self, bytecode: Path, toolchain: Toolchain, limits: Limits, progress: Progress
    ) -> Imported:
        progress.status(f"importing {self.description}")
        from mlirinspect.importing.verified import store_if_valid
        from mlirinspect.sources.onnx_file.graphs import nodes_in
        from mlirinspect.sources.onnx_file.importer import import_model
        from mlirinspect.sources.onnx_file.old_opset import old_opset_advice
        from mlirinspect.sources.onnx_file.unknown_types import (
            opset_that_types_all,
            unknown_type_notes,
        )
        from mlirinspect.sources.onnx_file.weights import weights_in

        model = self.onnx_model()
        versions = {"onnx": importlib.metadata.version("onnx"), "torch-mlir": torch_mlir_version()}
        better = opset_that_types_all(model, self._converted_to)
        notes = (*self._conversion_note(), *unknown_type_notes(model, better))
        try:
            module = import_model(model)
        except Exception as error:
            return Imported(versions=versions, notes=notes, failure=import_failure(error))
        imported = store_if_valid(module, bytecode)
        if not imported.failure:
            old = old_opset_advice(model, self._converted_to, better, bytecode, toolchain, limits)
            notes += (old.note,) if old else ()
            self.advised_opset = old.opset if old else better
        places: dict[str | None, dict[str, Any]] = {
            node.name: {"file": self.description, "line": number, "source": _as_line(node)}
            for number, node in enumerate(nodes_in(model.graph), 1)
        }
        for name in weights_in(model.graph):
            places.setdefault(name, {})["is_weight"] = True
        origins = (replace(o, **places.get(o.module, {})) for o in imported.provenance.origins)
        return replace(
            imported, provenance=Provenance(tuple(origins)), versions=versions, notes=notes
        )

    def _converted_to(self, opset: int) -> Any:
        from mlirinspect.sources.onnx_file.reading import read_graph

        return read_graph(self._path, replace(self.options, opset=opset))

    def _conversion_note(self) -> tuple[str, ...]:
        if not (opset := self.options.opset):
            return ()
        return (f"converted to opset {opset}: nodes are numbered as in the converted graph",)


def _as_line(node: Any) -> str:
    return f"{', '.join(node.output)} = {node.op_type}({', '.join(node.input)})"
