"""Complex ops give the same on pairs, in eager PyTorch. test_interface.py compiles some."""

import pytest
import torch
from torch_mlir.extras.fx_decomp_util import get_decomposition_table

from mlirinspect.workarounds import transforms
from mlirinspect.workarounds.applying import edited
from mlirinspect.workarounds.rewrites.common import tensors_in
from tests.workarounds.operands import Draw
from tests.workarounds.support import Calling

aten = torch.ops.aten
ROWS, WINDOW = torch.tensor([2, 0, 2]), torch.linspace(0.2, 1, 6)


def written(z, w):
    result = torch.zeros(4, 4, dtype=z.dtype)
    result[1], result[:3, 1:3], result[ROWS[:2]] = 2j, w[:, :2].real, z[:2]
    return result


# Each takes two complex matrices of 3 by 4, and gives some results.
EXACT = {
    "products": lambda z, w: [z * w, z * z.conj(), -z, z * 1.0, w.real * z, z * 3],
    "sums": lambda z, w: [z + w, z.sub(w, alpha=3), z + 1j, z - w.real, z.sum(0), z.cumsum(1)],
    "sizes": lambda z, w: [z.abs(), z.angle(), torch.polar(z.real, w.real.nan_to_num(0, 0, 0))],
    "casts": lambda z, w: [z.cdouble(), z.real.cfloat(), z.bool(), z == w, z != z.flip(0)],
    "moves": lambda z, w: [z.T.flatten(), z[ROWS], z.roll(1, 1), *z.split([1, 2]), z.triu()],
    "real beside complex": lambda z, w: [torch.cat([z, w.real]), z.where(w.real > 0, w.imag)],
    "fills": lambda z, _: [torch.nn.functional.pad(z, (1, 0), value=2), torch.ones_like(z)],
    "writes": lambda z, w: [written(z, w)],
}
FOR_FINITE = {
    "quotients": lambda z, w: [z / w, z / 3, 1 / w, z.sgn(), z.mean()],
    "powers": lambda z, w: [z.sqrt(), w.log(), z**2, w**-3, z**0.5, w**1.7, z**0],
    "exponentials": lambda z, _: [z.exp(), z.sigmoid()],
    "matrices": lambda z, w: [z @ w.T, torch.addmm(z[:, :3], z, w.mH), z[0] @ w[0]],
    "transforms": lambda z, _: [torch.fft.fft2(z), torch.fft.ifft(z, 5, norm="ortho")],
    "real transforms": lambda z, _: [torch.fft.rfft2(z.real), torch.fft.ihfft(z.real, dim=0)],
    "transforms to reals": lambda z, _: [torch.fft.irfft2(z), torch.fft.hfft(z, 7)],
    "stft": lambda z, _: [
        torch.stft(z.real.flatten(), 8, 3, 6, WINDOW, return_complex=True),
        torch.stft(z.flatten(), 6, 2, window=WINDOW, center=False, normalized=True),
        aten.stft.center(z.real, 4, 1, None, None, True, "reflect", False, False, False),
        aten.stft.center(z.imag[0], 6, 4, None, WINDOW, True, "constant", False, None, True),
    ],
    "istft": lambda z, _: [
        torch.istft(z.T, 6, 4, window=WINDOW),
        torch.istft(z[None], 4, 2, 4, WINDOW[:4], normalized=True, length=12),
        torch.istft(z, 3, 3, window=WINDOW[:3], center=False, return_complex=True),
    ],
}


@pytest.mark.filterwarnings("ignore:.*(window|length)")
@pytest.mark.parametrize("name", [*EXACT, *FOR_FINITE])
def test_complex_ops_give_the_same_on_pairs(name):
    function, example = (EXACT | FOR_FINITE)[name], torch.ones(2, 3, 4, dtype=torch.complex64)
    program = torch.export.export(Calling(function), tuple(x.clone() for x in example))
    program = edited(program.run_decompositions(get_decomposition_table()))
    assumed = transforms.assumptions_of(transforms.complex_as_pairs, program.graph.nodes)
    assert bool(assumed) == (name in FOR_FINITE)
    paired = transforms.complex_interface_as_pairs(transforms.complex_as_pairs(program))
    calls = (node for node in paired.graph.nodes if node.op == "call_function")
    assert not any(x.is_complex() for x in tensors_in([each.meta.get("val") for each in calls]))
    on_pairs = paired.module()
    kinds = ("ordinary", "tied") if assumed else ("ordinary", "tied", "one non-finite")
    for draw in (Draw(seed, [torch.float32], kinds) for seed in range(30)):
        pairs = [draw.x(3, 4, 2), draw.normal(3, 4, 2).float()][:: 1 if assumed else draw.of(1, -1)]
        expected = function(*map(torch.view_as_complex, pairs))
        for got, right in zip(on_pairs(*pairs), expected, strict=True):
            right = torch.view_as_real(right.resolve_conj()) if right.is_complex() else right
            torch.testing.assert_close(got, right, rtol=1e-4, atol=1e-4, equal_nan=True)


def test_an_op_without_a_formula_is_named():
    program = torch.export.export(Calling(torch.linalg.eigvals), (torch.eye(2),))
    with pytest.raises(NotImplementedError, match=r"no formula for a complex \w*eig"):
        transforms.complex_as_pairs(program)
