"""A match holds beyond the example, and the model's own conditioning is no miscompile."""

import json

import numpy as np
import pytest
import torch
from torch import nn

from mlirinspect import Run, check
from mlirinspect.progress import Progress
from mlirinspect.pytorch.modes.rounding import rounding_differently
from mlirinspect.records.values import Rounding
from mlirinspect.views.checks import tried_on
from tests.diagnose.numerics.support import Function, verdict_with
from tests.support import cli

BLANK = torch.zeros(4, dtype=torch.uint8)
SCALING = Function(lambda image: image / 255)


@pytest.fixture(scope="module")
def blank(tmp_path_factory):
    return check(SCALING, BLANK, pipeline="linalg", output=tmp_path_factory.mktemp("blank"))


def test_a_counterexample_is_saved_and_blamed(blank):
    assert [(each.generated, each.matches) for each in blank.check.tried_on] == [
        (False, True),
        (True, False),
    ]
    assert [(each.op, each.confirmed) for each in blank.blockers] == [
        ("torch.aten.div.Scalar", True)
    ]
    shown = json.loads(cli("show", blank.path, "--json").stdout)["check"]
    assert np.load(shown["counterexample"])["x"].max() > 127
    again = check(blank, inputs=shown["counterexample"], diagnose=False)
    assert (again.status, len(again.check.tried_on), again.check.counterexample) == (
        "failed",
        1,
        None,
    )


def test_the_user_can_say_which_values_occur(blank):
    assert check(blank, example_only=True).status == "lowered"
    ranged = check(blank, range="x=0:127")
    assert (ranged.status, ranged.manifest.command.endswith("--range x=0:127")) == ("lowered", True)
    assert tried_on(ranged.check).endswith("generated inputs, with x from 0 to 127")
    assert check(ranged).status == "lowered"


def test_an_intermediate_that_overflows_a_narrowed_type_is_a_counterexample():
    model = Function(lambda ids: (ids * 1000003).float())
    assert check(
        model, torch.tensor([1, 2]), pipeline="tosa-profile", diagnose=False
    ).check.counterexample


class Experts(nn.Module):
    """The router scores two experts alike but for rounding, and all alike for a row of zeros."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.router, self.experts = nn.Parameter(torch.randn(16)), nn.Parameter(torch.randn(4, 8))

    def forward(self, x):
        terms = x * self.router
        scores = [
            terms.sum(-1),
            terms.flip(-1).sum(-1) + x[:, 0].abs() * (x[:, 0] > 900),
            x[:, 1],
            x[:, 1] * 0,
        ]
        return self.experts[torch.stack(scores, -1).topk(1).indices]


def test_a_near_tie_in_a_router_is_no_miscompile():
    run = check(Experts(), torch.rand(32, 16) + 1000 * torch.eye(16)[0], pipeline="linalg")
    assert run.status == "lowered"
    assert sum(each.unstable for each in run.check.tried_on)


def test_what_pytorch_leaves_undefined_is_no_miscompile():
    def undefined(x, ids):
        return x.to(torch.int8), x.sort().indices, torch.zeros(3).index_put((ids.abs() % 3,), x)

    run = check(
        Function(undefined), (torch.tensor([1.5, -3, 2]), torch.arange(3)), pipeline="linalg"
    )
    assert run.status == "lowered", run.failure


def test_the_order_of_ties_is_open_on_the_example_too(toolchain):
    def order(x):
        return x.sort().indices

    tied = torch.tensor([2.0, 1, 1, 3])
    assert not verdict_with(toolchain, order, tied, lambda right: right[[1, 0, 2, 3]]).failure
    assert verdict_with(toolchain, order, tied, lambda right: right[[0, 1, 3, 2]]).failure


def test_what_follows_from_a_choice_among_many_ties_is_open(toolchain):
    def picked(scores, x):
        return torch.cat([x[scores.topk(2000).indices], x[:1]])

    args = torch.zeros(4000), torch.randn(4000, generator=torch.Generator().manual_seed(0)) ** 3
    others = np.append(args[1].numpy()[1::2], args[1].numpy()[:1])
    assert not verdict_with(toolchain, picked, args, lambda _: others).failure
    assert verdict_with(toolchain, picked, args, lambda _: others * np.float32(1.01)).failure


@pytest.mark.parametrize(
    ("function", "size"),
    [
        (lambda x: nn.functional.elu(x * 1, inplace=True), 64),
        (lambda x: x.abs().sum(), 2**20),
        (lambda x: (x + torch.finfo(x.dtype).min * (x < 0)).softmax(0), 64),
    ],
    ids=["in place", "long sum", "least float"],
)
def test_rounding_is_no_counterexample(function, size):
    run = check(Function(function), torch.ones(size), pipeline="linalg", diagnose=False)
    assert run.status == "lowered", run.failure


def test_the_ops_in_a_branch_round_differently_too():
    x = torch.linspace(0.1, 1.7, 64)
    with rounding_differently(Rounding.thorough(1)):
        moved = torch.ops.higher_order.cond(x[0] > 0, lambda x: (x.exp(),), lambda x: (x,), (x,))
    assert not moved[0].equal(x.exp()) and moved[0].allclose(x.exp(), rtol=1e-4)


def test_a_range_may_be_wider_than_any_integer():
    assert check(Function(torch.relu), torch.ones(4), range="x=-1e30:0").status == "lowered"


def test_a_stored_run_keeps_a_counterexample_to_its_import():
    def other_under_export(x):
        return x.relu() if torch.compiler.is_exporting() else x * 1

    run = check(Function(other_under_export), torch.ones(4), diagnose=False, output="run")
    assert run.check.counterexample
    for inputs in (None, run.path / run.check.counterexample):
        assert check(run, inputs=inputs, diagnose=False).status == "failed"


def test_a_stored_run_takes_inputs_by_name_and_keeps_its_other_ranges():
    model, args = Function(lambda x, y: x / 255 - y), (BLANK, torch.ones(4))
    run = check(model, args, pipeline="linalg", range="x=0:127", output="run")
    assert check(run, inputs={"y": torch.ones(4), "x": BLANK}).status == "lowered"
    assert check(run, range="y=0:1").status == "lowered"


def test_dynamic_dimensions_take_other_sizes():
    shapes = ({0: torch.export.Dim("rows", max=5)},)
    run = check(
        Function(lambda x: x.cumsum(0)), torch.ones(3, 2), dynamic_shapes=shapes, pipeline="linalg"
    )
    assert {each.shapes["x"][0] for each in run.check.tried_on} == {1, 2, 3, 5}
    assert run.status == "lowered"


def test_outputs_beside_a_random_one_are_compared_and_the_rest_is_unproved():
    def noisy(x):
        return x / 255, nn.functional.dropout(x.float(), 0.5)

    assert check(Function(noisy), BLANK, pipeline="linalg", diagnose=False).status == "failed"
    run = check(Function(noisy), BLANK.float(), pipeline="linalg")
    assert [(each.name, each.matches) for each in run.check.outputs] == [("output[0]", True)]
    shown = cli("show", run.path).stdout
    assert run.status == "unproved" and "output[1] cannot be compared" in " ".join(shown.split())


def test_a_check_that_is_stopped_is_unproved():
    class Stopping(Progress):
        def status(self, message, *_):
            if "running the model" in message:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        check(SCALING, BLANK, pipeline="linalg", output="run", progress=Stopping())
    assert Run("run").status == "unproved"
