"""A graph network's layer. TOSA has neither an accumulating scatter nor acos.

mlirinspect fix examples/message_passing.py
"""

import torch
from torch import nn


class Angles(nn.Module):
    """Each node sums what its neighbours send along the edges."""

    def __init__(self, width):
        super().__init__()
        self.send = nn.Linear(width, width)

    def forward(self, nodes, edges):
        senders, receivers = edges
        messages = self.send(nodes)[senders]
        summed = torch.zeros_like(nodes).index_add(0, receivers, messages)
        return torch.acos(torch.tanh(summed) * 0.9)


def build():
    torch.manual_seed(0)
    return Angles(4).eval(), (torch.randn(6, 4), torch.randint(6, (2, 10)))
