"""`fix` on torch-dialect IR, in each form that it comes in."""

import re
import runpy
import subprocess
from pathlib import Path

import numpy as np
import pytest

from mlirinspect import InputError, check, fix, lower
from mlirinspect.toolchain import bundled_opt
from mlirinspect.views.workarounds import fix_command
from tests.support import CASES
from tests.translation.support import STOCK, emitted, replaced, saved_ir, tensor

X = tensor("2,3")
ANGLE = f"""func.func @angle(%x: {X}) -> {X} {{
  %y = torch.aten.acos %x : {X} -> {X}
  return %y : {X}
}}"""


def test_the_result_lowers_with_stock_and_is_checked_against_the_original():
    run = fix(saved_ir(ANGLE), output="r")
    assert replaced(run) == ["aten.acos.default"] and not run.fix.script
    [place] = run.fix.workarounds[0].places
    assert (place.file, place.line) == ("model.mlir", 2) and "torch.aten.acos" in place.source
    assert f"func.func @angle(%arg0: {X}) -> {X}" in emitted(run)
    # Were the run its own reference, another original could make no difference.
    other = fix(saved_ir(ANGLE.replace("acos", "asin")), to="tosa", output="other")
    inputs = {"arg0": np.full((2, 3), 0.25, np.float32)}
    assert check("r", inputs=inputs).status == "lowered"
    run.original_file.unlink()
    run.original_file.write_bytes(other.original_file.read_bytes())
    assert check("r", inputs=inputs, diagnose=False).failure.kind == "mismatch"


def test_the_signature_stays_where_a_trace_knows_better():
    loose = tensor("?,?")
    signature = f"@scale(%arg0: {loose}, %arg1: !torch.float) -> {loose}"
    text = f"""func.func {signature} {{
      %w = torch.vtensor.literal(dense<[[1.0, 2.0], [3.0, 4.0], [5.0, 7.0]]> : tensor<3x2xf32>) : {tensor("3,2")}
      %half = torch.constant.float 0.5
      %a = torch.aten.fmod.Scalar %arg0, %half : {loose}, !torch.float -> {loose}
      %b = torch.aten.mul.Scalar %a, %arg1 : {loose}, !torch.float -> {loose}
      %y = torch.aten.mm %b, %w : {loose}, {tensor("3,2")} -> {loose}
      return %y : {loose}
    }}"""  # noqa: E501
    inputs = {"arg0": np.linspace(-2, 2, 15, dtype=np.float32).reshape(5, 3), "arg1": np.array(3.0)}
    run = fix(saved_ir(text), pipeline="linalg", output="r")
    assert replaced(run) == ["aten.fmod.Scalar"]
    assert signature in emitted(run, "linalg-on-tensors")
    assert check("r", inputs=inputs).status == "lowered"


def test_made_up_weights_never_leave():
    """The `acos` of a weight that had values would be folded, and leave as a constant."""
    text = f"""func.func @main(%x: {X}) -> {X} {{
      %w = torch.vtensor.literal(dense_resource<weight0> : tensor<2x3xf32>) : {X}
      %v = torch.vtensor.literal(dense<[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]> : tensor<2x3xf32>) : {X}
      %a = torch.aten.acos %w : {X} -> {X}
      %b = torch.aten.mul.Tensor %a, %v : {X}, {X} -> {X}
      %y = torch.aten.mul.Tensor %b, %x : {X}, {X} -> {X}
      return %y : {X}
    }}"""
    run = fix(saved_ir(text), output="r")
    assert replaced(run) == ["aten.acos.default"]
    assert any("made up for 1 elided weight" in each for each in run.fix.notes)
    ir = emitted(run)
    assert f"@main(%arg0: {X})" in ir and "dense_resource<weight0>" in ir
    [(name, data)] = re.findall(r'(\w+): "0x\w{8}(\w+)"', ir)
    assert name != "weight0"
    assert np.frombuffer(bytes.fromhex(data), np.float32).tolist() == [1, 2, 3, 4, 5, 6]
    with pytest.raises(InputError, match="no weights"):
        check("r")


