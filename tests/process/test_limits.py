"""A time limit counts only the time that the child had."""

import signal
import subprocess
import sys
import time

import pytest

from mlirinspect.process import Limits, run_program
from mlirinspect.records.failure import Kind

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="it takes SIGSTOP")

WAITS_FOR_A_FILE = """
from mlirinspect.process import Limits, run_program
script = "touch started; until [ -e go ]; do sleep 0.05; done"
print(run_program(["sh", "-c", script], Limits(seconds=2)).ending.description)
"""


def test_a_pause_of_the_parent_is_not_counted(tmp_path):
    with subprocess.Popen([sys.executable, "-c", WAITS_FOR_A_FILE], stdout=-1) as parent:
        while not (tmp_path / "started").exists():
            time.sleep(0.01)
        time.sleep(0.1)
        parent.send_signal(signal.SIGSTOP)
        time.sleep(2.2)
        parent.send_signal(signal.SIGCONT)
        time.sleep(0.2)
        (tmp_path / "go").touch()
        assert parent.stdout.read() == b"exited with status 0\n"


def test_a_pause_of_the_child_is_not_counted():
    script = "(sleep 1.5; kill -CONT $$) & kill -STOP $$"
    assert run_program(["sh", "-c", script], Limits(seconds=1)).ending.status == 0


def test_a_child_that_only_waits_still_runs_out_of_time():
    assert run_program(["sleep", "60"], Limits(seconds=0.3)).ending.kind is Kind.TIMEOUT
