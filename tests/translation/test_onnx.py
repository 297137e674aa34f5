"""`fix` on ONNX, which is held to ONNX Runtime."""

import numpy as np
import onnx
import pytest
import torch

from mlirinspect import check, emit, fix, lower
from mlirinspect.reference.evaluators.onnx_ops import Session, model_of
from mlirinspect.views.facts import outcome
from mlirinspect.workarounds.translation.from_onnx.nodes import OWN_NODES, Node
from tests.translation.support import emitted, replaced, saved_onnx

HEADS = """heads (float[batch,seq,4] x) => (float[batch,seq,2,2] y)
    <int64[1] zero = {0}, int64[1] two = {2}, int64[2] split = {2, 2}> {
        shape = Shape (x)
        first = Slice (shape, zero, two)
        target = Concat <axis = 0> (first, split)
        heads = Reshape (x, target)
        weights = Softmax <axis = 3> (heads)
        [angle] y = Asin (weights)
    }"""
DETECTOR = """detector (float[1,6,4] boxes, float[1,2,6] scores) => (int64[n,3] kept, float[1,n,4] best)
    <int64[1] most = {3}, float[1] overlap = {0.3}, float[1] least = {0.1}, int64 box = {2}> {
        kept = NonMaxSuppression (boxes, scores, most, overlap, least)
        numbers = Gather <axis = 1> (kept, box)
        best = Gather <axis = 1> (boxes, numbers)
    }"""  # noqa: E501


def test_sizes_an_opset_and_a_rewrite_are_all_workarounds():
    run = fix(saved_onnx(HEADS, 11), dim=["batch=1", "seq=3"], output="r")
    assert replaced(run)[1:] == ["the dynamic dimension seq", "opset 11", "aten.asin.default"]
    assert [(each.line, each.module) for each in run.fix.workarounds[3].places] == [(6, "angle")]
    assert str(outcome(run)) == "model matches ONNX Runtime with 4 workarounds"
    assert "@heads(%arg0: !torch.vtensor<[1,3,4],f32>)" in emitted(run)
    later = check("r", inputs={"x": np.arange(12.0).reshape(1, 3, 4)})
    assert (later.status, later.check.reference) == ("lowered", "ONNX Runtime")


def test_a_dimension_has_the_name_that_onnx_gives_it():
    run = fix(saved_onnx(HEADS), dim="batch=1", sizes="seq=2,6", output="r")
    assert "the dynamic dimension seq" in replaced(run) and run.sizes.pads
    assert check("r", inputs={"x": np.arange(20.0).reshape(1, 5, 4)}).status == "lowered"


def test_a_conversion_with_other_values_is_replaced_also_in_imported_ir():
    model = saved_onnx(
        "hard (float[2,3,4] x) => (float[2,3,4] y) { y = Hardmax <axis = 1> (x) }", 11
    )
    emit(lower(model, to="torch").path, "torch", output="imported.mlir")
    assert replaced(fix("imported.mlir", pipeline="linalg")) == ["onnx.Hardmax"]


def test_suppression_gets_static_results_only_if_that_is_allowed():
    model = saved_onnx(DETECTOR)
    refused = fix(model, to="tosa", budget=0.01)
    assert refused.status == "failed" and "--allow interface" in refused.fix.notes[-1]
    run = fix(model, allow="interface", output="r")
    assert replaced(run)[0] == "onnx.NonMaxSuppression"
    boxes = np.array([[[0, n, 1, n + 1] for n in (0, 0.1, 5, 10, 10.1, 20)]], np.float32)
    scores = np.array([[[0.8, 0.9, 0, 0, 0, 0], [0, 0, 0.5, 0.7, 0.6, 0]]], np.float32)
    later = check("r", inputs={"boxes": boxes, "scores": scores})
    assert later.status == "lowered"
    kept, _, count = np.load(later.path / "expected.npz").values()
    assert kept.tolist() == [[0, 0, 1], [0, 1, 3], [0, 1, 2], *[[-1] * 3] * 3] and count == 3


def test_an_input_that_is_a_size_is_generated_small():
    graph = "ones (int64[2] size) => (float[a,b] y) { y = ConstantOfShape (size) }"
    run = check(saved_onnx(graph), pipeline="linalg", diagnose=False)
    assert run.manifest.input_ranges == {"size": (0, 16)}


