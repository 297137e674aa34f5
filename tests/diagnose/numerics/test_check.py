"""What `check` compares, and what it refuses to."""

import numpy as np
import pytest
import torch

import mlirinspect
from mlirinspect.api.checking import check
from tests.diagnose.numerics.support import Function
from tests.support import CASES


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="module")
def dynamic_run(tmp_path_factory):
    model, shapes = Function(lambda x: x.sum(1)), ({0: torch.export.Dim("rows")},)
    inputs = {"x": np.arange(14.0).reshape(7, 2)}
    output = tmp_path_factory.mktemp("dynamic")
    return check(
        model,
        torch.ones(3, 2),
        dynamic_shapes=shapes,
        inputs=inputs,
        pipeline="linalg",
        output=output,
    )


def types_of(run):
    assert run.status == "lowered", run.failure
    return {each.name: each.actual_type for each in run.check.outputs}


def test_every_kind_of_value_is_compared():
    def function(x, y):
        return {
            "nested": [x["strided"] + y, (x["bytes"], ~x["mask"])],
            "halves": (x["f16"] * 3, x["bf16"] * x["bf16"]),
            "complex": x["complex"] * x["complex"],
            "odd": (x["strided"].sum(), x["strided"][:0], x["strided"].log(), 7),
        }

    x = {
        "strided": torch.randn(3, 2).t(),
        "bytes": torch.tensor([200], dtype=torch.uint8),
        "mask": torch.tensor([True, False]),
        "f16": torch.randn(2).half(),
        "bf16": torch.randn(2).bfloat16(),
        "complex": torch.randn(2, dtype=torch.cfloat),
    }
    assert types_of(check(Function(function), (x, 2), pipeline="linalg")) == {
        "output['nested'][0]": "float32[2, 3]",
        "output['nested'][1][0]": "uint8[1]",
        "output['nested'][1][1]": "bool[2]",
        "output['halves'][0]": "float16[2]",
        "output['halves'][1]": "bfloat16[2]",
        "output['complex']": "complex64[2]",
        "output['odd'][0]": "float32[]",
        "output['odd'][1]": "float32[0, 3]",
        "output['odd'][2]": "float32[2, 3]",
        "output['odd'][3]": "int64[]",
    }


def test_a_float32_output_of_half_arithmetic_is_judged_as_half():
    model = Function(lambda x: ((x.half() * 3).float(), x.half().float()))
    coarse, exact = check(model, torch.randn(4)).check.outputs
    assert (coarse.rtol, exact.rtol) == (5e-3, 1e-5)


def test_a_model_that_writes_to_its_input_matches_and_leaves_it_alone():
    x = torch.ones(3)
    assert types_of(check(Function(lambda x: x.mul_(2) + 1), x)) == {
        "output": "float32[3]",
        "input x": "float32[3]",
    }
    assert x.tolist() == [1, 1, 1]


def test_inputs_may_differ_from_the_example_in_dynamic_dimensions(dynamic_run):
    assert types_of(dynamic_run) == {"output": "float32[7]"}


def test_a_run_is_checked_on_a_file_of_inputs(dynamic_run):
    np.savez("in.npz", np.ones((5, 2)))
    run = check(dynamic_run, inputs="in.npz", atol=0.5)
    assert types_of(run) == {"output": "float32[5]"}
    assert run.manifest.command.endswith("--inputs in.npz --atol 0.5")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inputs": {"x": np.ones((3, 5))}}, r"float64\[3, 5\], but .* float32\[\?, 2\]"),
        ({"inputs": {"x": np.ones((3, 2), "complex64")}}, "Save it as float32"),
        ({"inputs": {}}, "lacks 'x'"),
        ({"inputs": "missing.npz"}, "cannot read missing.npz"),
        ({"inputs": __file__}, "not an .npz file"),
        ({"rtol": -1}, "--rtol must be"),
        ({"to": "linalg"}, "would stop at linalg"),
        ({"no_weights": True}, "has no weights"),
    ],
)
def test_bad_options_are_refused_and_leave_no_run(dynamic_run, tmp_path, options, message):
    with pytest.raises(mlirinspect.InputError, match=message):
        check(dynamic_run, output="run", **options)
    assert not (tmp_path / "run").exists()


def seeding_itself(function):
    """PyTorch then gives the same each time, and its generator ends as it began."""

    def forward(x):
        before = torch.get_rng_state()
        torch.manual_seed(0)
        result = function(x)
        torch.set_rng_state(before)
        return result

    return forward


def test_dropout_that_is_turned_off_is_not_random():
    attend = torch.nn.functional.scaled_dot_product_attention
    model = Function(lambda x: torch.nn.functional.dropout(attend(x, x, x), training=False))
    assert check(model, torch.ones(1, 1, 2, 3), pipeline="linalg").status == "lowered"


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x + torch.rand(3), r"random numbers \(torch.aten.rand, .*test_check.py:\d+\)"),
        (seeding_itself(lambda x: x + torch.rand(3)), r"random numbers \(torch.aten.rand, "),
        (seeding_itself(torch.nn.functional.dropout), "random numbers"),
        (lambda x: x + np.random.default_rng().random(), "another output each time"),
    ],
)
def test_a_random_model_gets_no_verdict(function, message):
    with pytest.raises(mlirinspect.InputError, match=message):
        check(Function(function), torch.ones(3))


def test_ir_is_checked_on_generated_inputs_alone(mlp_run):
    for source in (CASES / "tosa_roll.mlir", mlp_run):
        run = check(source, pipeline="linalg")
        assert run.status == "lowered"
        assert len(run.check.tried_on) > 3 and all(each.generated for each in run.check.tried_on)


def test_ir_without_a_reference_gets_no_verdict(mlp_run, tmp_path):
    for stage, message in (("torch", "has no weights"), ("tosa", "no reference")):
        (tmp_path / "step.mlir").write_text(mlp_run.step(stage).ir)
        with pytest.raises(mlirinspect.InputError, match=message):
            check("step.mlir", inputs={"x": np.ones((4, 8))})


def test_a_model_that_does_not_lower_is_diagnosed():
    run = check(Function(lambda x: torch.roll(x, 1, 0).tanh()), torch.ones(3, 2))
    assert run.check is None
    assert [origin.op for origin in run.blockers[0].origins] == ["torch.aten.roll"]
