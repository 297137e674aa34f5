"""ONNX models: external data, what shape inference leaves open, old opsets, and the options."""

import functools
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import mlirinspect
from mlirinspect.sources import resolve
from tests.importing import capture_with

RANK_LOST = """(float[2,12] x, int64[n] s) => (float[a,b,c] y) {
    folded = Reshape(x, s)
    positive = Relu(folded)
    y = Transpose<perm = [1, 0, 2]>(positive)
}"""
OLD_NODES = """(float[2,6] x) => (float[2,3] y) {
    positive = Relu(x)
    half = Slice<starts = [0], ends = [3], axes = [1]>(positive)
    y = Softmax(half)
}"""


@pytest.fixture
def lowered(toolchain):
    return functools.partial(capture_with, toolchain, pipeline="linalg", to="linalg")


def saved(graph, opset=17, edit=lambda model: None, **saving):
    header = f'<ir_version: 8, opset_import: ["" : {opset}, "com.microsoft" : 1]>'
    model = onnx.parser.parse_model(f"{header} main {graph}")
    edit(model)
    onnx.save(model, "model.onnx", **saving)
    return "model.onnx"


def as_raw_data(model):
    """Only such tensors are saved as external data."""
    attributes = (each for node in model.graph.node for each in node.attribute)
    for tensor in (*model.graph.initializer, *(a.t for a in attributes if a.HasField("t"))):
        tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor), tensor.name))


APART = {"save_as_external_data": True, "size_threshold": 0, "convert_attribute": True}


def test_constants_in_external_data_reach_shape_inference(lowered):
    graph = """(float[4] x) => (float[2,2] y) {
        shape = Constant<value = int64[2] {2, 2}>()
        square = Reshape(x, shape)
        y = Relu(square)
    }"""
    run = lowered(saved(graph, edit=as_raw_data, location="data", **APART))
    assert Path("data").stat().st_size == 16
    assert (run.status, run.notes) == ("lowered", ())


def test_large_external_weights_survive_a_conversion(lowered):
    weights = np.arange(2000, dtype=np.float32)

    def add_weights(model):
        model.graph.initializer.append(numpy_helper.from_array(weights, "w"))

    graph = "(float[2000] x) => (float[2000] y) { y = Add(x, w) }"
    file = saved(graph, 9, add_weights, location="data", **APART)
    assert weights.tobytes() in lowered(file, opset=17).source_file.read_bytes()
    [tensor] = resolve(file, None, {"opset": 17}).onnx_model().graph.initializer
    assert np.array_equal(numpy_helper.to_array(tensor), weights)


def test_a_lost_rank_is_traced_to_the_first_node(lowered):
    run = lowered(saved(RANK_LOST))
    [note] = run.notes
    assert run.status == "failed"
    assert "left the result of node 'Reshape_0' (Reshape) without a rank" in note
    assert "In all, 2 values" in note and "size to n with --dim" in note
    assert lowered("model.onnx", dim="n=3").status == "lowered"


def test_an_opset_in_which_no_rank_is_lost_is_advised(lowered):
    graph = """(float[2,3] x) => (float[2,3] y) {
        shape = Shape(x)
        same = Reshape(x, shape)
        y = Softmax(same)
    }"""
    lost, old = lowered(saved(graph, 11)).notes
    advised = int(lost.partition("With --opset ")[2].partition(",")[0])
    assert advised > 13 and f"--opset {advised} converts" in old
    assert lowered("model.onnx", opset=advised).status == "lowered"


def test_an_operator_without_a_schema_leaves_no_type(lowered, recwarn):
    graph = """(uint8[2,6] x) => (float[2,6] y) <float s = {0.05}, uint8 z = {3}> {
        a = com.microsoft.QLinearSigmoid(x, s, z, s, z)
        y = DequantizeLinear(a, s, z)
    }"""
    run = lowered(saved(graph))
    assert run.status == "failed" and not recwarn
    assert "(com.microsoft.QLinearSigmoid) without a type" in run.notes[0]
    declared = onnx.helper.make_tensor_value_info("a", onnx.TensorProto.UINT8, [2, 6])
    run = lowered(saved(graph, edit=lambda model: model.graph.value_info.append(declared)))
    assert (run.status, run.manifest.notes) == ("lowered", ())


