"""A model that lowers through linalg without an error, and then gives wrong values.

mlirinspect check examples/pixels.py --pipeline linalg
"""

import torch
from torch import nn


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.features = nn.Conv2d(3, 4, 3)
        self.head = nn.Linear(4, 2)

    def forward(self, pixels):
        image = pixels / 255
        return self.head(torch.relu(self.features(image)).mean((2, 3)))


def build():
    torch.manual_seed(0)
    return Classifier().eval(), (torch.randint(0, 256, (1, 3, 8, 8), dtype=torch.uint8),)
