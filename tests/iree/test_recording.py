"""Recording the calls of `iree.compiler` and of turbine."""

import iree.compiler
import pytest
import torch
from iree.turbine import aot
from torch_mlir import fx

import mlirinspect
from tests.iree.support import VULKAN


class Hashed(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = torch.nn.Parameter(torch.rand(3))

    def forward(self, ids, buckets):
        hashed = ids % buckets
        return hashed * self.scale


INPUTS = torch.tensor([4, 5, 6]), torch.tensor([2, 3, 4])


def test_text_without_locations_gets_its_lines_from_the_export():
    with mlirinspect.recording(diagnose=False) as recording:
        text = str(fx.export_and_import(Hashed(), *INPUTS))
        with pytest.raises(iree.compiler.CompilerToolError):
            iree.compiler.compile_str(text, extra_args=[VULKAN, "--mlir-timing"])
    [run] = recording.failed
    assert (run.name, run.failure.pass_name) == ("Hashed", "iree-spirv-emulate-i64")
    assert run.manifest.options.iree_flags == VULKAN
    assert "hashed = ids % buckets" in {each.source for each in run.origins}
    assert run.program_file.exists()


def test_turbines_external_parameters_are_not_blamed():
    aot.externalize_module_parameters(model := Hashed())
    with mlirinspect.recording(diagnose=False) as recording:
        exported = aot.export(model, args=INPUTS)
        assert exported.compile(save_to=None).map_memory()
        with pytest.raises(RuntimeError):
            aot.export(model, args=INPUTS).compile(save_to=None, target_backends="vulkan-spirv")
    assert [each.status for each in recording.runs] == [*["lowered"] * 3, "failed"]
    run = mlirinspect.pin(recording.runs[-1])
    [blocker] = run.blockers
    assert "util.global" in run.step(0).op_counts
    assert (blocker.origins[0].source, blocker.confirmed) == ("hashed = ids % buckets", True)
