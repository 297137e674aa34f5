"""The runtime with library kernels gives what the pipeline's own code gives."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional

from mlirinspect.process import Limits
from mlirinspect.pytorch.export import export
from mlirinspect.pytorch.importer import import_program
from mlirinspect.pytorch.model import Model
from mlirinspect.pytorch.tensors import to_numpy
from mlirinspect.records.pipeline import SOURCE_STAGE, Pass, load_pipeline
from mlirinspect.runtime import LibraryJit, PlainJit
from mlirinspect.runtime.jit import library
from mlirinspect.toolchain import Form
from mlirinspect.toolchain.bindings.modules import walk
from mlirinspect.toolchain.bindings.tasks import load

torch.manual_seed(0)


class Many(nn.Module):
    def __init__(self, *parts):
        super().__init__()
        self.parts = parts
        self.layers = nn.ModuleList(each for each in parts if isinstance(each, nn.Module))

    def forward(self, *inputs):
        return [each(*inputs) for each in self.parts]


def convolutions(dtype, *, every_form=True):
    usual = [
        nn.Conv2d(4, 6, 3, stride=2, padding=1),
        nn.Conv2d(4, 4, (1, 3), dilation=2, groups=4, bias=False),
        nn.Conv2d(4, 3, 1),
    ]
    rare = [
        nn.Conv2d(4, 6, 2, groups=2),
        nn.ConvTranspose2d(4, 2, 3, stride=2),
        nn.Sequential(nn.Flatten(2), nn.Conv1d(4, 3, 5, stride=3)),
        nn.Sequential(nn.Unflatten(1, (2, 2)), nn.Conv3d(2, 3, 2)),
    ]
    return Many(*usual, *rare * every_form).to(dtype), torch.randn(2, 4, 7, 9).to(dtype)


def products(dtype):
    def batched(x):
        return x @ x.mT, x[0] @ x.mT, x[0] @ x[1, 0], x[1, 0] @ x[0].T, x[0, 0] @ x[1, 1]

    layers = [nn.Linear(5, 4).to(dtype)] if dtype.is_floating_point else []
    return Many(batched, *layers), (torch.randn(2, 3, 5) * 9).to(dtype)


def others():
    def elementwise(x, ids):
        return x.tanh(), (x.exp() + 1).log(), torch.where(x > 0, x, -x), (x * 9).int(), x > 0

    def reductions(x, ids):
        return x.sum((0, 2)), x.amax(1), x.argmax(-1), x.softmax(-1), x.cumsum(2), x.var(-1)

    def movement(x, ids):
        padded = functional.pad(x, (1, 2))
        return x.permute(3, 0, 2, 1), x[:, 1:, ::2], torch.cat([x, x], 1), padded, x.flip(2), x

    def lookups(x, ids):
        return functional.embedding(ids, x[0, 0]), x[:, ids], x[:1].expand(3, -1, -1, -1)

    def pooling(x, ids):
        return functional.max_pool2d(x, 2), functional.avg_pool2d(x, 3, 1)

    model = Many(elementwise, reductions, movement, lookups, pooling)
    return model, torch.randn(2, 3, 4, 6), torch.tensor([2, 0, 2])


def beyond_tosa():
    def parts(x, ids):
        attention = functional.scaled_dot_product_attention(x, x, x)
        return *x.sort(), x.index_add(1, ids, x), x[:0], x.nonzero(), attention, x.sum().item()

    return Many(parts), torch.randn(2, 3, 4, 6), torch.tensor([2, 0, 2])


CASES = {
    **{
        f"{pipeline} {make.__name__} {dtype}": (pipeline, partial(make, dtype))
        for pipeline, make, dtypes in [
            ("linalg", convolutions, (torch.float32, torch.bfloat16)),
            ("tosa", convolutions, (torch.float32, torch.float16)),
            ("linalg", products, (torch.float64, torch.float16, torch.int32, torch.int64)),
            ("tosa", products, (torch.float32, torch.bfloat16)),
            ("stablehlo", products, (torch.float32,)),
        ]
        for dtype in dtypes
    },
    "stablehlo convolutions": ("stablehlo", partial(convolutions, torch.float32, every_form=False)),
    "linalg others": ("linalg", others),
    "tosa others": ("tosa", others),
    "linalg beyond tosa": ("linalg", beyond_tosa),
}


def imported(model, *args, dynamic_shapes=None):
    file = Path("model.mlirbc").absolute()
    program = export(Model(model, args, dynamic_shapes=dynamic_shapes))
    assert not import_program(program, file).failure
    return file


def outputs_of_both(toolchain, source, passes, inputs):
    for runtime in (LibraryJit(), PlainJit()):
        with runtime.compile(toolchain, source, passes, Limits(), 60) as executable:
            execution = executable(inputs)
        assert not execution.failure, execution.failure
        yield execution.outputs


def assert_same(fast, plain):
    for ours, theirs in zip(fast, plain, strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        step = {"float16": 1e-3, "bfloat16": 8e-3, "float32": 1e-6, "float64": 1e-14}
        atol = step.get(ours.dtype.name, 0) * np.abs(theirs.astype(complex)).max(initial=0)
        np.testing.assert_allclose(ours.astype(complex), theirs.astype(complex), 0, atol)


@pytest.mark.parametrize("name", CASES)
def test_both_runtimes_agree_and_no_product_is_left_to_loops(toolchain, name):
    pipeline, make = CASES[name]
    model, *args = make()
    stages = load_pipeline(pipeline).between(SOURCE_STAGE, None)
    source = imported(model, *args)
    assert_same(*outputs_of_both(toolchain, source, stages.passes, list(map(to_numpy, args))))

    to_generic = [
        *stages.between(SOURCE_STAGE, "linalg").passes,
        Pass("linalg-generalize-named-ops"),
    ]
    module = load(toolchain.run(source, to_generic, Limits(), form=Form.PLAIN).ir)
    sums = [
        op
        for op in walk(module)
        if op.name == "linalg.generic"
        and "reduction" in str(op.attributes["iterator_types"])
        and any("mul" in each.name for each in op.regions[0].blocks[0].operations)
    ]
    if "products" in name or "convolutions" in name:
        assert sums
        assert [str(op) for op in sums if not library.routine_for(op)] == []


def test_dynamic_sizes_are_compiled_once(toolchain):
    model = Many(nn.Conv1d(2, 3, 3), lambda x: x @ x.mT, lambda x: x.flatten(1).cumsum(1))
    sizes = {"inputs": ({0: torch.export.Dim.DYNAMIC, 2: torch.export.Dim.DYNAMIC},)}
    source = imported(model, torch.randn(3, 2, 7), dynamic_shapes=sizes)
    passes = load_pipeline("linalg").between(SOURCE_STAGE, None).passes
    with LibraryJit().compile(toolchain, source, passes, Limits(), 60) as executable:
        for x in (torch.randn(2, 2, 4), torch.randn(5, 2, 11)):
            assert_same(executable([x.numpy()]).outputs, list(map(to_numpy, model(x))))


QUANTISED = """
func.func @main(%x: tensor<1x{size}x{size}x2xi8>, %w: tensor<3x{k}x{k}x2xi8>) -> !out {{
  %a = arith.constant -7 : i32
  %b = arith.constant 3 : i32
  %0 = arith.constant dense<2147483000> : !out
  %1 = linalg.conv_2d_nhwc_fhwc_q {{strides = dense<{stride}> : vector<2xi64>,
                                   dilations = dense<{dilation}> : vector<2xi64>}}
    ins(%x, %w, %a, %b : tensor<1x{size}x{size}x2xi8>, tensor<3x{k}x{k}x2xi8>, i32, i32)
    outs(%0 : !out) -> !out
  return %1 : !out
}}"""


@settings(max_examples=5)
@given(*[st.integers(1, 3)] * 4)
def test_integer_convolutions_are_exact_and_wrap_around(toolchain, out, k, stride, dilation):
    size = (out - 1) * stride + (k - 1) * dilation + 1
    text = f"!out = tensor<1x{out}x{out}x3xi32>" + QUANTISED.format(**locals())
    draw = partial(np.random.default_rng(0).integers, -128, 128, dtype=np.int8)
    passes = load_pipeline("linalg").between("linalg", None).passes
    inputs = [draw((1, size, size, 2)), draw((3, k, k, 2))]
    assert_same(*outputs_of_both(toolchain, text, passes, inputs))


def test_a_large_convolution_is_done_in_pieces(monkeypatch):
    image, kernel = np.random.default_rng(0).normal(size=(2, 40, 3))
    windows = np.lib.stride_tricks.sliding_window_view(image, (4, 3))[:, 0]
    views = windows, np.broadcast_to(kernel[:4], windows.shape)
    monkeypatch.setattr(library, "_MOST_WINDOW_ELEMENTS", 50)
    product = library._product(*views, [], [0], [], [1, 2])
    np.testing.assert_allclose(product, (views[0] * views[1]).sum((1, 2)))


def test_a_sum_in_half_precision_keeps_its_rounding(toolchain):
    text = """
    func.func @main(%x: tensor<4096xf16>) -> tensor<f16> {
      %0 = arith.constant dense<0.0> : tensor<f16>
      %1 = linalg.dot ins(%x, %x : tensor<4096xf16>, tensor<4096xf16>) outs(%0 : tensor<f16>)
        -> tensor<f16>
      return %1 : tensor<f16>
    }"""
    passes = load_pipeline("linalg").between("linalg", None).passes
    both = outputs_of_both(toolchain, text, passes, [np.ones(4096, np.float16)])
    assert [each.item() for [each] in both] == [2048, 2048]
