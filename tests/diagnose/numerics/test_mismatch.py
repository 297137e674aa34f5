"""Wrong values that today's torch-mlir really computes, planted in models that otherwise match."""

import json
import platform
import shlex
import shutil

import numpy as np
import pytest
import torch
from torch import nn

from mlirinspect import InputError, Run, check, compare_runs, replay
from mlirinspect.toolchain import bundled_opt
from tests.support import CASES, cli


class Planted(nn.Module):
    def __init__(self, plant, depth=3):
        super().__init__()
        torch.manual_seed(0)
        self.layers = nn.ModuleList(nn.Linear(8, 8) for _ in range(depth))
        self.plant = plant

    def forward(self, hidden, extra):
        for index, layer in enumerate(self.layers):
            hidden = torch.sigmoid(layer(hidden))
            if index == 1:
                hidden = self.plant(hidden, extra)
        return hidden


def check_planted(plant, extra=None, **options):
    extra = torch.full((2, 8), 200, dtype=torch.uint8) if extra is None else extra
    return check(Planted(plant), (torch.randn(2, 8), extra), **{"pipeline": "linalg", **options})


def compute_ops(run, blocker):
    words = (run.path / blocker.repro).read_text().split()
    return [word for word in words if word.startswith("torch.aten.")]


@pytest.fixture(scope="module")
def wrong_division(tmp_path_factory):
    return check_planted(lambda x, bytes_: x + bytes_ / 255, output=tmp_path_factory.mktemp("div"))


def test_the_model_matches_until_a_wrong_op_is_planted(wrong_division):
    assert check_planted(lambda x, bytes_: x + bytes_.float() / 255).status == "lowered"
    [blocker] = wrong_division.blockers
    assert (blocker.op, blocker.mismatch.how) == ("torch.aten.div.Scalar", "alone")
    assert "bytes_ / 255" in blocker.origins[0].source
    assert (wrong_division.failure.kind, wrong_division.failure.stage) == ("mismatch", "linalg")
    assert blocker.pass_name == "convert-torch-to-linalg"
    assert blocker.other_pipelines["stablehlo"]


def test_the_error_along_the_model_begins_at_the_culprit(wrong_division):
    errors = wrong_division.check.errors
    culprit = [each.origin for each in errors].index(wrong_division.blockers[0].origins[0].id)
    assert [index for index, each in enumerate(errors) if each.own_error > 1] == [culprit]
    assert max(each.error for each in errors[:culprit]) < 1 < errors[-1].error


def test_replay_says_whether_the_values_are_still_wrong(wrong_division):
    run = Run(shutil.copytree(wrong_division.path, "copy"))
    assert [(each.status, each.failure.kind) for each in replay(run)] == [("fails", "mismatch")]
    # Bytes below 128 come out right.
    folder = (run.path / run.blockers[0].repro).parent
    small = np.load(folder / "inputs.npz")["arg0"] // 2
    np.savez(folder / "inputs.npz", arg0=small)
    np.savez(folder / "expected.npz", output=(small / 255).astype("float32"))
    assert [each.status for each in replay(run)] == ["lowers"]


def test_only_another_check_can_say_that_the_values_are_mended(wrong_division):
    done = cli("lower", wrong_division.path, "-o", "lowered")
    assert f"`mlirinspect check {wrong_division.path}`" in done.stderr
    assert compare_runs(wrong_division, "lowered").fixed == ()
    right = check(wrong_division, pipeline="stablehlo")
    assert compare_runs(wrong_division, right).fixed == wrong_division.blockers


def test_checking_a_run_again_keeps_its_tolerances(wrong_division):
    again = check(check(wrong_division, atol=5))
    assert (again.status, again.manifest.command.endswith("--atol 5.0")) == ("lowered", True)


def test_replay_refuses_a_program_that_cannot_get_as_far(wrong_division):
    with pytest.raises(InputError, match="cannot run the stage 'llvm'"):
        replay(wrong_division, opt=bundled_opt())


def test_the_bug_report_has_the_wrong_values_and_the_pass(wrong_division):
    [path] = [file.path for file in wrong_division.blockers[0].files if file.role == "issue"]
    issue = wrong_division.read(path).decode()
    assert "gives wrong values after convert-torch-to-linalg" in issue
    assert ", not 0." in issue and "0.78431374" not in issue


