import subprocess
from pathlib import Path

import onnx
from onnx.parser import parse_model

import mlirinspect
from mlirinspect.toolchain import bundled_opt

STOCK = "torchdynamo-export-to-torch-backend-pipeline,torch-backend-to-{}-backend-pipeline"


def tensor(sizes, element="f32"):
    return f"!torch.vtensor<[{sizes}],{element}>"


def saved_ir(text, name="model.mlir"):
    Path(name).write_text(text)
    return name


def saved_onnx(graph, opset=17):
    onnx.save(parse_model(f'<ir_version: 8, opset_import: ["" : {opset}]> {graph}'), "model.onnx")
    return "model.onnx"


def replaced(run):
    """List what the workarounds replace, of a run that must be fixed and proved."""
    assert run.status == "lowered", (run.failure, run.fix.notes)
    assert run.fix.checked_on and all(each.matches for each in run.check.outputs)
    return [each.op for each in run.fix.workarounds]


def emitted(run, backend="tosa"):
    """Return the run's torch IR, once stock torch-mlir-opt has lowered it."""
    mlirinspect.emit(run.path, "torch", output="emitted.mlir")
    passes = f"--pass-pipeline=builtin.module({STOCK.format(backend)})"
    subprocess.run([bundled_opt(), passes, "emitted.mlir"], check=True, capture_output=True)
    return Path("emitted.mlir").read_text()