def test_a_log_a_repro_and_a_run_are_fixed_through_their_backend():
    passes = f"--pass-pipeline=builtin.module({STOCK.format('linalg-on-tensors')})"
    flags = ["--mlir-print-ir-after-all", "--mlir-disable-threading"]
    source = CASES / "linalg_integer_pow.mlir"
    done = subprocess.run([bundled_opt(), passes, *flags, source], capture_output=True, text=True)
    failed = lower(source, pipeline="linalg", output="failed")
    repro = failed.path / failed.blockers[0].repro
    for each in (saved_ir(done.stderr, "build.log"), repro, "failed"):
        run = fix(each)
        assert replaced(run) == ["aten.pow.Tensor_Scalar"]
        assert run.manifest.pipeline.name == "linalg"


def test_a_dynamic_dimension_is_served_with_sizes():
    source = CASES / "tosa_slice_negative_dynamic.mlir"
    assert fix_command(lower(source, to="tosa"), [source])[2:] == ["--sizes", "arg0:0=8"]
    run = fix(source, sizes="arg0:0=2,5", output="r")
    assert replaced(run)[0] == "the dynamic dimension arg0:0" and run.sizes.pads
    assert re.findall(r"func.func @(\w+)", emitted(run)) == ["main_2", "main_5"]
    serve = runpy.run_path(str(run.path / run.fix.script))["serve"]
    [result] = serve(lambda name, x, _: np.full((len(x), 3), int(name[-1])), *np.ones((2, 3, 6)))
    assert result.tolist() == [[5] * 3] * 3


def test_a_loop_is_unrolled_and_a_branch_on_data_is_merged():
    flag = tensor("", "i1")
    text = f"""func.func @main(%x: {X}, %flag: {flag}) -> {X} {{
      %three = torch.constant.int 3
      %true = torch.constant.bool true
      %a = torch.prim.Loop %three, %true, init(%x) {{
      ^bb0(%turn: !torch.int, %carried: {X}):
        %next = torch.aten.mul.Scalar %carried, %three : {X}, !torch.int -> {X}
        torch.prim.Loop.condition %true, iter(%next : {X})
      }} : (!torch.int, !torch.bool, {X}) -> {X}
      %chosen = torch.aten.Bool.Tensor %flag : {flag} -> !torch.bool
      %y = torch.prim.If %chosen -> ({X}) {{
        torch.prim.If.yield %a : {X}
      }} else {{
        %b = torch.aten.neg %x : {X} -> {X}
        torch.prim.If.yield %b : {X}
      }}
      return %y : {X}
    }}"""
    assert replaced(fix(saved_ir(text), output="r")) == ["a branch on data"]
    x = np.ones((2, 3), np.float32)
    for is_set, factor in ((True, 27), (False, -1)):
        run = check("r", inputs={"arg0": x, "arg1": np.array(is_set)})
        assert run.status == "lowered"
        [expected] = np.load(run.path / "expected.npz").values()
        assert (expected == factor).all()


def test_ir_that_needs_nothing_stays_as_it_is():
    run = fix(saved_ir(ANGLE.replace("acos", "tanh")))
    assert replaced(run) == [] and not run.manifest.rewritten


def test_an_op_that_pytorch_lacks_is_named_and_stays_a_blocker():
    call = f'torch.operator "torch.mine.blur"(%x) : ({X}) -> {X}'
    run = fix(saved_ir(ANGLE.replace(f"torch.aten.acos %x : {X} -> {X}", call)))
    assert run.status == "failed" and run.blockers
    assert "torch.mine.blur (model.mlir:2) is no operator of PyTorch" in run.fix.notes[0]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (ANGLE + ANGLE.replace("@angle", "@other"), "one function"),
        ((CASES / "verdicts" / "stablehlo_left_over.mlir").read_text(), "has ops of stablehlo"),
    ],
    ids=["two functions", "past the dialect"],
)
def test_other_ir_is_refused(text, words):
    with pytest.raises(InputError, match=words):
        fix(saved_ir(text), output="r")
    assert not Path("r").exists()