def test_the_repro_replays_with_the_command_in_its_header(wrong_division, monkeypatch, tmp_path):
    [blocker] = wrong_division.blockers
    assert blocker.confirmed
    assert compute_ops(wrong_division, blocker) == ["torch.aten.div.Scalar"]
    assert [file.role for file in blocker.files] == [
        "repro",
        "python",
        "e2e_test.py",
        "issue",
        "inputs",
        "expected",
    ]
    monkeypatch.chdir((wrong_division.path / blocker.repro).parent)
    np.testing.assert_allclose(
        np.load("expected.npz")["output"], np.load("inputs.npz")["arg0"] / 255
    )
    done = cli(
        *shlex.split(blocker.files[0].command)[1:], "--no-diagnose", "--json", "-o", tmp_path
    )
    result = json.loads(done.stdout)
    assert (done.returncode, result["failure"]["kind"]) == (1, "mismatch")
    assert [output["matches"] for output in result["check"]["outputs"]] == [False]


def test_show_says_that_the_values_are_wrong(wrong_division):
    assert "gives wrong values" in cli("show", wrong_division.path).stdout


def test_a_wide_enough_tolerance_lets_it_pass(wrong_division):
    assert check(wrong_division, atol=1).status == "lowered"


def test_a_small_error_is_blamed_on_its_maker_not_on_its_magnifier():
    run = check(CASES / "mismatch_tosa_tiny_log1p.py")
    [blocker] = run.blockers
    assert (blocker.op, blocker.mismatch.how) == ("torch.aten.log1p", "magnified")
    assert blocker.mismatch.magnified_by.op == "torch.aten.mul.Scalar"
    assert compute_ops(run, blocker) == ["torch.aten.log1p", "torch.aten.mul.Scalar"]
    assert (blocker.failure.stage, blocker.pass_name) == ("tosa", "convert-torch-to-tosa")


def test_ops_that_are_wrong_only_together_are_all_named():
    # TOSA folds a product with constant zeros, and so loses the NaNs.
    run = check_planted(lambda x, _: x + (x - 1).log() * torch.zeros(2, 8), pipeline="tosa")
    [blocker] = run.blockers
    assert (blocker.mismatch.how, blocker.mismatch.values.problem) == ("together", "nan")
    assert (blocker.op, blocker.together_with) == (
        "torch.aten.mul.Tensor",
        ("torch.aten.full_like",),
    )
    assert (blocker.count, len(blocker.origins)) == (1, 2)
    assert blocker.confirmed and len(compute_ops(run, blocker)) == 2


def test_rounding_that_builds_up_is_not_blamed():
    def chaos(x, _):
        for _ in range(12):
            x = torch.sin(x * 6.1)
        return x

    run = check_planted(chaos)
    assert (run.failure.kind, run.blockers) == ("mismatch", ())
    assert "rounding builds up" in run.check.notes[0]


def test_an_export_that_changes_the_model_is_not_blamed_on_a_pass():
    run = check_planted(lambda x, _: x + 1 if torch.compiler.is_exporting() else x)
    assert (run.failure.stage, run.failure.pass_name, run.blockers) == ("torch", None, ())


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86 traps on this overflow")
def test_a_crash_of_the_compiled_code_is_reported_and_pinned():
    def overflow(x, sizes):
        return x + torch.remainder(sizes[0], sizes[1])

    run = check_planted(overflow, torch.tensor([-(2**31), -1], dtype=torch.int32))
    assert (run.failure.kind, run.failure.signal) == ("crash", "SIGFPE")
    assert (run.blockers[0].op, run.blockers[0].confirmed) == ("torch.aten.remainder.Tensor", True)


def test_compiled_code_that_takes_too_long_is_stopped():
    class Slow(nn.Module):
        def forward(self, x):
            return x @ x

    # With a change to the llvm stage, the product is plain loops.
    options = {"pipeline": "linalg", "skip": "inline", "timeout": 2, "diagnose": False}
    run = check(Slow(), torch.ones(3000, 3000), **options)
    assert (run.failure.kind, run.failure.stage) == ("timeout", "execution")
