"""An int8 linear layer, written as PT2E's `convert_pt2e` leaves one. It lowers, but in floats.

mlirinspect fix examples/quantised.py --pipeline tosa-profile
"""

import torch
import torch.ao.quantization.fx._decomposed  # It registers the quantisation ops.
from torch import nn

ops = torch.ops.quantized_decomposed
INT8 = (-128, 127, torch.int8)


class QuantisedLinear(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("weight", torch.randint(-128, 128, (4, 8), dtype=torch.int8))

    def forward(self, x):
        x = ops.dequantize_per_tensor(ops.quantize_per_tensor(x, 0.03, 0, *INT8), 0.03, 0, *INT8)
        weight = ops.dequantize_per_tensor(self.weight, 0.01, 0, *INT8)
        return nn.functional.linear(x, weight)


def build():
    torch.manual_seed(0)
    return QuantisedLinear().eval(), (torch.randn(2, 8),)
