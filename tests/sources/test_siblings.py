"""A model's file imports what lies beside it, and nothing of another model's."""

import sys
from pathlib import Path

import mlirinspect
from tests.importing import capture_with

MODEL = """
import torch
class Model(torch.nn.Module):
    def forward(self, x):
        from layers import activation
        return activation(x)
def build():
    return Model(), (torch.rand(2),)
"""


def model_with(op, *, prefix="", layers="layers.py"):
    (Path(op, layers).parent).mkdir(parents=True)
    Path(op, layers).write_text(f"def activation(x): return x.{op}()")
    Path(op, "model.py").write_text(prefix + MODEL)
    return Path(op, "model.py")


def test_each_model_gets_its_own_siblings(toolchain):
    own_path = "import sys; sys.path.insert(0, __file__.replace('model.py', 'lib'))"
    models = {
        "tanh": model_with("tanh"),
        "exp": model_with("exp", prefix=own_path, layers="lib/layers.py"),
        "sin": model_with("sin", layers="layers/__init__.py"),
    }
    path = list(sys.path)
    for op, model in models.items():
        assert f"torch.aten.{op}" in capture_with(toolchain, model, to="torch").steps[0].op_counts
    assert (sys.path, "layers" in sys.modules) == (path, False)


def test_the_callers_module_of_that_name_is_neither_used_nor_lost(monkeypatch):
    monkeypatch.syspath_prepend(model_with("cos").parent.resolve())
    callers = __import__("layers")
    try:
        run = mlirinspect.check(model_with("tanh"))
        assert "torch.aten.tanh" in run.steps[0].op_counts
        assert run.status == "lowered" and run.check.tried_on[-1].generated
    finally:
        assert sys.modules.pop("layers") is callers
