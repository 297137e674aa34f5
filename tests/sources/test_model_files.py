"""Models in files: model.py:function, .pt2 and .onnx, and an earlier run."""

import functools
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper

import mlirinspect
from mlirinspect.records.failure import Kind
from tests.importing import capture_with
from tests.support import cli

MODEL = """\
import torch
from sibling_of_the_model import WIDTH

class Net(torch.nn.Module):
    def forward(self, x):
        return x.sin()

def build():
    return Net(), (torch.ones(2, WIDTH),)

def dynamic():
    print("not on stdout")
    return Net(), {"x": torch.ones(2, WIDTH)}, {"x": {0: torch.export.Dim("n")}}

def alone():
    return Net()

def broken():
    return Net(1 / 0)

def no_model():
    return "Net", ()

def too_many():
    return Net(), (torch.ones(1), torch.ones(1))
"""


@pytest.fixture
def imported(toolchain):
    return functools.partial(capture_with, toolchain, to="torch")


@pytest.fixture
def model_file():
    Path("my models").mkdir()
    Path("my models/sibling_of_the_model.py").write_text("WIDTH = 3\n")
    Path("my models/net.py").write_text(MODEL)
    return "my models/net.py"


def test_a_python_file_names_its_function(model_file, imported, capsys):
    static, dynamic = imported(model_file), imported(f"{model_file}:dynamic")
    assert "[2,3]" in static.steps[0].ir and "[?,3]" in dynamic.steps[0].ir
    [sine] = (origin for origin in static.origins if origin.op == "torch.aten.sin")
    assert (sine.position, sine.source) == (f"{model_file}:6", "return x.sin()")
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    ("function", "complaint"),
    [
        ("biuld", "Did you mean 'build'"),
        ("alone", r"returned a Net\nIt must return \(module, example_args\)"),
        ("broken", r"net.py:19: ZeroDivisionError.*\n  return Net\(1 / 0\)"),
        ("no_model", "a str is not a model"),
    ],
)
def test_a_wrong_function_is_explained(function, complaint, model_file, imported):
    with pytest.raises(mlirinspect.InputError, match=complaint):
        imported(f"{model_file}:{function}")
    assert not list(Path().glob("reports/*"))


def test_a_syntax_error_has_its_line(imported):
    Path("slip.py").write_text("x = 1\ndef build(:\n")
    with pytest.raises(mlirinspect.InputError, match=r"SyntaxError.*line 2"):
        imported("slip.py")


def test_inputs_that_do_not_fit_are_an_import_failure(model_file, imported):
    failure = imported(f"{model_file}:too_many").failure
    assert failure.kind is Kind.IMPORT and "argument" in failure.message


def test_a_missing_file_gets_a_suggestion(model_file, imported):
    for name, hint in (
        ("my models/nett.py", "Did you mean 'my models/net.py'"),
        ("distilbert/distilgpt2", "write hf:distilbert/distilgpt2"),
        ("my models", "is not a run, a model folder"),
    ):
        with pytest.raises(mlirinspect.InputError, match=hint):
            imported(name)
    with pytest.raises(mlirinspect.InputError, match="--no-weights applies only to hf:"):
        imported(model_file, no_weights=True)


def test_a_saved_export_is_imported_as_the_live_model_is(imported):
    model, x = torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.Tanh()), torch.ones(1, 3)
    torch.export.save(torch.export.export(model, (x,)), "net.pt2")
    saved, live = imported("net.pt2"), imported(model, x)
    assert [(o.op, o.module) for o in saved.origins] == [(o.op, o.module) for o in live.origins]
    Path("cut.pt2").write_bytes(Path("net.pt2").read_bytes()[:500])
    with pytest.raises(mlirinspect.InputError, match=r"torch\.export\.save"):
        imported("cut.pt2")


def test_an_earlier_run_is_lowered_without_its_model(model_file, imported):
    first = imported(model_file)
    Path(model_file).unlink()
    again = imported(first.path, to="tosa")
    assert again.origins == first.origins and again.path != first.path
    assert "tosa.sin" in again.steps[-1].op_counts
    assert again.manifest.versions["torch"] == first.manifest.versions["torch"]


def save_onnx(last_op, **saving):
    weight = numpy_helper.from_array(np.arange(900, dtype=np.float32).reshape(30, 30), "w")
    graph = helper.make_graph(
        [
            helper.make_node("MatMul", ["x", "w"], ["h"], name="/encoder/fc/MatMul"),
            helper.make_node(last_op, ["h"], ["y"]),
        ],
        "main",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [2, 30])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, [2, 30])],
        [weight],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)])
    Path("models").mkdir(exist_ok=True)
    onnx.save(model, "models/net.onnx", **saving)
    return "models/net.onnx"


@pytest.mark.parametrize("apart", [False, True], ids=["one file", "external data"])
def test_onnx_reaches_llvm_with_node_names_as_origins(apart, imported):
    run = imported(save_onnx("Relu", save_as_external_data=apart, location="data"), to="llvm")
    assert (run.status, run.steps[-1].stage) == ("lowered", "llvm")
    assert [(o.operator, o.module, o.source) for o in run.origins if o.module and o.source] == [
        ("onnx.MatMul", "/encoder/fc/MatMul", "h = MatMul(x, w)"),
        ("onnx.Relu", "Relu_1", "y = Relu(h)"),
    ]
    assert np.float32([898, 899]).tobytes() in run.source_file.read_bytes()


def test_an_onnx_blocker_is_pinned_to_its_node():
    done = cli("lower", save_onnx("Asin"), "--to", "tosa", "-o", "run")
    assert done.returncode == 1
    assert "models/net.onnx:2" in done.stdout and "y = Asin(h)" in done.stdout
    blocker = mlirinspect.Run("run").blockers[0]
    assert (blocker.origins[0].module, blocker.confirmed) == ("Asin_1", True)


def test_onnx_that_cannot_be_read_is_explained(imported, monkeypatch):
    file = Path(save_onnx("Relu"))
    file.write_bytes(file.read_bytes()[:200])
    with pytest.raises(mlirinspect.InputError, match="a whole ONNX model"):
        imported(file)
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(mlirinspect.SetupError, match="pip install onnx"):
        imported(file)
