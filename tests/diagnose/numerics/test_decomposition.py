"""An op whose decomposition makes the import differ from eager PyTorch is named."""

import torch
from torch import nn
from torch_mlir.extras.fx_decomp_util import get_decomposition_table

from mlirinspect import check
from tests.diagnose.numerics.support import Function

aten = torch.ops.aten
FLAWED = get_decomposition_table() | {
    aten.silu.default: lambda x: x * torch.sigmoid(1.1 * x),
    aten.cos.default: lambda x: 1 - x * x / 2,
}


class Gated(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.LayerNorm(4), nn.SiLU(), nn.Linear(4, 4), nn.SiLU())

    def forward(self, x):
        with torch.no_grad():
            phase = x.cos()
        return self.layers(x), phase


def test_each_flawed_decomposition_is_named_with_its_places():
    torch.manual_seed(0)
    run = check(Gated(), torch.randn(2, 4), decomposition_table=FLAWED, pipeline="linalg")
    assert run.failure.stage == "torch"
    found = {each.op: each for each in run.blockers}
    assert set(found) == {"torch.aten.silu", "torch.aten.cos"}
    assert {each.module for each in found["torch.aten.silu"].places} == {"layers.1", "layers.3"}
    assert [each.source.strip() for each in found["torch.aten.cos"].places] == ["phase = x.cos()"]


def test_python_that_acts_otherwise_under_export_is_not_laid_on_a_decomposition():
    model = Function(lambda x: nn.functional.silu(x) + torch.compiler.is_exporting())
    run = check(model, torch.ones(3), pipeline="linalg")
    assert not run.blockers
    assert "differs before any op is decomposed" in run.check.notes[-1]
