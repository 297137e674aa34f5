"""An output is judged at its own scale, with room for the rounding that the model itself shows."""

import pytest
import torch

from mlirinspect import check
from mlirinspect.pytorch.modes.rounding import rounding_differently
from mlirinspect.records.values import Rounding
from tests.diagnose.numerics.support import Function, verdict_with, verdicts


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_small_outputs_get_no_free_pass():
    model = Function(lambda x: torch.softmax((x / 255).bfloat16() * 4, -1))
    run = check(model, torch.randint(256, (1, 1000), dtype=torch.uint8), pipeline="linalg")
    assert verdicts(run) == {"output": False}
    assert [each.op for each in run.blockers] == ["torch.aten.div.Scalar"]


def test_a_sum_that_cancels_keeps_the_rounding_of_its_terms():
    model = Function(lambda x: (x - x.mean(-1, keepdim=True)).sum(-1))
    run = check(model, torch.randn(6, 100))
    assert verdicts(run) == {"output": True}
    assert "atol of output is raised" in run.check.notes[0]
    # Without the model, the rounding is measured on the IR.
    assert verdicts(check(run)) == {"output": True}
    assert verdicts(check(run, atol=1e-12, diagnose=False)) == {"output": False}


def test_a_constant_that_the_model_keeps_between_calls_may_be_rounded(toolchain):
    def waves():
        return (torch.arange(1.0, 65) * torch.pi / 8).sin()

    def function(x):
        return waves() if torch.compiler.is_exporting() else kept

    kept, x = waves(), torch.ones(2)
    assert not verdict_with(toolchain, function, x, lambda right: right + 5e-7).failure
    assert verdict_with(toolchain, function, x, lambda right: right + 1e-4).failure


def test_a_norm_rounds_the_mean_of_numbers_with_few_digits(toolchain):
    def norm(x):
        return torch.nn.functional.layer_norm(x, x.shape)

    x = torch.tensor([0.0, 0.5, 1.0, 0.5, 0.5])
    assert not verdict_with(toolchain, norm, x, lambda right: right + 1e-7).failure
    assert verdict_with(toolchain, norm, x, lambda right: right + 1e-4).failure


ROWS, UPDATES = torch.arange(2**17) // 2, torch.tensor([[0.1], [-0.1]]).repeat(2**16, 1)
TINY, TENTHS = torch.full((2**16, 1), 1e-9), torch.full((9,), 0.1 + 0.1j)


@pytest.mark.parametrize(
    "cancelled",
    [
        lambda: TINY.index_put((ROWS,), UPDATES, accumulate=True),
        lambda: torch.fft.rfft(torch.ones(12))[1:-1].real,
        lambda: (TENTHS * TENTHS).real,
        lambda: torch.ops.aten.gelu_backward(torch.ones(9), torch.full((9,), -9.0)),
    ],
    ids=["large scatter", "spectrum of whole numbers", "complex product", "tail of gelu"],
)
def test_a_result_near_zero_moves_with_the_terms_that_cancel_in_it(cancelled):
    exact = cancelled()
    with rounding_differently(Rounding.thorough(0)):
        assert (cancelled() - exact).abs().max() > 1e-9


def test_one_output_that_cancels_buys_no_room_for_an_error_beside_it():
    def function(x, pixels):
        return torch.cat([(x - x.mean()).sum()[None], pixels / 255 * 1e-3])

    pixels = torch.tensor([200], dtype=torch.uint8)
    run = check(Function(function), (torch.randn(100), pixels), pipeline="linalg", diagnose=False)
    assert [each.index for each in run.check.outputs[0].samples if not each.matches] == [(1,)]


def matches_when_scaled(toolchain, function, x, factor):
    """Whether the right result, times the factor, would be called a match."""
    return not verdict_with(toolchain, function, (x,), lambda right: right * factor).failure


@pytest.mark.parametrize(
    ("function", "x", "factor"),
    [
        # Its rank is exactly a half, so the least nudge would pick the other element.
        (
            lambda x: x.quantile(0.5, 0, True, interpolation="nearest"),
            torch.tensor([1e-4, 3e-4]),
            1.001,
        ),
        (lambda x: x[(torch.arange(3) * 0.7).long()], torch.tensor([0.1, 0.2]).double(), 1 + 1e-7),
        (lambda x: x.double(), torch.tensor([1e-4, 3e-4]), 1 + 1e-7),
    ],
    ids=["a jump is no rounding", "an index hands on no rounding", "a wider type is exact"],
)
def test_no_room_is_made_where_nothing_rounds(toolchain, function, x, factor):
    assert matches_when_scaled(toolchain, function, x, 1)
    assert not matches_when_scaled(toolchain, function, x, factor)


def spoiling(index, by):
    def spoil(right):
        wrong = right.copy()
        wrong[index] += by
        return wrong

    return spoil


BOXES = torch.tensor([120.5, 340.25, 210.75, 0.3])


@pytest.mark.parametrize(
    ("function", "x", "index", "error"),
    [
        (lambda x: torch.cat([x[:3] * 1.1, x[3:].sigmoid()]), BOXES.bfloat16(), 3, 0.25),
        (lambda x: torch.cat([x[:3] * 1.1, x[3:].sigmoid()]), BOXES, 3, 5e-4),
        (lambda x: (x * 0).masked_fill(x < 1, -1e9), BOXES, 0, 1e-3),
        (lambda x: x.tanh() + (x > 1) * -1e9, BOXES, 3, 1e-3),
        (lambda x: torch.cat([x[3:].half().exp().float(), x[3:].exp()]), BOXES, 1, 1e-3),
    ],
    ids=[
        "a score beside bf16 boxes",
        "beside f32 boxes",
        "masked zeros",
        "an added mask",
        "halves",
    ],
)
def test_an_element_gets_no_room_from_its_neighbours(toolchain, function, x, index, error):
    assert not verdict_with(toolchain, function, (x,), lambda right: right).failure
    assert verdict_with(toolchain, function, (x,), spoiling(index, error)).failure
