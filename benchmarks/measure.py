"""What the benchmarks share. Each target is a ratio between two things measured in one run."""

import contextlib
import itertools
import subprocess
import sys
import time
from dataclasses import dataclass

import psutil

MLIRINSPECT = (sys.executable, "-m", "mlirinspect")


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_bytes: int
    status: int


def cost_of(*command) -> Cost:
    """Wall time, and the peak of the resident memory summed over all its processes."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(
        list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    for sample in itertools.takewhile(lambda _: process.poll() is None, itertools.count()):
        with contextlib.suppress(psutil.Error):
            # Listing children scans all of /proc, which would take a core from the command.
            if sample % 10 == 0:
                family = (process, *process.children(recursive=True))
            peak = max(peak, sum(each.memory_info().rss for each in family if each.is_running()))
        time.sleep(0.05)
    return Cost(time.perf_counter() - start, peak, process.returncode)


class Targets:
    """Prints each ratio beside its target, and ends with status 1 if any was missed."""

    def __init__(self):
        self._missed = False

    def at_most(self, what, value, baseline, ratio, unit="s"):
        met = value <= ratio * baseline
        self._missed |= not met
        print(
            f"{what}: {value:.2f} {unit} against {baseline:.2f} {unit}, "
            f"ratio {value / baseline:.2f} (target {ratio}): {'met' if met else 'MISSED'}"
        )

    def exit(self):
        sys.exit(int(self._missed))
