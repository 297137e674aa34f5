"""Sweeps on a real Dask cluster, whose workers have other working directories than ours."""

import contextlib
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import distributed
import pytest

from mlirinspect import InputError, Run, SetupError, Sweep
from mlirinspect.sweeps import sweep
from mlirinspect.sweeps.dependencies import source_files
from mlirinspect.sweeps.models import SweptModel
from tests.support import CASES
from tests.sweeps.support import fine, wait_for

PRIVATE = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


@pytest.fixture
def cluster(tmp_path_factory):
    """A client of a scheduler without workers, and a function that starts one by name."""
    with contextlib.ExitStack() as stack:

        def start(kind, *arguments):
            home = tmp_path_factory.mktemp(kind)
            command = [sys.executable, "-m", "dask", kind, *PRIVATE, *arguments]
            process = subprocess.Popen(command, cwd=home)
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process

        file = tmp_path_factory.mktemp("cluster") / "scheduler.json"
        start("scheduler", "--port", "0", "--scheduler-file", file)
        wait_for(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        address = json.loads(file.read_text())["address"]
        plain = "--no-nanny", "--nthreads", "1", "--local-directory", "."
        client = stack.enter_context(distributed.Client(address, set_as_default=False))
        yield client, lambda name: start("worker", address, *plain, "--name", name)


ASIN = """import torch

class Model(torch.nn.Module):
    def forward(self, x):
        return x.asin()

def build():
    return Model(), (torch.linspace(-0.9, 0.9, 5),)
"""


def test_a_sweep_gives_up_without_workers_and_then_goes_on_and_fixes(cluster):
    client, start_worker = cluster
    Path("asin.py").write_text(ASIN)
    sources = ["asin.py", CASES / "tosa_roll.mlir", fine("a.mlir")]
    sweep(sources[2:], output="out")
    on_the_cluster = partial(sweep, sources, output="out", scheduler=client.scheduler.address)
    with pytest.raises(SetupError, match=r"no worker for 0\.1 s\n.*--worker-timeout"):
        on_the_cluster(worker_timeout=0.1)
    assert [each.status for each in Sweep("out").results] == ["pending", "pending", "lowered"]

    start_worker("late")
    made = []
    done = on_the_cluster(fix=True, on_result=made.append)
    assert len(made) == 2 and not done.passed
    assert [each.fix and each.fix.status for each in done.results] == ["fixed", "fixed", None]
    fix, _ = (each.fix for each in done.worked_around)
    assert fix.matches and "asin" in fix.workarounds[0]
    assert "def apply" in (done.path / fix.folder / fix.script).read_text()
    assert on_the_cluster(fix=True, on_result=made.append).results == done.results
    assert len(made) == 2


def test_a_sweep_survives_the_death_of_a_worker(cluster):
    client, start_worker = cluster
    workers = {name: start_worker(name) for name in "ab"}
    client.wait_for_workers(2, timeout=300)
    Path("mine.toml").write_text('[[stage]]\ninclude = "first.toml"')
    Path("first.toml").write_text('[[stage]]\nname = "tidy"\npasses = ["canonicalize"]')
    sources = [fine("a.mlir"), fine("b.mlir"), CASES / "tosa_roll.mlir"]
    Path("zoo.toml").write_text(
        f"to = 'tosa'\n[[model]]\nsource = '{sources[2]}'\n"
        + "".join(
            f"[[model]]\nsource = '{each}'\npipelines = ['mine.toml']\nto = 'tidy'\n"
            for each in sources[:2]
        )
    )
    known = client.scheduler_info()["workers"].values()
    [disk] = [Path(each["local_directory"]) for each in known if each["name"] == "a"]
    with ThreadPoolExecutor() as thread:
        sweeping = thread.submit(sweep, "zoo.toml", scheduler=client.scheduler.address)
        wait_for(lambda: sweeping.done() or any(disk.glob("mlirinspect-*/runs/0")))
        assert not sweeping.done(), sweeping.result()
        workers["a"].kill()
        done = sweeping.result(timeout=600)

    assert len(client.nthreads()) == 1
    assert [(*each.key, each.status) for each in done.results] == [
        ("tosa_roll", "tosa", "failed"),
        ("a", "mine", "lowered"),
        ("b", "mine", "lowered"),
    ]
    run = Run(done.path / done.results[0].folder)
    assert run.report.exists()
    assert "slice.Tensor" in (run.path / run.blockers[0].repro).read_text()


def test_a_malformed_address_is_refused():
    with pytest.raises(InputError, match="tcp://HOST:PORT"):
        sweep(fine("a.mlir"), scheduler="127.0.0.1:port")


def test_any_executor_will_do():
    with ThreadPoolExecutor(1) as executor:
        done = sweep(fine("a.mlir"), to="torch-backend", executor=executor)
    assert Run(done.path / done.results[0].folder).origins[-1].file == "a.mlir"


def test_a_script_takes_along_what_it_imports():
    files = {
        "model.py": "import torch, layers\ndef build():\n    from blocks.deep import x",
        "layers.py": "import model",
        "blocks/deep.py": "import sizes",
        "sizes.py": "",
        "data/table.bin": "",
        "unrelated.py": "",
    }
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    found = source_files(SweptModel("model.py:build", files=(Path("data"),)))
    assert {each.as_posix() for each in found} == files.keys() - {"unrelated.py"}
