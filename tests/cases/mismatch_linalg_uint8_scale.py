"""A small image encoder that takes raw bytes."""

import torch
from torch import nn


class ByteEncoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.depth = nn.Conv2d(1, 3, 3, padding=1)
        self.mix = nn.Conv2d(3, 4, 3, stride=2)
        self.head = nn.Linear(4, 5)

    def forward(self, pixels, depth):
        prior = torch.tanh(self.depth(depth)) * 0.5
        prior = prior * torch.sigmoid(prior)
        image = pixels / 255
        hidden = torch.relu(self.mix(image - 0.45 + prior))
        return torch.tanh(self.head(hidden.mean((2, 3))) * 2.0)


def build():
    torch.manual_seed(3)
    model = ByteEncoder().eval()
    pixels = torch.randint(0, 256, (2, 3, 7, 9), dtype=torch.uint8)
    return model, (pixels, torch.randn(2, 1, 7, 9))
