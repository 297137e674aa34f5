"""What a compiler must be able to do, and how one is found."""

import os
from pathlib import Path

from mlirinspect.api.lowering import make_run
from mlirinspect.api.open_run import OpenRun
from mlirinspect.api.planning.plan import Plan
from mlirinspect.process import Limits
from mlirinspect.process.interpreter import Interpreter
from mlirinspect.records.pipeline import Pass
from mlirinspect.repro.finish import Depth
from mlirinspect.toolchain import Bindings, CompilerLocation, Toolchain
from mlirinspect.toolchain.opt.program import torch_mlir_folder
from tests.support import CASES


class WholeStages(Toolchain):
    """The real compiler, with none of the optional abilities."""

    def __init__(self):
        self._wheel = Bindings()
        self.worker = self._wheel.worker

    def versions(self):
        return {}

    def fingerprint(self):
        return "whole stages"

    def ingest(self, *arguments):
        return self._wheel.ingest(*arguments)

    def results(self, *arguments):
        return self._wheel.results(*arguments)

    def clone(self):
        return WholeStages()

    def close(self):
        self._wheel.close()


def test_a_compiler_that_only_runs_stages_gets_its_blockers_pinned():
    plan = Plan.of(CASES / "tosa_roll.mlir", None, {"to": "tosa"})
    with WholeStages() as toolchain, make_run("lower", plan, toolchain) as store:
        OpenRun(store, toolchain, plan).diagnose(Depth.REDUCE)
        run = store.run
    assert run.steps[-1].pass_name == "torch-backend-to-tosa-backend-pipeline"
    assert [each.op for each in run.blockers[0].origins] == ["torch.aten.roll"]
    assert run.blockers[0].confirmed


def test_two_installations_work_side_by_side(toolchain):
    Path("other/torch_mlir-1.2.3.dist-info").mkdir(parents=True)
    Path("other/torch_mlir-1.2.3.dist-info/METADATA").write_text("Name: torch-mlir\nVersion: 1.2.3")
    Path("other/torch_mlir").symlink_to(torch_mlir_folder())
    path = os.pathsep.join([str(Path("other").absolute()), os.environ.get("PYTHONPATH", "")])
    with CompilerLocation(Interpreter(environment=(("PYTHONPATH", path),))).open() as other:
        assert other.versions()["torch-mlir"] == "1.2.3" != toolchain.versions()["torch-mlir"]
        assert other.fingerprint() != toolchain.fingerprint()
        assert not other.run("module {}", [Pass("cse")], Limits()).failure
        assert other.native_opt([Pass("cse")]).is_relative_to(Path("other").absolute())
