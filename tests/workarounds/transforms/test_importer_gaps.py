"""Models that export, and that torch-mlir's importer then refuses."""

import pytest
import torch
from torch import nn
from torch._higher_order_ops import map as map_rows
from torch._higher_order_ops import scan

import mlirinspect
from mlirinspect.views.workarounds import fix_command
from tests.workarounds.support import script_of

COPIES, UNROLLED = "listed_weights_as_copies", "unrolled_loops"


class WithWeights(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function
        self.token = nn.Parameter(torch.randn(1, 4))
        self.gain = nn.Parameter(torch.randn(1))
        self.constant = torch.randn(1, 4)
        self.register_buffer("order", torch.tensor([2, 0, 1]))
        self.register_buffer("columns", torch.tensor([3, 0]), persistent=False)

    def forward(self, x):
        return self.function(self, x)


def in_a_branch(m, x):
    before, after = (lambda x: torch.cat([m.token, x])), (lambda x: torch.cat([x, m.token]))
    return torch.cond(x.sum() > 0, before, after, (x,))


def recurrent(m, x):
    def step(state, row):
        state = (state * m.token[0] + row).tanh()
        return state, state * 2

    return scan(step, torch.zeros(4), x)


CASES = {
    "cat": (lambda m, x: torch.cat([m.token, x.tanh(), m.constant, m.token]), [COPIES]),
    "index": (lambda m, x: x[m.order][:, m.columns], [COPIES]),
    "in a branch": (in_a_branch, ["both_branches", COPIES]),
    "item": (lambda m, x: x * m.gain.item(), ["scalars_as_tensors"]),
    "map": (lambda m, x: map_rows(lambda row: row.softmax(0) + m.gain, x), [UNROLLED]),
    "scan": (recurrent, [UNROLLED]),
}


@pytest.mark.parametrize("case", CASES)
def test_it_gets_through_and_its_script_serves_stock_torch_mlir(search, case):
    torch.manual_seed(0)
    function, expected = CASES[case]
    model, x = WithWeights(function).requires_grad_(False), torch.randn(3, 4)
    fixed = search(model, x)
    assert [each.functions[0] for each in fixed.fix.workarounds] == expected
    assert all(each.places for each in fixed.fix.workarounds)
    assert "the example" in fixed.fix.checked_on
    script = script_of(fixed)
    program = script["apply"](torch.export.export(model, (x,)))
    torch.testing.assert_close(program.module()(x), model(x))
    assert "torch.aten" not in str(script["export_and_import"](model, x, output_type="tosa"))


def test_lower_names_the_cause_and_offers_fix():
    run = mlirinspect.lower(WithWeights(CASES["cat"][0]), torch.randn(3, 4))
    assert "in a list of tensors" in run.blockers[0].failure.cause
    assert fix_command(run, ["model.py"]) == ["fix", "model.py"]
