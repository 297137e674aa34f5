"""Fails through TOSA in two stages. The compiler reports one, and under another op's name.

mlirinspect lower examples/two_blockers.py
"""

import torch
from torch import nn


class Shift(nn.Module):
    def forward(self, hidden):
        return hidden + torch.roll(hidden, 2, dims=1)


class Distance(nn.Module):
    def forward(self, hidden, positions):
        backwards = -positions
        return hidden * backwards.float()


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Linear(8, 8)
        self.shift = Shift()
        self.distance = Distance()

    def forward(self, features, positions):
        hidden = self.shift(torch.tanh(self.embed(features)))
        return self.distance(hidden, positions)


def build():
    torch.manual_seed(0)
    return Model().eval(), (torch.randn(4, 8), torch.arange(8))
