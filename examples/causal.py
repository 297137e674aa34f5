"""Causal attention over a dynamic sequence. Through TOSA it needs `fix --sizes`."""

import torch


class Causal(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.table = torch.nn.Embedding(50, 6)
        self.register_buffer("places", torch.randn(16, 6))

    def forward(self, ids):
        length = ids.shape[1]
        x = self.table(ids) + self.places[:length]
        earlier = torch.ones(length, length).tril().bool()
        return (x @ x.mT).masked_fill(~earlier, -torch.inf).softmax(-1) @ x


def build():
    torch.manual_seed(0)
    return Causal(), (torch.randint(50, (2, 5)),), ({1: torch.export.Dim("seq", max=16)},)
