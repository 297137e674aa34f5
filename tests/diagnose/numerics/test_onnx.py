"""An ONNX model is held to ONNX Runtime."""

import numpy as np
import onnx
import pytest
from onnx.parser import parse_model

from mlirinspect import InputError, check
from mlirinspect.views.facts import outcome
from tests.diagnose.numerics.support import verdicts


def saved(graph, opset=17):
    model = parse_model(f'<ir_version: 8, opset_import: ["" : {opset}]> {graph}')
    onnx.save(model, "model.onnx")
    return "model.onnx"


def test_a_healthy_model_matches():
    model = saved("""
        layer (float[2,3] x) => (float[2,2] y, int64[2,1] best)
        <float[3,2] w = {1, -2, 0.5, 3, -1, 0.25}, float[2] b = {0.1, -0.1}> {
            scores = Gemm <alpha = 0.5> (x, w, b)
            y = Softmax <axis = -1> (scores)
            best = ArgMax <axis = 1> (y)
        }""")
    run = check(model, inputs={"x": np.arange(6.0).reshape(2, 3)}, pipeline="linalg")
    assert list(verdicts(run).values()) == [True, True]
    assert str(outcome(run)) == "model matches ONNX Runtime"


def test_the_node_with_wrong_values_is_pinned():
    # With a scale for each channel, today's torch-mlir takes the bias for a real number.
    model = saved(
        """
        conv (uint8[1,2,2,2] x) => (float[1,2,2,2] y)
        <float xs = {0.05}, uint8 zero = {0}, int8[2,2,1,1] w = {3,5,7,2}, float[2] ws = {0.1,0.2},
         int8[2] wz = {0,0}, float ys = {0.1}, int32[2] b = {12,9}> {
            [mix] q = QLinearConv <kernel_shape = [1, 1]> (x, xs, zero, w, ws, wz, ys, zero, b)
            [widen] real = DequantizeLinear (q, ys, zero)
            [squash] y = Sqrt (real)
        }""",
        opset=21,
    )
    inputs = {"x": np.arange(8, dtype="uint8").reshape(1, 2, 2, 2)}
    [blocker] = check(model, inputs=inputs, pipeline="linalg").blockers
    assert [(each.operator, each.module) for each in blocker.places] == [
        ("onnx.QLinearConv", "mix")
    ]
    assert blocker.confirmed


@pytest.mark.parametrize(
    ("node", "type_"), [("Sigmoid", "float"), ("Tanh", "float"), ("Cast <to = 3>", "int8")]
)
def test_what_the_runtime_approximates_or_leaves_open_is_no_miscompile(node, type_):
    model = saved(f"layer (float[64] x) => ({type_}[64] y) {{ y = {node} (x) }}")
    assert check(model, pipeline="linalg", diagnose=False).status == "lowered"


def test_a_random_node_is_refused():
    model = saved("noisy (float[2] x) => (float[2] y) { y = RandomNormalLike (x) }")
    with pytest.raises(InputError, match=r"random numbers \(onnx.RandomNormalLike"):
        check(model, inputs={"x": np.ones(2)}, pipeline="linalg")


@pytest.mark.parametrize(("op", "status"), [("Hardmax", "failed"), ("LogSoftmax", "lowered")])
def test_an_old_opset_keeps_its_own_meaning(op, status):
    model = saved(f"old (float[2,3,4] x) => (float[2,3,4] y) {{ y = {op} <axis = 1> (x) }}", 11)
    run = check(model, pipeline="linalg")
    assert (run.status, len(run.blockers)) == (status, status == "failed")
