"""Sweeps on a real Dask cluster, whose workers have other working directories than ours."""

import contextlib
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import distributed
import pytest

from mlirinspect import InputError, Run
from mlirinspect.sweeps import sweep
from mlirinspect.sweeps.inputs import source_files
from mlirinspect.sweeps.models import Model
from tests.support import CASES
from tests.sweeps.support import fine, wait_for

PRIVATE = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


@pytest.fixture
def cluster(tmp_path_factory):
    """A client, and the workers' processes by name."""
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
        workers = {name: start("worker", address, *plain, "--name", name) for name in "ab"}
        client = stack.enter_context(distributed.Client(address, set_as_default=False))
        client.wait_for_workers(2, timeout=300)
        yield client, workers


def test_a_sweep_survives_the_death_of_a_worker(cluster):
    client, workers = cluster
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
    found = source_files(Model("model.py:build", files=(Path("data"),)))
    assert {each.as_posix() for each in found} == files.keys() - {"unrelated.py"}
