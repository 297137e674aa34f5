"""What a model writes to is an output too, and an exported program is its own reference."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.export.experimental import _export_forward_backward

from mlirinspect import check
from tests.diagnose.numerics.support import PIXELS, Function, verdicts
from tests.support import ROOT


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("steps", torch.zeros(()))
        self.register_buffer("seen", torch.ones(2, 4))

    def forward(self, pixels, cache):
        self.steps = self.steps + 1
        self.seen.add_(pixels / 255)
        cache["keys"].mul_(2)
        return self.steps * 3


def fill_cache(pixels, cache):
    total = cache.sum(0)
    cache.copy_(pixels / 255)
    return total


@pytest.fixture(scope="module")
def wrong_cache(tmp_path_factory):
    output = tmp_path_factory.mktemp("cache")
    return check(Function(fill_cache), (PIXELS, torch.ones(2, 4)), pipeline="linalg", output=output)


def test_wrong_values_in_a_changed_input_are_found_and_pinned(wrong_cache):
    assert list(verdicts(wrong_cache).items()) == [("output", True), ("input y", False)]
    assert [each.op for each in wrong_cache.blockers] == ["torch.aten.div.Scalar"]


def test_a_stored_run_keeps_its_state(wrong_cache):
    assert verdicts(check(wrong_cache, diagnose=False)) == verdicts(wrong_cache)


def test_state_is_compared_for_a_run_that_stored_only_what_the_model_returns(wrong_cache):
    folder = shutil.copytree(wrong_cache.path, "early")
    np.savez("early/expected.npz", output=np.full(4, 2, "float32"))
    manifest = Path("early/run.json")
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"compiler": ""}))
    assert verdicts(check(folder, diagnose=False)) == {"output[0]": False, "output[1]": True}


def test_a_run_of_the_first_release_is_checked_again():
    run = check(shutil.copytree(ROOT / "tests/fixtures/check-format-1", "first"), diagnose=False)
    assert [each.wrong for each in run.check.outputs] == [2]


@pytest.mark.parametrize("form", ["module", "program", "functional program"])
def test_changed_buffers_are_compared_and_left_as_they_were(form):
    model = source = Counting()
    args = (PIXELS, {"keys": torch.ones(3)})
    if form != "module":
        source, args = torch.export.export(model, args), None
        source = source if form == "program" else source.run_decompositions({})
    assert verdicts(check(source, args, pipeline="linalg", diagnose=False)) == {
        "output": True,
        "buffer steps": True,
        "buffer seen": False,
        "input cache['keys']": True,
    }
    assert (model.steps.item(), model.seen.sum().item()) == (0, 8)


def test_a_model_that_returns_nothing_is_judged_by_its_state():
    def double(x):
        x.mul_(2)
        return ()

    assert verdicts(check(Function(double), torch.ones(3), pipeline="linalg")) == {"input x": True}


def test_a_change_that_the_export_drops_is_no_match():
    def sneak(x):
        if not torch.compiler.is_exporting():
            x.add_(1)
        return x * 0

    run = check(Function(sneak), torch.ones(3))
    assert (run.status, run.failure.stage) == ("failed", "torch")
    assert "changes input x, but its import does not" in run.failure.message
    assert check(run).failure == run.failure


def test_a_model_that_returns_its_input_matches():
    assert verdicts(check(Function(lambda x: x), torch.ones(3))) == {"output": True}


def test_an_edited_program_is_its_own_reference():
    program = torch.export.export(Function(lambda x: x.tanh()), (torch.ones(3),))
    [node] = program.graph.find_nodes(op="call_function", target=torch.ops.aten.tanh.default)
    node.target = torch.ops.aten.exp.default
    run = check(program)
    assert verdicts(run) == {"output": True}
    assert float(run.check.outputs[0].samples[0].expected) == pytest.approx(np.e)


def test_a_joint_graph_is_compared_with_its_gradients():
    model = nn.Sequential(nn.Linear(3, 2), Function(lambda x: x.tanh().sum()))
    joint = _export_forward_backward(torch.export.export(model, (torch.ones(4, 3),)))
    assert verdicts(check(joint, pipeline="linalg")) == {
        "output": True,
        "gradient of 0.weight": True,
        "gradient of 0.bias": True,
    }
