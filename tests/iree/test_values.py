"""`check` and `fix` in IREE's runtime."""

import platform

import pytest
import torch

import mlirinspect
from tests.iree.support import KEEP_F64, replayed


class Computes(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def power(x, y):
    shifted = x - 1
    return shifted**y + 1


def residue(x):
    wide = x.double()
    return ((wide + 1e-9 - wide) * 1e9).float()


X = torch.tensor([-1.0, -2.0, 4.0, 3.0])
EXPONENTS = torch.tensor([2.0, 3.0, 1.0, 2.0])


def test_values_of_every_kind_pass_in_and_out():
    def kinds(small, truth, half, empty, scalar):
        return small ^ small.flip(0), ~truth, half * 2, empty + 1, scalar * scalar

    inputs = torch.tensor([200, 3], dtype=torch.uint8), X > 0, X.bfloat16(), torch.ones(0, 2), X[0]
    run = mlirinspect.check(Computes(kinds), inputs, pipeline="iree")
    assert (run.status, run.check.runtime) == ("lowered", "iree")
    assert len(run.check.tried_on) > 1


def test_a_wrong_op_is_blamed_and_its_script_needs_only_irees_tools():
    run = mlirinspect.check(Computes(power), (X, EXPONENTS), pipeline="iree")
    [blocker] = run.blockers
    assert (blocker.op, blocker.confirmed) == ("torch.aten.pow.Tensor_Tensor", True)
    assert blocker.origins[0].source == "return shifted**y + 1"
    assert "Report it to IREE" in blocker.notes[0]
    assert "executable-targets" in blocker.mismatch.stages
    assert "input" not in blocker.mismatch.stages
    status, said = replayed(run, "shell")
    assert status == 1
    assert "[FAILED]" in said


def test_a_fault_that_torch_mlir_shares_is_sent_there():
    pixels = torch.tensor([200, 3], dtype=torch.uint8)
    [blocker] = mlirinspect.check(Computes(lambda x: x / 255), (pixels,), pipeline="iree").blockers
    assert blocker.other_pipelines["linalg"] is False
    assert "Report it to torch-mlir" in blocker.notes[0]


def test_the_demotion_of_f64_is_named_as_the_cause():
    run = mlirinspect.check(Computes(residue), (X,), pipeline="iree")
    [blocker] = run.blockers
    assert blocker.origins[0].source == "wide = x.double()"
    assert "demotes f64 to f32" in blocker.notes[0]
    assert blocker.advised_options == {"iree_flags": KEEP_F64}
    assert mlirinspect.check(run, example_only=True, **blocker.advised_options).status == "lowered"


@pytest.mark.parametrize("verb", [mlirinspect.check, mlirinspect.fix])
def test_a_target_that_cannot_run_here_is_not_called_right(verb):
    other = "aarch64" if platform.machine() == "x86_64" else "x86_64"
    flags = f"--iree-llvmcpu-target-triple={other}-linux-gnu"
    run = verb(Computes(torch.relu), (X,), iree_flags=flags)
    assert run.status == "unproved"
    assert "cannot run code for that target" in run.manifest.unproved[0]


def test_fix_rewrites_an_op_that_iree_gets_wrong():
    run = mlirinspect.fix(Computes(power), (X, EXPONENTS), pipeline="iree")
    assert run.status == "lowered"
    assert [(each.kind, each.assumptions) for each in run.fix.workarounds] == [("rewrite", ())]


def test_fix_takes_a_flag_where_no_rewrite_helps():
    run = mlirinspect.fix(Computes(torch.neg), (X.double(),), pipeline="iree", output="run")
    [workaround] = run.fix.workarounds
    assert (run.status, workaround.kind) == ("lowered", "option")
    assert KEEP_F64 in workaround.replacement
    assert mlirinspect.check(run).status == "lowered"
