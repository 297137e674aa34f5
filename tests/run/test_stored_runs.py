"""Runs that released versions stored. They must always open whole, so never regenerate one."""

import json
import shutil
from pathlib import Path

import pytest

import mlirinspect
from mlirinspect.run import format
from tests.support import ROOT, cli

FIXTURES = ROOT / "tests" / "fixtures"


def opened(fixture):
    return mlirinspect.Run(shutil.copytree(FIXTURES / fixture, fixture))


@pytest.fixture
def run():
    return opened("run-format-1")


def test_the_current_format_has_a_fixture():
    assert (FIXTURES / f"run-format-{format.VERSION}").is_dir()


def test_format_1_opens_whole(run):
    assert (run.status, run.failure.kind, len(run.steps)) == ("failed", "legalize", 10)
    assert "torch.aten.roll" in run.steps[0].ir
    assert all(step.ir for step in run.steps)
    assert run.steps[-1].diagnostics[0].message == run.failure.message
    shift, negation = run.blockers
    assert (shift.count, shift.origins[0].module) == (2, "shift")
    assert negation.origins[0].source == "backwards = -positions"
    assert negation.explanation == ("fails with si64; lowers with si32 and f32",)
    assert [file.role for file in negation.files] == ["repro", "torch", "python", "lit", "issue"]
    assert all(run.read(file.path) for file in negation.files)


def test_format_1_can_be_viewed(run):
    assert json.loads(cli("show", run.path, "--json").stdout)["blockers"][1]["op"] == "tosa.negate"
    assert "aten.roll" in cli("diff", run.path, "torch-decompose-complex-ops", "--stat").stdout
    assert mlirinspect.trace(run, "shift").origins
    assert "backwards" in mlirinspect.write_report(run).read_text()


def test_format_1_can_be_lowered_again(run):
    assert mlirinspect.lower(run, pipeline="linalg", to="linalg").status == "lowered"


def test_a_check_of_format_1_opens_whole_and_replays():
    run = opened("check-format-1")
    [blocker], [output] = run.blockers, run.check.outputs
    assert (output.wrong, blocker.mismatch.stages) == (2, ("linalg",))
    assert max(each.own_error for each in run.check.errors) > 1
    assert "gives wrong values" in mlirinspect.write_report(run).read_text()
    assert [each.status for each in mlirinspect.replay(run)] == ["fails"]


def test_reasons_and_root_causes_of_format_1_open_whole():
    run = opened("root-cause-format-1")
    [(cause, blockers)] = run.findings.root_causes.items()
    assert (cause.kind, cause.lowers, list(blockers)) == ("dynamic", True, [0, 1, 2])
    size, arange, _ = run.blockers
    assert (size.reasons, size.made_by) == ((), ("DecomposeAtenIndexTensorOp",))
    assert arange.reasons[0].pattern == "ConvertAtenOp<AtenArangeStartStepOp>"
    assert "3 blockers, 1 cause" in mlirinspect.write_report(run).read_text()


def test_a_fix_of_format_1_opens_whole_and_emits():
    run = opened("fix-format-1")
    [workaround] = run.fix.workarounds
    assert (workaround.op, workaround.places[0].line) == ("aten.asin.default", 7)
    assert (workaround.before.ops, workaround.after.ops) == (1, 7)
    assert "def asin_by_atan" in mlirinspect.write_report(run).read_text()
    mlirinspect.emit(run, output="angles.mlir")
    assert "tosa." in Path("angles.mlir").read_text()


def test_the_recorded_calls_of_format_1_open_whole():
    passed, failed = (opened(f"recording-format-1/{call}-Angles") for call in (1, 2))
    assert (passed.status, failed.status) == ("lowered", "failed")
    assert failed.blockers[0].origins[0].position == "train.py:7"
    assert "train.py:12" in mlirinspect.write_report(failed).read_text()
    assert mlirinspect.lower(failed, pipeline="linalg").status == "lowered"
