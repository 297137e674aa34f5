"""What `lower` and `fix` make of whole quantised models, and what they say of their floats."""

import re
import runpy
from functools import partial

import onnx
import pytest
import torch
from torch import nn
from torch.nn import functional

import mlirinspect
from mlirinspect.views.json.run import run_json
from mlirinspect.views.quantisation import float_lines
from mlirinspect.views.workarounds import fix_command
from tests.quantised import Layer, rounded, rounded_by_its_range
from tests.workarounds.support import Calling, script_of

torch.manual_seed(0)
IMAGE, ROWS = torch.randn(1, 3, 8, 8), torch.randn(3, 8)
as_bytes = partial(rounded, dtype=torch.uint8)
INTEGERS_ONLY = {"pipeline": "tosa-profile", "set": "tosa-attach-target.profiles=pro_int"}


def network(**options):
    return nn.Sequential(
        Layer(partial(functional.conv2d, padding=1, stride=2), 4, 3, 3, 3, **options),
        nn.ReLU(),
        nn.Flatten(),
        Layer(functional.linear, 5, 64, **options),
    )


def test_lower_names_the_products_in_floats_and_offers_fix():
    run = mlirinspect.lower(network(), IMAGE, to="tosa")
    first, convolution, linear, others = float_lines(run)
    assert first == "at tosa, 2 of 2 convolutions and matrix products are in floats:"
    assert re.fullmatch(r"1 conv\w+ at .*quantised.py:\d+ in layer 0", convolution)
    assert linear.endswith("in layer 3") and "1 relu" in others
    assert len(run_json(run)["quantisation"]["float_products"]) == 2
    assert first in run.report.read_text()
    assert fix_command(run, ["model.py"]) == ["fix", "model.py"]


def test_fix_gives_integers_and_so_does_its_script_with_stock_torch_mlir():
    model = network(axis=0, rounding=as_bytes)
    run = mlirinspect.fix(model, IMAGE, pipeline="tosa-profile")
    assert run.status == "lowered"
    assert [each.functions for each in run.fix.workarounds] == [("integer_products",)]
    assert float_lines(run)[0].endswith("2 of 2 convolutions and matrix products are in integers")
    script = runpy.run_path(str(run.path / run.fix.script))
    for tosa in (
        run.step("tosa").ir,
        script["export_and_import"](model, IMAGE, output_type="tosa"),
    ):
        products = re.findall(r"tosa\.(?:conv2d|matmul) .*", str(tosa))
        assert len(products) == 2 and not any("f32" in each for each in products)


def test_floats_are_one_blocker_for_a_target_without_them():
    run = mlirinspect.fix(network(axis=0), IMAGE, **INTEGERS_ONLY)
    [blocker], [cause] = run.blockers, run.findings.root_causes
    assert blocker.count > 4 and cause.kind == "profile" and cause.lowers
    assert "floats" in cause.finding
    assert run.fix.workarounds and not (run.fix.unfixed or run.fix.checked_on)
    assert "pro_fp" not in (run.path / run.fix.script).read_text()


def test_products_stay_in_floats_for_a_target_without_integers_and_fix_says_so():
    target = INTEGERS_ONLY | {"set": "tosa-attach-target.profiles=pro_fp"}
    run = mlirinspect.fix(Layer(functional.linear, 5, 8), ROWS, **target)
    assert run.status == "lowered" and "is in floats" in float_lines(run)[0]
    assert "stay in floats" in run.fix.notes[0]
    assert all("integer_products" not in each.functions for each in run.fix.workarounds)


MODELS = {
    "uint8": (Calling(as_bytes), ROWS),
    "dynamic": (Layer(functional.linear, 5, 8, axis=0, rounding=rounded_by_its_range), ROWS),
}


@pytest.mark.parametrize("case", MODELS)
def test_other_quantisers_get_through_without_assumptions(search, case):
    model, x = MODELS[case]
    fixed = search(model, x)
    assert "large values" in fixed.fix.checked_on
    program = script_of(fixed)["apply"](torch.export.export(model, (x,)))
    torch.testing.assert_close(program.module()(x), model(x))


def test_an_onnx_model_that_lowers_in_floats_gets_integers_despite_its_ties():
    # The mean of two levels is a tie half of the time, and ONNX Runtime rounds some otherwise.
    model = """<ir_version: 9, opset_import: ["" : 19]>
    ties (float[200, 2] x, float[200, 2] z) => (float[200, 2] y)
    <float step = {0.03}, int8 zero = {0}, float half = {0.5},
     int8[2, 2] w = {3, -100, 77, 5}, float[2] steps = {0.01, 0.02}, int8[2] zeros = {0, 0}> {
        qx = QuantizeLinear (x, step, zero)
        qz = QuantizeLinear (z, step, zero)
        dx = DequantizeLinear (qx, step, zero)
        dz = DequantizeLinear (qz, step, zero)
        sum = Add (dx, dz)
        mean = Mul (sum, half)
        qm = QuantizeLinear (mean, step, zero)
        dm = DequantizeLinear (qm, step, zero)
        dw = DequantizeLinear (w, steps, zeros)
        y = MatMul (dm, dw)
    }"""
    onnx.save(onnx.parser.parse_model(model), "ties.onnx")
    run = mlirinspect.fix("ties.onnx")
    assert run.status == "lowered" and float_lines(run)[0].endswith("in integers")
    assert any("at a tie" in each for each in run.check.notes)
