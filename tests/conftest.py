import json
import shutil
import signal

import hypothesis
import pytest

import mlirinspect
from mlirinspect.toolchain import Bindings
from tests.support import CASES, EXAMPLES, cli
from tests.sweeps.support import FINE

# A shell's `&` ignores SIGINT, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    """Default runs land in ./reports, which must not be the checkout's."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def toolchain():
    with Bindings() as bindings:
        yield bindings


@pytest.fixture(scope="session")
def mlp_run(tmp_path_factory):
    """examples/mlp.py, lowered to LLVM. Tests share it, so they must not change it."""
    return mlirinspect.lower(EXAMPLES / "mlp.py", output=tmp_path_factory.mktemp("mlp"))


@pytest.fixture(scope="session")
def nightly(tmp_path_factory):
    """A sweep of two models with one blocker, one that lowers, and one that is no IR."""
    folder = tmp_path_factory.mktemp("nightly")
    for name in ("a.mlir", "b.mlir"):
        shutil.copy(CASES / "tosa_roll.mlir", folder / name)
    (folder / "c.mlir").write_text(FINE)
    (folder / "d.mlir").write_text("func.func @main() { <b>not IR</b> }")
    done = cli("sweep", *sorted(folder.iterdir()), "--to", "tosa", "-o", folder / "out", "--json")
    assert done.returncode == 1
    (folder / "printed.json").write_text(done.stdout, "utf-16")
    return mlirinspect.Sweep(folder / "out"), json.loads(done.stdout)
