"""A level that a tie rounds the other way is no miscompile. A level that is simply wrong is."""

from functools import partial
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from torch import nn
from torch.nn import functional

import mlirinspect
from mlirinspect.reference.ties import TieBreaker
from tests.quantised import Layer, rounded

conv = partial(functional.conv2d, padding=1)


class Network(nn.Module):
    """The mean of six levels is often a tie, and later layers spread how it was rounded."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.layers = nn.Sequential(*(Layer(conv, 8, 8, 3, 3) for _ in range(3)))

    def forward(self, x):
        return rounded(self.layers(functional.avg_pool2d(rounded(x), (2, 3))))


IMAGE = torch.randn(1, 8, 24, 36, generator=torch.Generator().manual_seed(0))
MISTAKES = {
    "a zero point off by one": "args[2] += 1",
    "a scale off by 0.5%": "args[1] *= 1.005",
}
SCRIPT = """
import torch
def apply(program):
    ops = torch.ops.quantized_decomposed
    node = program.graph.find_nodes(op="call_function", target=ops.quantize_per_tensor.default)[1]
    args = list(node.args)
    {}
    node.args = tuple(args)
    program.graph_module.recompile()
    return program
"""


def checked_with(change):
    """The quantiser after the mean is compiled with this change."""
    Path("changed.py").write_text(SCRIPT.format(change))
    return mlirinspect.check(Network(), IMAGE, workarounds="changed.py", diagnose=False)


def test_ties_that_spread_through_a_network_are_no_mismatch():
    run = checked_with("args[1] *= 1 + 2e-7")
    assert run.status == "lowered" and len(run.check.tried_on) > 1
    assert any("the other way at a tie" in each for each in run.check.notes)
    assert run.check.outputs[0].max_abs_error < 1e-6


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_small_error_among_the_ties_is_still_caught(mistake):
    run = checked_with(MISTAKES[mistake])
    assert run.failure.kind == "mismatch" and not run.check.counterexample


def test_only_a_level_at_a_tie_is_followed():
    def quantise(x):
        return np.round(x).astype(np.uint8)

    x = np.float32([7.4999, 7.4, 7.5001, 7.4999, 200])
    theirs = (np.array([8, 8, 7, 9, 200]) - 128).astype(np.int8)
    ties = TieBreaker([np.zeros(5, np.int8), theirs, np.zeros(3, np.int8)])
    assert quantise(ties(x, 1.0, quantise)).tolist() == [8, 7, 7, 8, 200]
    assert ties.followed == 3


def test_onnx_runtime_follows_a_compiler_that_multiplies_where_it_divides():
    model = """<ir_version: 9, opset_import: ["" : 19]>
    ties (float[200] x) => (float[200] y) <float step = {0.03}, int8 zero = {0}> {
        levels = QuantizeLinear (x, step, zero)
        y = DequantizeLinear (levels, step, zero)
    }"""
    onnx.save(onnx.parser.parse_model(model), "ties.onnx")
    halfway = (np.arange(-100, 100, dtype=np.float32) + 0.5) * np.float32(0.03)
    run = mlirinspect.check("ties.onnx", inputs={"x": halfway})
    assert run.status == "lowered" and "at a tie" in run.check.notes[0]