def test_an_input_without_a_rank_is_named(lowered):
    def forget_shape(model):
        model.graph.input[0].type.tensor_type.ClearField("shape")

    file = saved("(float[2] x) => (float[2] y) { y = Relu(x) }", edit=forget_shape)
    assert lowered(file, to="torch").notes[0].startswith("the input 'x' has no rank")


def test_dimensions_are_fixed_by_name_or_by_axis(lowered):
    file = saved("(float[batch,?] x) => (float[batch,?] y) { h = Relu(x) y = Neg(h) }")
    assert "[?,?]" in lowered(file, to="torch").steps[0].ir
    run = lowered(file, dim=["batch=2", "x:1 = 5"])
    assert "?" not in run.steps[0].ir and "tensor<2x5xf32>" in run.steps[-1].ir
    assert "--dim batch=2" in run.manifest.command


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"dim": "bach=2"}, "no symbolic dimension 'bach'\nDid you mean 'batch'"),
        ({"dim": "batch"}, "Write NAME=SIZE"),
        ({"dim": "batch=-1"}, "Write NAME=SIZE"),
        ({"opset": 999}, "knows no opset 999"),
        ({"opset": 9}, "cannot convert the model from opset 20 to 9"),
    ],
)
def test_wrong_options_are_explained(options, complaint, lowered):
    file = saved("(float[batch] x) => (float[batch] y) { y = Gelu(x) }", 20)
    with pytest.raises(mlirinspect.InputError, match=complaint):
        lowered(file, **options)


def test_an_old_opset_is_named_with_its_nodes_and_the_advice_works(lowered):
    run = lowered(saved(OLD_NODES, 9))
    [note] = run.notes
    assert run.status == "failed"
    assert (
        note.startswith("opset 9 is older") and "'Slice_1' (Slice) lowers only from opset" in note
    )
    assert "needed for Softmax" in note and "Relu" not in note
    advised = int(note.partition("--opset ")[2].split()[0])
    assert lowered("model.onnx", opset=advised).status == "lowered"


def test_lower_stops_at_the_first_blocker_of_an_old_opset_and_pin_does_not():
    run = mlirinspect.lower(saved(OLD_NODES, opset=9), pipeline="linalg", to="linalg")
    [blocker] = run.blockers
    assert blocker.advised_options == {"opset": 13}
    assert "issue" not in {file.role for file in blocker.files}
    assert len(mlirinspect.pin(run).blockers) == 2


def test_the_opset_is_not_blamed_for_a_node_that_fails_in_every_opset(lowered):
    graph = """(float[1,3,6,6] x) => (float[1,3,6,6] y) {
        y = LpPool<auto_pad = "SAME_LOWER", kernel_shape = [3, 3]>(x)
    }"""
    run = lowered(saved(graph, 11))
    assert (run.status, run.notes) == ("failed", ())


@pytest.mark.parametrize(
    ("graph", "words"),
    [
        ("(float[1,1,4,4] x) => (float[1,1,2,2] y) { y = MaxPool(x) }", "kernel_shape.*MaxPool_0"),
        ("(float[2] x) => (float[2] y) { y = Add(x) }", "input size 1"),
        ("(float[2] x) => (float[2] y) { y = Relux(x) }", "Relux"),
        ("(float[2] x) => (float[2] y) { y = Add(x, z) }", "'z'"),
        ("(float[2] x, int64[2] n) => (float[2] y) { y = Add(x, n) }", "Add_0.*int64"),
        ("(float[2,3] x) => (float[2,3] y) { y = MatMul(x, x) }", "MatMul_0"),
        ("(float[2,3] x) => (float[2,3] y) { y = Transpose(x) }", "Transpose_0"),
    ],
)
def test_an_invalid_model_is_bad_input(lowered, graph, words):
    with pytest.raises(mlirinspect.InputError, match=f"is not valid ONNX: .*{words}"):
        lowered(saved(graph))


def test_what_exporters_leave_open_is_not_invalid(lowered):
    def edit(model):
        model.graph.name = ""
        model.graph.output[0].type.tensor_type.ClearField("shape")
        model.graph.output[1].type.tensor_type.shape.dim[0].dim_value = -1

    graph = "(float[2] x) => (float[2] y, float[2] z) { y = Relu(x) z = Tanh(x) }"
    assert lowered(saved(graph, edit=edit)).status == "lowered"
