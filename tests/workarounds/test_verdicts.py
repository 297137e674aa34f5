"""`fix` says "fixed" only for what it has shown, and a later check holds to the original."""

import pytest
import torch

from mlirinspect import InputError, Run, check, fix
from mlirinspect.progress import Progress
from tests.workarounds.support import Calling

ANGLES = Calling(torch.acos), torch.linspace(-0.9, 0.9, 8)


def test_a_model_that_cannot_be_compared_is_unproved_unless_it_was_not_to_run():
    noisy = Calling(lambda x: torch.nn.functional.dropout(x, 0.5)), torch.ones(8)
    run = fix(*noisy, pipeline="linalg")
    assert run.status == "unproved" and "was not run" in run.manifest.unproved[0]
    assert fix(*noisy, pipeline="linalg", to="llvm").status == "unproved"
    assert fix(*noisy, pipeline="linalg", run_model=False).status == "lowered"


def test_a_pipeline_that_stops_early_still_compares_the_graph():
    differing = Calling(lambda x: x.relu() if torch.compiler.is_exporting() else x * 1)
    assert fix(differing, torch.ones(4), to="torch-backend").status == "unproved"
    assert fix(*ANGLES, to="tosa").status == "lowered"


def test_a_later_check_of_the_run_compares_with_the_original():
    run = fix(*ANGLES, output="fixed")
    assert run.fix.workarounds
    assert check(run, inputs={"arr_0": torch.zeros(8)}).status == "lowered"
    (run.path / "program.private.pt2").unlink()
    with pytest.raises(InputError, match="does not hold the original"):
        check(run.path, inputs={"arr_0": torch.zeros(8)})


def test_a_fix_that_is_stopped_is_unproved():
    class Stopping(Progress):
        def status(self, message, *_):
            if "fresh process" in message:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fix(*ANGLES, output="run", progress=Stopping())
    assert Run("run").status == "unproved"
