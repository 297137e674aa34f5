"""Ways to call the ops that quantise with one scale."""

import torch

from tests.workarounds.calls import calls
from tests.workarounds.operands import FLOATS


def one_scale(d, op):
    scale, zero = d.of(0.025, 0.5, 3.0), d.number(0, 127)
    if str(op).endswith(".tensor"):
        return torch.tensor([scale], dtype=torch.float64), torch.tensor([zero])
    return scale, zero


def levels(dtype):
    return torch.iinfo(dtype).min, torch.iinfo(dtype).max, dtype


calls(
    "quantized_decomposed::quantize_per_tensor quantized_decomposed::quantize_per_tensor.tensor",
    FLOATS,
    lambda d, op: [d.x().nan_to_num(), *one_scale(d, op), *levels(d.of(torch.int8, torch.uint8))],
)
calls(
    "quantized_decomposed::dequantize_per_tensor "
    "quantized_decomposed::dequantize_per_tensor.tensor",
    [torch.int8, torch.uint8],
    lambda d, op: [d.x(), *one_scale(d, op), *levels(d.dtype)],
)
calls(
    "quantized_decomposed::choose_qparams.tensor "
    "quantized_decomposed::choose_qparams_symmetric.tensor",
    [torch.float32],
    lambda d, _: [d.x().nan_to_num(0, 0, 0).clamp(-1e30, 1e30), 0, 255, 2**-12, torch.uint8],
)
