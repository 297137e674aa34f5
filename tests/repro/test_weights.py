"""Weights leave a run only in its source, and in repros that are marked private."""

import re

import numpy as np
import pytest
import torch

import mlirinspect
from mlirinspect.diagnose.engine import OutOfTime
from tests.programs import saved
from tests.run.weights import MARK, leaks, literal, marked_program
from tests.support import EXAMPLES


class Marked(torch.nn.Module):
    def __init__(self, compute, size):
        super().__init__()
        self.compute = compute
        self.w = torch.nn.Parameter(torch.arange(size * size).float().reshape(size, size) / 99)
        self.w.data[:, 1] = MARK

    def forward(self, x):
        return self.compute(x, self.w)


@pytest.mark.parametrize("count", [6, 200])
@pytest.mark.parametrize("verb", ["pin", "lower"])
def test_no_file_of_a_diagnosis_holds_a_weight(verb, count):
    run = getattr(mlirinspect, verb)(saved(marked_program(count)))
    assert not run.findings.untried
    assert {(each.confirmed, each.private) for each in run.blockers} == {(True, False)}
    assert leaks(run.path) == []


@pytest.mark.parametrize("count", [6, 200])
def test_a_repro_that_the_budget_left_unreduced_holds_no_weight(count, monkeypatch):
    def run_out_of_time(*_):
        raise OutOfTime

    monkeypatch.setattr("mlirinspect.repro.finish.Reducer", run_out_of_time)
    run = mlirinspect.lower(saved(marked_program(count)))
    assert "ran out while reducing" in run.findings.untried[0]
    assert {(each.confirmed, each.private) for each in run.blockers} == {(True, False)}
    assert leaks(run.path) == []


@pytest.mark.parametrize("size", [4, 32])
def test_a_models_parameters_stay_out_of_its_repros(size):
    run = mlirinspect.pin(Marked(torch.nextafter, size), (torch.rand(size, size),))
    assert run.blockers[0].confirmed
    assert leaks(run.path) == []


def test_a_folded_weight_is_in_no_step_down_to_the_assembly():
    kind = "!torch.vtensor<[6],f32>"
    body = f"{literal('w', 6)}\n%0 = torch.aten.mul.Tensor %x, %w : {kind}, {kind} -> {kind}"
    run = mlirinspect.lower(
        saved(f"func.func @f(%x: {kind}) -> {kind} {{{body}\nreturn %0 : {kind}}}"), to="asm"
    )
    assert run.status == "lowered"
    assert leaks(run.path) == []


def test_the_example_prints_no_weight(mlp_run):
    assert not any(re.search(r"dense<\[+-?\d\.\d", step.ir) for step in mlp_run.steps)


def test_a_repro_that_needs_the_weights_is_private():
    source = saved(marked_program())
    run = mlirinspect.reduce(source, test="grep -q '812[5]97'")
    [blocker] = run.blockers
    assert (blocker.confirmed, blocker.private) == (True, True)
    assert blocker.repro == "repros/01-test.private/repro.mlir"
    assert "private" in blocker.notes[0]
    assert leaks(run.path) == []


def test_inputs_that_come_from_weights_are_replaced_in_the_repro_of_a_check():
    class Table(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("rows", torch.arange(120, 248, dtype=torch.uint8).reshape(8, 16))

        def forward(self, ids):
            return self.rows[ids] / 255

    run = mlirinspect.check(Table(), (torch.tensor([5, 6]),), pipeline="linalg")
    [blocker] = run.blockers
    assert (blocker.op, blocker.confirmed, blocker.private) == (
        "torch.aten.div.Scalar",
        True,
        False,
    )
    [given] = np.load((run.path / blocker.repro).with_name("inputs.npz")).values()
    assert (np.diff(given.astype(int)) != 1).any()


def test_a_folder_beside_the_user_does_not_shadow_the_packages_pipelines(tmp_path):
    (tmp_path / "inference").mkdir()
    (tmp_path / "inference/torch.toml").write_text("not = 'a pipeline'")
    assert mlirinspect.lower(EXAMPLES / "slice_negative.mlir").blockers[0].variants
