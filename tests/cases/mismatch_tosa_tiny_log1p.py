"""A growth estimate that works on very small rates."""

import torch
from torch import nn


class Growth(nn.Module):
    def __init__(self):
        super().__init__()
        self.hidden = nn.Linear(5, 7)
        self.rate = nn.Linear(7, 7)
        self.out = nn.Linear(7, 2)

    def forward(self, features):
        hidden = torch.tanh(self.hidden(features))
        rate = torch.sigmoid(self.rate(hidden)) * 4e-8
        growth = torch.log1p(rate) * 5e7
        return self.out(torch.relu(hidden) + growth)


def build():
    torch.manual_seed(13)
    return Growth().eval(), (torch.randn(4, 5),)
