"""Picks one of two activations with torch.cond."""

import torch
from torch import nn


class Switch(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Linear(5, 6)
        self.norm = nn.LayerNorm(6)
        self.last = nn.Linear(6, 2)

    def forward(self, batch):
        hidden = self.norm(torch.tanh(self.first(batch)))
        loud = hidden.abs().sum() > 9.0
        hidden = torch.cond(loud, lambda t: t.tanh(), lambda t: t.relu(), (hidden,))
        return torch.sigmoid(self.last(hidden * 1.5))


def build():
    torch.manual_seed(17)
    return Switch().eval(), (torch.randn(3, 5),)
