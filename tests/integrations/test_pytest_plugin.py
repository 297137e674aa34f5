"""`pytest --mlirinspect`, in real sessions."""

import re
import subprocess
import sys
from pathlib import Path

import mlirinspect

TESTS = """
import pytest
from torch_mlir.fx import export_and_import
from models import *

def test_expected():
    with pytest.raises(Exception):
        export_and_import(*model(lacks_tosa), output_type="tosa")

def test_cumprod(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    export_and_import(*model(lacks_tosa), output_type="tosa")

def test_subtests(subtests):
    with pytest.raises(Exception) as raised:
        export_and_import(*model(branches))
    with subtests.test("passes"), pytest.raises(Exception):
        export_and_import(*model(lacks_tosa), output_type="tosa")
    raise raised.value

def test_crash():
    export_and_import(*model(crashes_linalg), output_type="linalg-on-tensors")
"""


def session(tests, *flags):
    Path("test_it.py").write_text(tests)
    command = [sys.executable, "-m", "pytest", *flags]
    return subprocess.run(command, capture_output=True, text=True, timeout=900)


def test_with_xdist_failures_and_crashes_get_their_verdicts(with_models):
    printed = session(TESTS, "--mlirinspect", "-n", "1").stdout
    assert "3 failed, 1 passed" in printed
    assert "error[legalize]: torch.aten.cumprod" in printed and "error[crash]" in printed
    reports = sorted(Path("reports/pytest").resolve().glob("*/report.html"))
    assert [each.parent.name for each in reports] == ["test_crash", "test_cumprod", "test_subtests"]
    assert mlirinspect.Run(reports[2].parent).blockers[0].op == "data-dependent branch"
    assert set(re.findall(r"report: (\S+)", printed)) == set(map(str, reports))


def test_a_crash_of_the_session_itself_is_diagnosed(with_models):
    done = session(TESTS, "--mlirinspect", "-k", "crash")
    assert done.returncode < 0 and "error[crash]" in done.stderr
    assert mlirinspect.Run("reports/pytest/session").blockers[0].confirmed


def test_without_the_flag_only_the_plugins_own_file_is_loaded():
    loaded = "[name for name in sys.modules if name.startswith(('mlirinspect.', 'torch'))]"
    printed = session(f"import sys\ndef test_it(): print({loaded})", "-s").stdout
    assert "['mlirinspect.integrations', 'mlirinspect.integrations.pytest_plugin']" in printed
