import torch
from torch import nn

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
