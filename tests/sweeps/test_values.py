"""Sweeps that compare values, and that apply the user's workarounds."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

import pytest

from mlirinspect import InputError, sweep
from mlirinspect.sweeps.views.terminal import sweep_lines
from tests.support import EXAMPLES
from tests.sweeps.support import fine
from tests.workarounds.test_own_script import SWAP

MODEL = "import torch\ndef build(): return torch.nn.Tanh(), (torch.linspace(-2, 2, 6),)"
MANIFEST = """check = true
workarounds = "scripts/all.py"
[[model]]
source = "tanh.py"
range = "input=-3:3"
[[model]]
source = "fine.mlir"
check = false
"""


def test_a_mismatch_fails_the_sweep_and_is_ranked():
    shutil.copy(EXAMPLES / "pixels.py", ".")
    done = sweep(["pixels.py", fine("fine.mlir")], pipelines="linalg", check=True)
    wrong, right = done.results
    assert not done.passed
    assert (wrong.status, wrong.check.matches, right.check.matches) == ("failed", False, True)
    assert (done.blockers[0].cause.kind, done.blockers[0].blocks) == ("mismatch", ("pixels",))
    assert "failed: 1 of 2 runs matched" in [each.plain for each in sweep_lines(done)]
    assert ElementTree.parse(done.junit).find(".//failure").get("type") == "mismatch"
    assert 'aria-label="wrong"' in done.index.read_text()


def test_a_run_that_only_lowered_does_not_stand_for_a_check():
    assert sweep(fine("a.mlir")).results[0].check is None
    assert sweep("a.mlir", check=True).results[0].check.matches


def test_a_changed_script_is_noticed_also_by_a_worker_with_its_own_disk():
    Path("zoo/scripts").mkdir(parents=True)
    Path("zoo/tanh.py").write_text(MODEL)
    Path("zoo/zoo.toml").write_text(MANIFEST)
    fine("zoo/fine.mlir")
    Path("zoo/scripts/all.py").write_text("from edits import apply")
    Path("zoo/scripts/edits.py").write_text(SWAP.format("tanh", "tanh"))
    first = sweep("zoo/zoo.toml")
    assert [each.summary for each in first.results] == ["matches PyTorch", "reaches llvm"]
    assert "input from -3 to 3" in first.results[0].check.tried_on
    shutil.copy(first.path / "sweep.json", "baseline.json")

    Path("zoo/scripts/edits.py").write_text(SWAP.format("tanh", "sigmoid"))
    made = []
    with ThreadPoolExecutor(1) as remote:
        again = sweep(
            "zoo/zoo.toml", baseline="baseline.json", executor=remote, on_result=made.append
        )
    assert [(each.model, each.has_wrong_values) for each in made] == [("tanh", True)]
    assert [each.model for each in again.regressions] == ["tanh"]


@pytest.mark.parametrize(
    ("settings", "options", "said"),
    [
        ("", {"rtol": 0.1}, "--rtol has no effect"),
        ("", {"workarounds": "w.py"}, "applies only to PyTorch models"),
        ("workarounds = 'w.py'", {}, "applies only to PyTorch models"),
        ("range = 'x=3'", {}, "model 1: cannot read --range"),
        ("inputs = 'x.npz'", {"check": True}, "x.npz does not exist"),
        ("[[model]]\nsource = 'hf:a/b'\nno_weights = true", {"check": True}, "b has no weights"),
        ("[[model]]\nsource = 'hf:a/b'\nworkarounds = 'w.py'", {}, "w.py does not exist"),
    ],
)
def test_what_cannot_work_is_refused_before_any_run(settings, options, said):
    Path("zoo.toml").write_text(f"[[model]]\nsource = '{fine('a.mlir')}'\n{settings}")
    with pytest.raises(InputError, match=said):
        sweep("zoo.toml", **options)
    assert not Path("reports").exists()
