"""Workarounds that change what the compiled function takes or returns."""

import math
import runpy

import numpy as np
import pytest
import torch
from hypothesis import given, strategies
from torch import nn

import mlirinspect
from mlirinspect.views.workarounds import fix_notes
from mlirinspect.workarounds import transforms
from tests.workarounds.support import Calling, script_of

torch.manual_seed(0)
X, Z = torch.randn(3, 4), torch.randn(3, 4, dtype=torch.complex64)
BOTH = ("interface", "assumptions")


class Rotated(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("turns", torch.polar(torch.ones(4), torch.arange(4.0)))

    def forward(self, z):
        return z * self.turns, z.conj()


def test_a_complex_interface_is_only_offered_and_so_is_what_else_it_takes(search):
    refused = search(Calling(torch.fft.rfft), X).fix
    offers = " ".join(fix_notes(refused))
    assert not (refused.checked_on or refused.workarounds)
    assert "Not tried: --allow interface" in offers and "--allow assumptions accepts" in offers


def test_a_run_with_pairs_can_be_checked_again_with_either_form_of_input():
    run = mlirinspect.fix(model := Rotated(), Z, allow="interface", output="r")
    assert run.status == "lowered" and not any(each.assumptions for each in run.fix.workarounds)
    assert [each.kind for each in run.fix.workarounds].count("interface") == 1
    later = Z.flip(0) * 3
    for n, z in enumerate((later, torch.view_as_real(later))):
        again = mlirinspect.check("r", inputs={"z": z.numpy()}, output=f"again{n}")
        assert again.status == "lowered" and all(each.matches for each in again.check.outputs)
        assert (
            np.load(again.path / "inputs.npz")["z"].tolist() == torch.view_as_real(later).tolist()
        )
    program = runpy.run_path("r/workarounds.py")["apply"](torch.export.export(model, (later,)))
    pairs = program.module()(torch.view_as_real(later))
    torch.testing.assert_close(tuple(map(torch.view_as_complex, pairs)), model(later))


def test_a_spectrum_goes_out_and_back(search, compiled):
    def filtered(x):
        window = torch.linspace(0.3, 1, 6)
        spectrum = torch.stft(x, 6, 2, window=window, return_complex=True)
        return spectrum, torch.istft(spectrum * spectrum.abs(), 6, 2, window=window)

    fixed = search(model := Calling(filtered), X.flatten(), allow=BOTH)
    assert fixed.fix.checked_on
    program = script_of(fixed)["apply"](torch.export.export(model, (later := torch.randn(20),)))
    spectrum, signal = compiled(program, [later])
    torch.testing.assert_close((torch.view_as_complex(spectrum), signal), filtered(later))


def test_python_numbers_become_tensors_only_if_that_is_allowed(search, compiled):
    model = Calling(lambda x, n: (x * (n // 2), x.amax().item(), (x[0, 0] > 0).item(), n / 4, 7))
    shapes = {"args": (None, torch.export.Dim.DYNAMIC)}
    refused = search(model, X, 5, dynamic_shapes=shapes).fix
    assert not refused.checked_on and any("--allow interface" in each for each in refused.notes)
    fixed = search(model, X, 5, dynamic_shapes=shapes, allow=("interface",))
    assert fixed.fix.checked_on and fixed.whole.reference.ranges["arg1"][1] > 5
    program = script_of(fixed)["apply"](torch.export.export(model, (X, 5), dynamic_shapes=shapes))
    scaled, *numbers = compiled(program, [-X, torch.tensor(11)])
    assert [each.item() for each in numbers] == pytest.approx(model(-X, 11)[1:])
    torch.testing.assert_close(scaled, -X * 5)


def test_arithmetic_on_numbers_gives_in_tensors_what_it_gives_in_python():
    def computed(whole, real):
        n, x = whole.item(), real.item()
        rounded = math.floor(x), math.ceil(x), torch.sym_int(x)
        return n // 3, n % -7, n / 3, n * x, x % 2.5, torch.sym_max(n, 2), n > x, *rounded

    program = torch.export.export(Calling(computed), (torch.tensor(3), torch.tensor(0.5)))
    in_tensors = transforms.scalar_interface_as_tensors(program).module()

    @given(strategies.integers(-(2**40), 2**40), strategies.floats(-(2**30), 2**30, width=32))
    def holds(n, x):
        inputs = torch.tensor(n), torch.tensor(x)
        assert [each.item() for each in in_tensors(*inputs)] == list(computed(*inputs))

    holds()


def test_none_among_the_results_is_left_out(search, compiled):
    fixed = search(model := Calling(lambda x: (None, x * 2, {"weights": None})), X)
    assert fixed.fix.checked_on and fixed.fix.workarounds[0].notes
    program = script_of(fixed)["apply"](torch.export.export(model, (X,)))
    torch.testing.assert_close(compiled(program, [X]), [X * 2])
