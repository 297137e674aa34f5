import hypothesis
import pytest

import mlirinspect
from mlirinspect.toolchain import Bindings
from tests.support import EXAMPLES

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
