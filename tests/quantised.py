"""Quantised layers, written as PT2E's `convert_pt2e` leaves them."""

import torch
import torch.ao.quantization.fx._decomposed
from torch import nn

ops = torch.ops.quantized_decomposed


def rounded(x, scale=0.03, zero=5, dtype=torch.int8):
    info = torch.iinfo(dtype)
    how = scale, zero + 128 * (dtype == torch.uint8), info.min, info.max, dtype
    return ops.dequantize_per_tensor(ops.quantize_per_tensor(x, *how), *how)


def rounded_by_its_range(x):
    how = *ops.choose_qparams.tensor(x, -128, 127, 2**-12, torch.int8), -128, 127, torch.int8
    return ops.dequantize_per_tensor.tensor(ops.quantize_per_tensor.tensor(x, *how), *how)


class Layer(nn.Module):
    """This calls `product(x, weight, bias)`. With an `axis`, the weight has scales along it."""

    def __init__(self, product, *shape, axis=None, dtype=torch.int8, spread=0, rounding=rounded):
        super().__init__()
        self.product, self.axis, self.rounding = product, axis, rounding
        info, channels = torch.iinfo(dtype), shape[axis or 0]
        self.middle, self.target = (info.min + info.max + 1) // 2, (info.min, info.max, dtype)
        self.scale = 0.012 / torch.Size(shape[1:]).numel() ** 0.5
        self.register_buffer("levels", torch.randint(info.min, info.max + 1, shape, dtype=dtype))
        self.register_buffer("scales", (torch.rand(channels) + 0.5) * self.scale)
        self.register_buffer("zeros", torch.randint(-spread, spread + 1, (channels,)) + self.middle)
        self.register_buffer("bias", torch.randn(channels) / 10)
        self.zero = self.middle + spread

    def forward(self, x):
        if self.axis is None:
            weight = ops.dequantize_per_tensor(self.levels, self.scale, self.zero, *self.target)
        else:
            how = self.scales, self.zeros, self.axis, *self.target
            weight = ops.dequantize_per_channel(self.levels, *how)
        return self.product(self.rounding(x), weight, self.bias)
