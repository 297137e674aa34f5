"""Calls torch-mlir's ONNX importer."""

import warnings

import onnx
from torch_mlir import ir
from torch_mlir.extras import onnx_importer

from mlirinspect.importing.verified import new_context


def import_model(model: onnx.ModelProto) -> ir.Module:
    info = onnx_importer.ModelInfo(model)
    module = info.create_module(context=new_context())
    # Its one warning is of a value without a type, and does not name it. Our notes do.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        onnx_importer.NodeImporter.define_function(info.main_graph, module.operation).import_all()
    return module
