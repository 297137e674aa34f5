"""A model that cannot be exported or imported has blockers with a line, a cause and a remedy."""

import functools

import pytest
import torch
from torch import nn

import mlirinspect
from tests.importing import capture_with


@torch.library.custom_op("tests::blur", mutates_args=())
def blur(x: torch.Tensor) -> torch.Tensor:
    return x / 2


class Computes(nn.Module):
    def __init__(self, compute):
        super().__init__()
        self.compute = compute

    def forward(self, x):
        return self.compute(x)


def model(*functions):
    return nn.Sequential(nn.Tanh(), *map(Computes, functions))


def branches(x):
    if x.sum() > 0:
        x = x * 2
    return x


def loops(x):
    while x.max() > 0.2:
        x = x / 2
    return x


def scales(x, really=True):
    return x * float(x.sum()) if really else x


def selects(x):
    chosen = x[x > 0]
    return chosen * len(chosen)


def blurs(x):
    x = blur(x)
    return x if x.shape[0] > 1 else -x


def flattens(x):
    return x.reshape(12)


def leaves_pytorch(x):
    return torch.from_numpy(x.numpy())


def is_wrong(x):
    return x @ torch.ones(7, 7)


def uses_cond(x):
    return torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))


def turns(x):
    return x * 2j


@pytest.fixture
def imported(toolchain):
    return functools.partial(capture_with, toolchain, args=torch.ones(3, 4), to="torch")


@pytest.mark.parametrize(
    ("compute", "options", "line", "words"),
    [
        (branches, {}, "if x.sum() > 0:", "this `if` depends on a tensor's values"),
        (branches, {"strict": True}, "if x.sum() > 0:", "this `if` depends on a tensor's values"),
        (loops, {}, "while x.max()", "this `while` depends"),
        (scales, {}, "return x * float(", "needs a Python number"),
        (selects, {}, "return chosen * len(", "needs a Python number"),
        (blurs, {}, "x = blur(x)", "tests.blur has no fake kernel"),
        (
            flattens,
            {"dynamic_shapes": ({0: torch.export.Dim("rows")},)},
            "return x.reshape",
            "needs 4*input.size()[0] == 12",
        ),
        (leaves_pytorch, {}, "return torch.from_numpy", "NumPy"),
        (is_wrong, {}, "return x @", "in eager PyTorch too"),
        (uses_cond, {}, "return torch.cond", "no translation of cond"),
        (turns, {}, "return x * 2j", "importer cannot translate"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_the_one_blocker_has_its_line_layer_and_cause(imported, compute, options, line, words):
    run = imported(model(compute), **options)
    [blocker] = run.blockers
    [origin] = blocker.origins
    assert (run.status, blocker.kind, origin.module) == ("failed", "import", "1")
    assert origin.source.startswith(line) and run.origins[origin.id] == origin
    assert words in blocker.failure.cause and blocker.failure.remedy


def test_the_remedy_for_a_branch_works(imported):
    assert imported(model(lambda x: torch.where(x.sum() > 0, x * 2, x))).status == "lowered"


def test_a_draft_lists_every_obstacle_and_then_the_compilers_blockers():
    whole, x = model(branches, loops, branches, lambda x: x.erfinv()), torch.ones(3, 4)
    run = mlirinspect.lower(whole, x, to="tosa")
    branch, loop, erfinv = run.blockers
    assert [each.module for each in (*branch.places, *loop.places)] == ["1", "3", "2"]
    assert erfinv.confirmed and "erfinv" in erfinv.title and "draft" in erfinv.notes[0]
    assert [each.status for each in mlirinspect.replay(run)] == ["fails"]
    assert run.failure.kind == "import" and not run.steps and not run.source_file.exists()
    assert "torch.where" in run.report.read_text()


def test_a_draft_that_lowers_is_no_success_and_leaves_the_model_as_it_was():
    norm, x = nn.BatchNorm1d(4), torch.rand(3, 4)
    before = torch.get_rng_state()
    run = mlirinspect.lower(nn.Sequential(norm, nn.Dropout(), Computes(branches)), x, to="torch")
    assert run.status == "failed" and "draft" in run.notes[-1]
    assert not norm.running_mean.any() and torch.equal(before, torch.get_rng_state())
