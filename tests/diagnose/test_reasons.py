"""Why the compiler refused, and which patterns made the culprit."""

import contextlib
import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch

import mlirinspect
from mlirinspect.api.doctor import doctor
from mlirinspect.process.interpreter import OWN_PYTHON
from mlirinspect.records.blocker import Reason
from mlirinspect.toolchain.listening import wheel
from mlirinspect.views.facts import reason_lines
from tests.support import CASES, EXAMPLES, cli

ROLL = CASES / "tosa_roll.mlir"
NOT_STATIC = Reason("result type must be statically shaped", "ConvertAtenOp<AtenSliceTensorOp>")
ONNX = """\
!t = !torch.vtensor<[1,1,4,4],f32>
func.func @main(%x: !t) -> (!t, !t) attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %0 = torch.operator "onnx.Relu"(%x) : (!t) -> !t
  %1 = torch.operator "onnx.NoSuchOp"(%0) : (!t) -> !t
  %2 = torch.operator "onnx.LpPool"(%0)
    {torch.onnx.auto_pad = "VALID", torch.onnx.kernel_shape = [1 : si64, 1 : si64]} : (!t) -> !t
  return %1, %2 : !t, !t
}
"""


def pinned(source, pipeline="tosa", **options):
    return mlirinspect.pin(source, pipeline=pipeline, to=pipeline, jobs=1, **options).blockers


def lower_roll(folder, **options):
    return mlirinspect.lower(ROLL, to="tosa", jobs=1, output=folder, **options)


@pytest.fixture(scope="module")
def roll(tmp_path_factory):
    # Origins name their file relative to the working directory.
    with contextlib.chdir(folder := tmp_path_factory.mktemp("roll")):
        return lower_roll(folder / "run")


def test_the_terminal_json_and_issue_have_the_reason_and_the_maker(roll):
    [issue] = (each for each in roll.blockers[0].files if each.role == "issue")
    for text in (cli("pin", roll.path).stdout, (roll.path / issue.path).read_text()):
        assert f"{NOT_STATIC.text} " in text
        assert NOT_STATIC.pattern in text
        assert "DecomposeAtenRollOp" in text
    [blocker] = json.loads(cli("pin", roll.path, "--json").stdout)["blockers"]
    [reason] = blocker["reasons"]
    assert (reason["text"], reason["pattern"]) == (NOT_STATIC.text, NOT_STATIC.pattern)
    assert (reason["file"], reason["line"], blocker["upstream"]) == (None, None, None)
    assert blocker["made_by"] == ["DecomposeAtenRollOp"]


def test_each_blocker_has_its_own_reason_and_its_own_makers():
    size, arange, index = pinned(EXAMPLES / "index_dynamic.mlir")
    assert size.reasons == ()
    assert "`end` is not a constant" in arange.reasons[0].text
    assert "dynamic input shape" in index.reasons[0].text
    assert arange.made_by == ("DecomposeAtenIndexTensorOp", "DecomposeAtenArangeOp")
    assert size.made_by == index.made_by == ("DecomposeAtenIndexTensorOp",)


def test_catch_all_patterns_are_no_lowering():
    [blocker] = pinned(CASES / "linalg_fmod_scalar.mlir", "linalg")
    assert blocker.reasons == ()
    assert reason_lines(blocker)[0].startswith("no pattern for this op")


def test_a_catch_all_pattern_is_heard_on_its_own_op():
    [blocker] = pinned(CASES / "linalg_integer_pow.mlir", "linalg")
    said = Reason("unimplemented: non-floating point dtype", "ConvertElementwiseOp")
    assert blocker.reasons == (said,)


def test_a_refusal_is_heard_though_a_later_pass_fails():
    Path("late.mlir").write_text("""
        !t = !torch.vtensor<[2],si64>
        func.func @main(%x: !t) -> !t {
          %two = torch.constant.int 2
          %0 = torch.aten.div.Scalar %x, %two : !t, !torch.int -> !t
          return %0 : !t
        }""")
    [blocker] = pinned("late.mlir", "linalg")
    assert blocker.pass_name == "torch-finalizing-backend-type-conversion"
    assert blocker.reasons[0].pattern == "ConvertElementwiseOp"
    assert "floating point" in blocker.reasons[0].text


