"""Saved programs whose ops and classes `import torch` does not register."""

import subprocess
import sys
from pathlib import Path

from tests.support import cli

OPS = """
import torch

@torch.library.custom_op("studio::blur", mutates_args=())
def blur(x: torch.Tensor) -> torch.Tensor:
    return x / 2

blur.register_fake(torch.empty_like)
"""
SAVE = """
import collections, torch, torch.ao.quantization.fx._decomposed, studio
ops, how = torch.ops.quantized_decomposed, (0.05, 0, -128, 127, torch.int8)
Out = collections.namedtuple("Out", "y")
torch.utils._pytree._register_namedtuple(Out, serialized_type_name="studio.Out")
class Model(torch.nn.Module):
    def forward(self, x):
        return Out(studio.blur(ops.dequantize_per_tensor(ops.quantize_per_tensor(x, *how), *how)))
torch.export.save(torch.export.export(Model(), (torch.randn(2, 4),)), "saved.pt2")
"""


def test_pytorchs_own_ops_are_found_and_any_other_is_named():
    Path("studio.py").write_text(OPS)
    subprocess.run([sys.executable, "-c", SAVE], check=True)
    refused = cli("lower", "saved.pt2")
    assert refused.returncode == 2
    assert "uses studio.blur, which" in refused.stderr and "--import" in refused.stderr
    assert cli("lower", "saved.pt2", "--import", "studio.py", "--to", "torch").returncode == 0
