"""A submodule branches in Python on the value of a tensor."""

import torch
from torch import nn


class Limiter(nn.Module):
    def forward(self, hidden):
        peak = hidden.abs().max()
        if peak > 0.5:
            hidden = hidden / peak
        return hidden


def build():
    torch.manual_seed(19)
    model = nn.Sequential(
        nn.Linear(4, 9), nn.GELU(), nn.LayerNorm(9), Limiter(), nn.Linear(9, 3), nn.Tanh()
    )
    return model.eval(), (torch.randn(2, 4),)
