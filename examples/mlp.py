"""A small model that lowers through every pipeline.

mlirinspect lower examples/mlp.py
"""

import torch
from torch import nn


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.linear = nn.Linear(width, width)

    def forward(self, hidden):
        return hidden + torch.tanh(self.linear(self.norm(hidden)))


def build():
    torch.manual_seed(0)
    model = nn.Sequential(Block(8), Block(8), nn.Linear(8, 3))
    return model.eval(), (torch.randn(4, 8),)
