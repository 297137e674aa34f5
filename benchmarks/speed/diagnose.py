"""Pinning and reducing against importing the same model, each in a process of its own.

python -m benchmarks.speed.diagnose
"""

import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import mlirinspect
from benchmarks.measure import Targets

MODELS = {
    "t5-small": ("hf:google-t5/t5-small", {"seq_len": 32}),
    "dynamic distilgpt2": ("hf:distilbert/distilgpt2", {"dynamic": "seq"}),
}


class Stopwatch(mlirinspect.Progress):
    """Notes when each phase first reports."""

    def __init__(self):
        self.began = {}

    def status(self, message, done=0, total=0):
        self.began.setdefault(message, time.perf_counter())

    def started(self, run):
        self.status("imported")

    def between(self, first, last):
        start, end = (
            min(at for message, at in self.began.items() if message.startswith(phase))
            for phase in (first, last)
        )
        return end - start


def phases(source, options):
    watch = Stopwatch()
    with tempfile.TemporaryDirectory() as folder:
        run = mlirinspect.lower(source, output=folder, progress=watch, **options)
        assert run.blockers and not run.findings.untried
    return (
        watch.between("loading", "imported"),
        watch.between("repeating the failure", "reducing"),
        watch.between("reducing", "writing the report"),
        len(run.blockers),
    )


def main():
    targets = Targets()
    for name, model in MODELS.items():
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            importing, pinning, reducing, count = fresh.submit(phases, *model).result()
        targets.at_most(f"{name}: pinning {count} blockers", pinning, importing, 1)
        targets.at_most(f"{name}: reducing, replaying and explaining them", reducing, importing, 1)
    targets.exit()


if __name__ == "__main__":
    main()
