"""A scorer that hashes its feature ids into buckets. IREE cannot compile it for Vulkan."""

import torch
from torch import nn


class Scorer(nn.Module):
    def __init__(self):
        super().__init__()
        self.weigh = nn.Linear(4, 1)

    def forward(self, ids, buckets):
        hashed = ids % buckets
        return self.weigh(hashed.float()).sigmoid()


def build():
    torch.manual_seed(0)
    return Scorer(), (torch.randint(1000, (2, 4)), torch.tensor([7, 11, 13, 17]))