def floats(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


def levels(dtype, *shape):
    return (
        (floats(*shape) * 20 + 60 * (dtype is torch.uint8))
        .clamp(min=-100 * dtype.is_signed)
        .to(dtype)
    )


def constants(dtype, *values):
    return [None if each is None else np.array(each, dtype) for each in values]


IMAGE = floats(1, 2, 5, 6)
SCALES = constants("f4", None, [1, 1, 1.7, 0.6])
LENGTHS = torch.tensor([3, 1], dtype=torch.int32)
BYTES = [levels(torch.uint8, 1, 2, 4, 4), *constants("f4", 0.053), *constants("u1", 9)]
KERNEL = [
    levels(torch.int8, 3, 2, 2, 2),
    *constants("f4", [0.011, 0.023, 0.007]),
    np.zeros(3, "i1"),
]
RESULT = [*constants("f4", 0.37), *constants("u1", 128)]
NODES = [
    ("Resize", {"mode": "cubic", "antialias": 1}, [IMAGE, *SCALES]),
    ("Resize", {"nearest_mode": "ceil"}, [IMAGE, *SCALES]),
    ("Resize", {"mode": "linear", "axes": [3, 2]}, [IMAGE, None, None, np.array([4, 9])]),
    ("MaxPool", {"kernel_shape": [2, 3], "strides": [2, 2], "ceil_mode": 1}, [IMAGE]),
    ("AveragePool", {"kernel_shape": [2, 3], "pads": [1, 0, 0, 2]}, [IMAGE]),
    ("LpPool", {"kernel_shape": [2, 2], "auto_pad": "SAME_LOWER", "p": 3}, [IMAGE]),
    ("Conv", {"auto_pad": "SAME_UPPER", "strides": [2, 2]}, [IMAGE, floats(3, 2, 2, 3)]),
    ("Pad", {"mode": "reflect"}, [IMAGE, np.array([0, 1, 2, -1, 0, 0, 1, 3])]),
    ("Pad", {}, [IMAGE, np.array([1, -2]), np.array(7, "f4"), np.array([-2])]),
    ("Hardmax", {"axis": 1}, [IMAGE]),
    ("OneHot", {"axis": 0}, [torch.tensor([1, -1, 7]), np.array(4), np.array([2, 5], "f4")]),
    ("Div", {}, [torch.tensor([2**40 + 1, -7]), torch.tensor([1, 2])]),
    ("RMSNormalization", {"axis": 2}, [IMAGE, floats(5, 6)]),
    ("ScatterElements", {"reduction": "min"}, [floats(3), torch.tensor([-1, 2]), floats(2)]),
    (
        "RNN",
        {"hidden_size": 2, "direction": "reverse"},
        [floats(3, 2, 4), floats(1, 2, 4), floats(1, 2, 2)],
    ),
    (
        "GRU",
        {"hidden_size": 2},
        [floats(3, 2, 4), floats(1, 6, 4), floats(1, 6, 2), floats(1, 12), LENGTHS],
    ),
    (
        "LSTM",
        {"hidden_size": 2, "direction": "bidirectional"},
        [floats(3, 2, 4), floats(2, 8, 4), floats(2, 8, 2), None, LENGTHS],
    ),
    (
        "NonMaxSuppression",
        {"center_point_box": 1},
        [floats(2, 9, 4).abs(), floats(2, 3, 9), np.array([4]), np.array([0.1], "f4")],
    ),
    ("QuantizeLinear", {}, [IMAGE, *RESULT]),
    ("DequantizeLinear", {"axis": 0}, KERNEL),
    ("DynamicQuantizeLinear", {}, [IMAGE]),
    (
        "QLinearConv",
        {"pads": [1, 0, 0, 0]},
        [*BYTES, *KERNEL, *RESULT, np.array([90, -700, 5], "i4")],
    ),
    ("QLinearMatMul", {}, [*BYTES, *BYTES, *constants("f4", 0.71), *constants("u1", 0)]),
    ("MatMulInteger", {}, [BYTES[0], levels(torch.int8, 4, 3), BYTES[2]]),
    ("ConvInteger", {}, [BYTES[0], levels(torch.uint8, 3, 2, 2, 2), BYTES[2]]),
]
_OUTPUTS = {"RNN": 2, "GRU": 2, "LSTM": 3, "DynamicQuantizeLinear": 3}


@pytest.mark.parametrize(("kind", "attributes", "operands"), NODES, ids=[x[0] for x in NODES])
def test_our_own_node_gives_the_values_of_onnx_runtime(kind, attributes, operands):
    names = ["" if each is None else f"in{n}" for n, each in enumerate(operands)]
    outputs = [f"out{n}" for n in range(_OUTPUTS.get(kind, 1))]
    node = onnx.helper.make_node(kind, names, outputs, **attributes)
    given = {name: np.asarray(each) for name, each in zip(names, operands, strict=True) if name}
    model = model_of(node, given, [onnx.helper.make_opsetid("", 23)])
    expected = Session(model).run(list(given.values())).values()
    actual = OWN_NODES[kind](Node(node, 23), *operands)
    for own, right in zip(actual if isinstance(actual, tuple) else [actual], expected, strict=True):
        torch.testing.assert_close(
            own, torch.from_numpy(right), rtol=1e-5 * own.is_floating_point(), atol=1e-5
        )


def test_each_of_our_nodes_has_a_case():
    assert OWN_NODES.keys() - {"Upsample"} == {kind for kind, *_ in NODES}
