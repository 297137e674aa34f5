"""Root causes that are shown by changing the model itself, and importing it again."""

import onnx
import pytest
import torch
from onnx.parser import parse_model
from torch import nn
from torch.export import Dim

from mlirinspect import lower, pin, reduce
from tests.diagnose.numerics.support import Function
from tests.diagnose.root_causes.support import causes


def pinned(function, *args, **options):
    return pin(Function(function), args, **options)


@pytest.fixture(scope="module")
def partly_dynamic(tmp_path_factory):
    model = Function(lambda x: x.view(x.shape[0], -1).cumprod(1))
    shapes, output = ({0: Dim.DYNAMIC},), tmp_path_factory.mktemp("partly")
    return lower(model, torch.ones(3, 2, 2), dynamic_shapes=shapes, to="tosa", output=output)


def test_a_blocker_that_survives_is_not_claimed(partly_dynamic):
    ops = [each.op.removeprefix("torch.aten.") for each in partly_dynamic.blockers]
    assert ops == ["size.int", "view", "cumprod"]
    assert causes(partly_dynamic) == {
        "dimension 0 of x is dynamic; with 3 there, the model gets past torch.aten.size.int "
        "and torch.aten.view, but still fails": [0, 1]
    }


def test_the_bug_report_opens_with_the_root_cause(partly_dynamic):
    paths = (f.path for each in partly_dynamic.blockers for f in each.files if f.role == "issue")
    _, view, cumprod = (partly_dynamic.read(path).decode() for path in paths)
    assert view.split("\n\n")[1].startswith("Root cause: dimension 0 of x is dynamic; with 3 there")
    assert "Root cause" not in cumprod


def test_a_later_command_keeps_what_the_model_showed():
    run = pinned(lambda x: x[1:], torch.ones(3), dynamic_shapes=({0: Dim.AUTO},), to="tosa")
    before = causes(run)
    assert before == {"dimension 0 of x is dynamic; with 3 there, the model lowers": [0]}
    assert causes(reduce(run)) == before


def test_only_the_dimension_that_matters_is_named():
    shapes, args = ({0: Dim.AUTO}, {0: Dim.AUTO}), (torch.ones(3), torch.ones(6))
    run = pinned(lambda x, y: (x.sum() + y)[1:], *args, dynamic_shapes=shapes)
    assert list(causes(run)) == ["dimension 0 of y is dynamic; with 6 there, the model lowers"]


def test_dimensions_are_tried_one_at_a_time():
    shapes = ({0: Dim.DYNAMIC}, {0: Dim.DYNAMIC})
    run = pinned(
        lambda x, y: (x[1:], y.cumsum(0)), torch.ones(3), torch.ones(6), dynamic_shapes=shapes
    )
    found = {cause.finding: indices for cause, indices in run.findings.root_causes.items()}
    assert found["dimension 0 of x is dynamic"] == (0,)
    assert found["dimension 0 of y is dynamic"] == (1,)


def test_dimensions_that_are_tied_are_one_cause():
    size = Dim("size", min=3)
    shapes = {"x": (None, size), "y": (2 * size,)}
    run = pinned(
        lambda x, y: (x[:, 1:], y * 2), torch.ones(3, 5), torch.ones(10), dynamic_shapes=shapes
    )
    assert causes(run) == {
        "x and y have dynamic dimensions; with 5 and 10 there, the model lowers": [0]
    }


def test_a_dynamic_dimension_that_is_not_the_cause_is_not_named():
    run = pinned(lambda x: x.cumprod(1), torch.ones(3, 2), dynamic_shapes=({0: Dim.AUTO},))
    assert (len(run.blockers), causes(run)) == (1, {})


def test_an_integer_type():
    run = pinned(torch.neg, torch.ones(3, dtype=torch.int64))
    assert causes(run) == {"x is int64; with int32 there, the model lowers": [0]}


def test_a_type_that_no_input_hands_on_is_no_cause():
    run = pinned(lambda x: (x + 1, -torch.arange(3)), torch.ones(3, dtype=torch.int64))
    assert (len(run.blockers), causes(run)) == (1, {})


def test_weights_follow_a_float_type_in_a_copy_of_the_model():
    model = nn.Sequential(nn.Conv2d(1, 1, 2), nn.AvgPool2d(2)).double()
    assert causes(pin(model, torch.ones(1, 1, 5, 5, dtype=torch.float64))) == {
        "input is float64; with float32 there and in any weights, the model lowers": [0, 1]
    }
    assert model[0].weight.dtype is torch.float64


def test_python_scalars():
    run = pinned(lambda x, y: x * y[0] + y[1], torch.ones(2), (2, 1.5))
    assert causes(run) == {
        "y_0 and y_1 are scalars in the signature; with them left out, the model lowers": [0]
    }


def test_a_symbolic_dimension_of_onnx_names_the_option_that_fixes_it():
    text = """<ir_version: 8, opset_import: ["" : 17]>
        sums (float[batch,6] x) => (float[batch,6] y) <int64 axis = {0}> { y = CumSum (x, axis) }"""
    onnx.save(parse_model(text), "model.onnx")
    assert causes(pin("model.onnx")) == {
        "dimension 0 of x is dynamic; with --dim batch=8, the model lowers": [0]
    }
    assert lower("model.onnx", dim="batch=8").status == "lowered"
