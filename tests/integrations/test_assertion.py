"""`assert_matches`, as a test suite uses it."""

from pathlib import Path

import pytest
import torch

from mlirinspect import Run, assert_matches
from tests.support import CASES, EXAMPLES


def test_an_assertion_that_holds_leaves_nothing():
    assert assert_matches(torch.nn.Linear(3, 2), torch.ones(1, 3)) is None
    assert not list(Path().iterdir())


def test_wrong_values_show_the_verdict_and_keep_the_run(caplog):
    with pytest.raises(AssertionError) as caught:
        assert_matches(EXAMPLES / "pixels.py", pipeline="linalg", msg="on the nightly build")
    said = str(caught.value)
    assert said.startswith("on the nightly build\n\n")
    assert "error[mismatch]" in said and "image = pixels / 255" in said
    assert f"report: {Path('reports/pixels/report.html')}" in said
    assert not [each for each in caplog.records if each.name == "torch.__trace"]
    run = Run("reports/pixels")
    assert str(run.path / run.blockers[0].repro) in said
    assert (run.path / run.blockers[0].repro).is_file()


def test_a_model_that_does_not_lower_fails_it():
    with pytest.raises(AssertionError, match=r"ERROR\[LEGALIZE\]: TORCH.ATEN.SLICE"):
        assert_matches(CASES / "tosa_roll.mlir", msg=str.upper, output="here")
    assert Run("here").status == "failed"
