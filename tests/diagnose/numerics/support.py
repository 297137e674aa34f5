import torch
from torch import nn

from mlirinspect.api.lowering import lower_unstored
from mlirinspect.api.planning.plan import Plan
from mlirinspect.diagnose.numerics.judge import Judge
from mlirinspect.diagnose.numerics.loading import load_program
from mlirinspect.records.check_request import CheckRequest
from mlirinspect.reference.eager import EagerReference
from mlirinspect.runtime import Execution

# Through linalg, today's torch-mlir reads these as signed when it divides them.
PIXELS = torch.full((2, 4), 200, dtype=torch.uint8)


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x, y=None):
        return self.function(x) if y is None else self.function(x, y)


def verdicts(run):
    return {each.name: each.matches for each in run.check.outputs}


def verdict_with(toolchain, function, args, change):
    """Judge a model's right result for its example, after this change to it."""
    plan = Plan.of(Function(function), args, {"to": "torch-backend"})
    with lower_unstored(plan, toolchain) as lowering:
        program = load_program(lowering.source_file, toolchain, plan.limits, weights=False)
    reference = EagerReference(plan.source.model, plan.source.signature)
    judge = Judge(reference, CheckRequest(example_only=True))
    [right] = judge.example.expected.arrays.values()
    return judge.verdict(program, (), lambda _: Execution((change(right),)), "a change")
