"""Sweeps of real models and IR files, on local processes."""

import shutil
import signal
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import psutil
import pytest

import mlirinspect
from mlirinspect import InputError, Run
from mlirinspect.sweeps import Sweep, sweep
from tests.support import CASES, EXAMPLES, MLIRINSPECT, cli
from tests.sweeps.support import FINE, fine, wait_for

MODELS = """import ctypes, os, torch

class Crashes(torch.nn.Module):
    def forward(self, x):
        ctypes.string_at(0)

def crashes():
    return Crashes(), (torch.ones(2),)

def quits():
    os._exit(0)

def heavy():
    with open("built.log", "a") as log:
        log.write("built")
    return torch.nn.Linear(1024, 1024), (torch.ones(1, 1024),)
"""


def test_one_blocker_of_two_models_is_listed_once(nightly):
    _, printed = nightly
    assert printed["counts"] == {"lowered": 1, "failed": 2, "error": 1, "pending": 0}
    [blocker] = printed["blockers"]
    assert (blocker["op"], blocker["pass"]) == ("torch.aten.slice.Tensor", "convert-torch-to-tosa")
    assert blocker["blocks"] == blocker["unblocks"] == ["a", "b"]
    assert "slice.Tensor" in Path(blocker["repro"]).read_text()
    assert Run(printed["results"][2]["run"]).status == "lowered"


def test_operators_are_ranked_apart_and_with_their_reasons():
    done = cli("sweep", CASES / "verdicts/three_operators.mlir", EXAMPLES / "slice_negative.mlir")
    ranked = {each.cause.op: each for each in Sweep("reports/sweep").blockers}
    assert sum(op.startswith('torch.operator "') for op in ranked) == 3
    [reason] = ranked["torch.aten.slice.Tensor"].reasons
    assert "zero-sized dimension" in reason and reason[:100] in " ".join(done.stdout.split())


def test_junit_has_a_case_for_each_run(nightly):
    root = ElementTree.parse(nightly[0].junit).getroot()
    assert [root.get(name) for name in ("tests", "failures", "errors")] == ["4", "2", "1"]
    assert "slice.Tensor" in root.find(".//testcase[@name='a']/failure").get("message")


def test_only_regressions_fail_against_a_baseline(nightly):
    baseline = nightly[0].path.parent / "printed.json"
    Path("d.mlir").write_text("still no IR")
    better = cli("sweep", fine("a.mlir"), "d.mlir", "--to", "tosa", "--baseline", baseline)
    assert better.returncode == 0
    assert "fix: a (tosa) reaches tosa; was: fails in convert-torch-to-tosa" in better.stdout

    shutil.copy(CASES / "tosa_roll.mlir", "c.mlir")
    arguments = "--to", "tosa", "--baseline", nightly[0].path, "--junit", "ci/junit.xml"
    worse = cli("sweep", "a.mlir", "c.mlir", "d.mlir", *arguments)
    assert worse.returncode == 1
    assert "regression: c (tosa) fails in convert-torch-to-tosa" in worse.stdout
    root = ElementTree.parse("ci/junit.xml").getroot()
    assert [root[0].get(name) for name in ("failures", "errors", "skipped")] == ["1", "0", "1"]
    assert root.attrib.keys() == {"name", "tests", "time", "failures", "errors"}


def test_a_baseline_that_could_show_nothing_is_refused(nightly):
    with pytest.raises(InputError, match="no run in common"):
        sweep(fine("other.mlir"), baseline=nightly[0])
    with pytest.raises(InputError, match="overwrite its baseline"):
        sweep(fine("a.mlir"), baseline=nightly[0].path, output=nightly[0].path)


def test_a_model_that_kills_its_process_stops_no_other():
    Path("zoo.py").write_text(MODELS)
    sources = ["zoo.py:crashes", "zoo.py:quits", "zoo.py:heavy"]
    done = sweep(sources, pipelines=["tosa", "linalg"], to="torch-backend")
    runs = {each.key: Run(done.path / each.folder) for each in done.results}
    for pipeline in ("tosa", "linalg"):
        crash = runs["zoo-crashes", pipeline].failure
        assert (crash.kind, crash.signal) == ("import", "SIGSEGV")
        assert (crash.frames[0].file, crash.frames[0].line) == ("zoo.py", 5)
        assert "exited with status 0" in runs["zoo-quits", pipeline].failure.message
        assert runs["zoo-heavy", pipeline].status == "lowered"
    assert all(run.manifest.pipeline.name == key[1] for key, run in runs.items())
    assert all(run.report.exists() for run in runs.values())

    assert Path("built.log").read_text() == "built"
    heavy = runs["zoo-heavy", "linalg"]
    assert heavy.source_file.stat().st_size < 10_000
    again = mlirinspect.lower(heavy, to="linalg")
    assert again.status == "lowered"
    assert again.steps[0].op_counts == heavy.steps[0].op_counts


def test_a_run_that_takes_too_long_is_ended():
    [result] = sweep(fine("slow.mlir"), run_timeout=0.01).results
    assert result.status == "error"
    assert "--run-timeout" in result.summary


def test_an_interrupted_sweep_goes_on_where_it_stopped():
    sources = [fine(f"{name}.mlir") for name in "abc"]
    command = [*MLIRINSPECT, "sweep", *sources, "--to", "torch-backend", "-j", "1", "-o", "out"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        wait_for(Path("out/.work/b/0").exists)
        family = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal.SIGINT)
        assert "same command goes on" in process.stderr.read()
    assert process.returncode == 130
    wait_for(lambda: not any(map(is_alive, family)))
    assert [each.status for each in Sweep("out").results] == ["lowered", "pending", "pending"]

    with Path("out/results.jsonl").open("a") as journal:
        journal.write('\n{"model": "b", "sou')
    made = []
    done = sweep(sources, to="torch-backend", output="out", on_result=made.append)
    assert sorted(each.model for each in made) == ["b", "c"]
    assert done.passed

    Path("b.mlir").write_text(FINE.replace("tanh", "exp"))
    made.clear()
    sweep(sources, to="torch-backend", output="out", on_result=made.append)
    assert [each.model for each in made] == ["b"]


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_script_needs_no_main_guard():
    call = f"print(sweep({fine('a.mlir')!r}, to='torch-backend').status)"
    Path("script.py").write_text(f"from mlirinspect.sweeps import sweep\n{call}")
    assert subprocess.check_output([sys.executable, "script.py"], text=True) == "lowered\n"


def test_a_folder_of_other_files_is_left_alone():
    Path("mine").mkdir()
    Path("mine/index.html").write_text("mine")
    with pytest.raises(InputError, match="is not a sweep"):
        sweep(fine("a.mlir"), output="mine", force=True)
    assert [each.read_text() for each in Path("mine").iterdir()] == ["mine"]
