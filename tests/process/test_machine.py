"""The defaults follow what this process may use, not what the host has."""

import os
import subprocess
import sys

import proclimits
import pytest

from mlirinspect.process import Limits, machine


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="there is no affinity here")
def test_cores_follow_the_affinity():
    code = (
        "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]);"
        "from mlirinspect.process.machine import usable_cores; print(usable_cores())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "1\n"


@pytest.fixture
def in_a_container(monkeypatch):
    """A test cannot make a cgroup, so this stands in for what the library would read from one."""
    budget = proclimits.MemoryBudget(limit=1 << 30, used=0, available=1 << 30)
    monkeypatch.setattr(proclimits, "get_memory_budget", lambda: budget)
    monkeypatch.setattr(proclimits, "get_cpu_limit", lambda: 0.25)
    for name in ("usable_cores", "usable_memory"):
        getattr(machine, name).cache_clear()
    yield
    for name in ("usable_cores", "usable_memory"):
        getattr(machine, name).cache_clear()


def test_cores_and_memory_follow_the_cgroup(in_a_container):
    assert (machine.usable_cores(), Limits().memory_bytes) == (1, 1 << 29)
