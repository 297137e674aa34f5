"""The import of live models: the stock importer's IR, with weights as buffers and real origins."""

import functools
import inspect
import re

import numpy as np
import pytest
import torch
from torch import nn
from torch_mlir import fx

from mlirinspect.ir.text import strip_locations
from mlirinspect.process import Limits
from mlirinspect.toolchain import Form
from tests.importing import capture_with


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(4, 4)
        self.register_buffer("scale", torch.tensor(0.5))

    def forward(self, x):
        return self.squash(self.linear(x)) * self.scale

    def squash(self, x):
        return torch.tanh(x)


class Holds(nn.Module):
    """Returns its buffers, so that no op needs to support their dtype."""

    def __init__(self, *tensors, persistent=True):
        super().__init__()
        for number, tensor in enumerate(tensors):
            self.register_buffer(f"held{number}", tensor, persistent=persistent)
        self.count = len(tensors)

    def forward(self, x):
        return x, *(getattr(self, f"held{number}").unsqueeze(0) for number in range(self.count))


def with_weights(run, toolchain):
    return toolchain.run(run.source_file, (), Limits(), form=Form.PLAIN).ir


def literals(ir):
    """The bytes of each resource literal, in order, after the four of its alignment."""
    blobs = dict(re.findall(r'([\w.]+): "0x[0-9A-F]{8}([0-9A-F]*)"', ir))
    return [bytes.fromhex(blobs[name]) for name in re.findall(r"dense_resource<([\w.]+)>", ir)]


@pytest.fixture
def imported(toolchain):
    return functools.partial(capture_with, toolchain, to="torch")


def test_the_ir_is_that_of_the_stock_importer(imported, toolchain):
    model, x = nn.Sequential(Block(), nn.LayerNorm(4), Block()).eval(), torch.randn(2, 4)
    ours, stock = with_weights(imported(model, x), toolchain), str(fx.export_and_import(model, x))

    def code(ir):
        return re.sub(r"dense_resource<.*?>", "", strip_locations(ir).partition("{-#")[0]).strip()

    assert code(ours) == code(stock)
    assert literals(ours) == literals(stock) and len(literals(ours)) == 6


def test_weights_of_every_dtype_keep_their_bytes(imported, toolchain):
    names = "float16 bfloat16 float32 float64 int8 uint8 int16 int32 int64 bool complex64"
    names += " complex128 float8_e4m3fn float8_e5m2"
    tensors = [torch.tensor([0, 1, 2, 3]).to(getattr(torch, name)) for name in names.split()]
    ir = with_weights(imported(Holds(*tensors), torch.ones(1)), toolchain)
    assert literals(ir) == [each.view(torch.uint8).numpy().tobytes() for each in tensors]


def test_strided_weights_are_read_by_their_strides(imported, toolchain):
    base = torch.arange(12, dtype=torch.float32).reshape(3, 4)
    views = [base.t(), base[1:, ::2], base[0].expand(2, 4), base]
    ir = with_weights(imported(Holds(*views), torch.ones(1)), toolchain)
    assert [np.frombuffer(each, np.float32).tolist() for each in literals(ir)] == [
        each.flatten().tolist() for each in views
    ]


def test_tied_weights_are_stored_once(imported, toolchain):
    model = nn.Sequential(nn.Embedding(5, 4), nn.Linear(4, 5, bias=False))
    model[1].weight = model[0].weight
    ir = with_weights(imported(model, torch.tensor([1, 2])), toolchain)
    assert ir.count('"0x') == 1
    assert set(literals(ir)) == {model[0].weight.detach().numpy().tobytes()}


def test_non_persistent_empty_and_scalar_buffers_are_imported(imported, toolchain):
    model = Holds(torch.tensor([1.0, 2.0]), torch.empty(0, 3), torch.tensor(7), persistent=False)
    ir = with_weights(imported(model, torch.ones(1)), toolchain)
    assert literals(ir)[0] == np.float32([1, 2]).tobytes()
    assert "tensor<0x3xf32>" in ir and "dense<7>" in ir
    assert not model.state_dict()


def test_each_op_has_its_own_origin_with_its_line_and_module(imported):
    run = imported(nn.Sequential(Block(), Block()), torch.randn(2, 4))
    lines, first = inspect.getsourcelines(Block.squash)
    tanhs = [origin for origin in run.origins if origin.op == "torch.aten.tanh"]
    assert [(each.module, each.line, each.source) for each in tanhs] == [
        (module, first + 1, lines[1].strip()) for module in ("0", "1")
    ]
    assert tanhs[0].file == "test_importer.py"
    assert "self.squash" in tanhs[0].callers[0].source
    assert {"0.linear", "1.linear"} <= {origin.module for origin in run.origins}
    labels = set(re.findall(r'"origin:(\d+)"', run.steps[0].ir))
    assert len(labels) == len(run.origins) == run.steps[0].ops