def test_a_decomposition_that_declined_is_heard_if_the_stage_has_no_pattern():
    class Norm(torch.nn.Module):
        def forward(self, x):
            return torch.linalg.norm(x)

    [blocker] = mlirinspect.pin(Norm(), torch.ones(5), to="tosa", jobs=1).blockers
    [reason] = blocker.reasons
    assert (blocker.op, reason.pattern) == ("torch.aten.linalg_norm", "DecomposeAtenLinalgNormOp")
    assert "dim" in reason.text


def test_onnx_operators_are_told_apart():
    Path("onnx.mlir").write_text(ONNX)
    blockers = {each.origins[0].operator: each for each in pinned("onnx.mlir", "linalg")}
    assert blockers["onnx.NoSuchOp"].reasons == ()
    first = blockers["onnx.LpPool"].reasons[0]
    assert "auto_pad" in first.text
    assert first.pattern == "OnnxCustomOpConversionPattern"


def test_makers_in_pytorch_and_before_a_verifier_error():
    class Model(torch.nn.Module):
        def forward(self, x, count):
            return torch.arctan2(x, x + 1), torch.negative(count)

    run = mlirinspect.pin(Model(), (torch.ones(3), torch.arange(3)), to="linalg", jobs=1)
    atan2, negate = run.blockers
    assert atan2.made_by == ("PyTorch's decomposition of aten.arctan2.default",)
    assert (negate.op, negate.reasons, reason_lines(negate)) == ("tosa.negate", None, ())
    in_pytorch, in_compiler = negate.made_by
    assert "aten.negative" in in_pytorch
    assert "AtenNegOp" in in_compiler


def without_explanation(run):
    """The issue has the reasons in it."""
    return [
        replace(each, reasons=None, notes=(), files=[f for f in each.files if f.role != "issue"])
        for each in run.blockers
    ]


@pytest.mark.parametrize("wrong", ["ApplyPatternAction", "emitRemark"], ids=["deaf", "crash"])
def test_a_failed_self_test_changes_nothing_else(roll, wrong, monkeypatch):
    [(table, found)] = wheel._targets[OWN_PYTHON]
    moved = found | {wrong: found["conversion vtable"]}
    monkeypatch.setitem(wheel._targets, OWN_PYTHON, [(table, moved)])
    run = lower_roll("deaf")
    [blocker] = run.blockers
    assert blocker.reasons is None
    assert ["self-test" in each and "ASSERTIONS" in each for each in blocker.notes] == [True]
    assert without_explanation(run) == without_explanation(roll)
    assert (run.status, run.failure, run.findings.untried) == (roll.status, roll.failure, ())
    [health] = doctor().toolchains
    assert (health.works, health.gives_reasons) == (True, False)


def test_reasons_can_be_turned_off(roll):
    run = lower_roll("off", no_reasons=True)
    [blocker], [heard] = run.blockers, without_explanation(roll)
    assert (blocker.reasons, blocker.notes) == (None, ())
    assert without_explanation(run) == [replace(heard, made_by=())]


def test_a_run_keeps_its_reasons_when_they_are_turned_off(roll):
    shutil.copytree(roll.path, "run")
    [blocker] = mlirinspect.reduce("run", no_reasons=True, jobs=1).blockers
    assert "python" in {each.role for each in blocker.files}
    assert (blocker.reasons, blocker.made_by) == ((NOT_STATIC,), ("DecomposeAtenRollOp",))


def test_a_release_program_names_the_maker_and_says_how_to_get_reasons():
    [blocker] = pinned(ROLL, opt="torch-mlir-opt")
    assert (blocker.reasons, blocker.made_by) == (None, ("DecomposeAtenRollOp",))
    assert "torch-mlir-opt was built without assertions" in blocker.notes[0]


def test_doctor_says_that_the_wheel_gives_reasons():
    assert doctor().toolchains[0].gives_reasons
