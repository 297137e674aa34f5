"""ONNX models. Each node's name becomes the module path of its origin. No torch is needed."""

import importlib.metadata
from dataclasses import replace
from pathlib import Path
from typing import Any

from mlirinspect.errors import InputError, SetupError
from mlirinspect.importing.result import Imported, import_failure
from mlirinspect.process import Limits
from mlirinspect.progress import Progress
from mlirinspect.records.origin import Provenance, public_path
from mlirinspect.sources.base import Source
from mlirinspect.toolchain import Toolchain
from mlirinspect.toolchain.opt.program import torch_mlir_version
from mlirinspect.wording import first_line

_SMALL_TENSOR_BYTES = 1024


class OnnxFile(Source):
    def __init__(self, path: Path) -> None:
        self._path = path
        self.name = path.stem
        self.description = public_path(str(path))

    def load(
        self, bytecode: Path, toolchain: Toolchain, limits: Limits, progress: Progress
    ) -> Imported:
        progress.status(f"importing {self.description}")
        model = self._read()
        from torch_mlir.extras import onnx_importer

        from mlirinspect.importing.verified import new_context, store_if_valid

        versions = {"onnx": importlib.metadata.version("onnx"), "torch-mlir": torch_mlir_version()}
        lines = _name_nodes(model.graph)
        try:
            info = onnx_importer.ModelInfo(model)
            module = info.create_module(context=new_context())
            importer = onnx_importer.NodeImporter.define_function(info.main_graph, module.operation)
            importer.import_all()
        except Exception as error:
            return Imported(versions=versions, failure=import_failure(error))
        imported = store_if_valid(module, bytecode)
        numbers = {name: number for number, name in enumerate(lines, 1)}
        origins = tuple(
            replace(
                origin,
                file=self.description,
                line=numbers[origin.module],
                source=lines[origin.module],
            )
            if origin.module in lines
            else origin
            for origin in imported.provenance.origins
        )
        return replace(imported, provenance=Provenance(origins), versions=versions)

    def _read(self) -> Any:
        try:
            import onnx
        except ImportError:
            hint = "Install it with: pip install 'mlirinspect[onnx]'"
            raise SetupError("reading .onnx files needs the onnx package", hint) from None
        folder = str(self._path.parent)
        try:
            # Shape inference takes at most 2 GB, so weights in other files come after it.
            model = onnx.load(str(self._path), load_external_data=False)
            for tensor in model.graph.initializer:
                if onnx.external_data_helper.uses_external_data(tensor) and _is_small(tensor):
                    onnx.external_data_helper.load_external_data_for_tensor(tensor, folder)
                    tensor.data_location = onnx.TensorProto.DEFAULT
            model = onnx.shape_inference.infer_shapes(model, data_prop=True)
            onnx.load_external_data_for_model(model, folder)
        except Exception as error:
            hint = "Check that it is a whole ONNX model, with any data files beside it."
            raise InputError(f"cannot load {self._path}: {first_line(error)}", hint) from None
        if not model.graph.node:
            raise InputError(f"{self._path} holds no nodes", "Check that it is the right file.")
        return model


def _is_small(tensor: Any) -> bool:
    """Small tensors are shapes and axes, whose values shape inference needs."""
    length = next((int(each.value) for each in tensor.external_data if each.key == "length"), 0)
    return 0 < length <= _SMALL_TENSOR_BYTES


def _name_nodes(graph: Any, lines: dict[str, str] | None = None) -> dict[str, str]:
    """Give unnamed nodes a name. By name, each node as a line of text."""
    lines = {} if lines is None else lines
    for node in graph.node:
        if not node.name or node.name in lines:
            node.name = f"{node.name or node.op_type}_{len(lines)}"
        lines[node.name] = f"{', '.join(node.output)} = {node.op_type}({', '.join(node.input)})"
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _name_nodes(attribute.g, lines)
    return lines
