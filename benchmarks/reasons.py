"""What reasons add to `lower`, in CPU time over all its processes, so that load does not count.

python benchmarks/reasons.py
"""

import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import psutil
from diagnose import MODELS
from measure import Targets

import mlirinspect
from mlirinspect.repro import failing_pass


def cpu_seconds():
    family = psutil.Process(), *psutil.Process().children(recursive=True)
    return sum(sum(each.cpu_times()[:4]) for each in family)


class Meter(mlirinspect.Progress):
    """Reads the total while the workers still live, and times each blocker's reasons."""

    total = reasons = 0.0

    def status(self, message, done=0, total=0):
        if message == "writing the report":
            self.total = cpu_seconds()

    def timed(self, function):
        def timed_function(*arguments):
            start, result = cpu_seconds(), function(*arguments)
            self.reasons += cpu_seconds() - start
            return result

        return timed_function


def cost(source, options):
    meter = Meter()
    failing_pass.with_reasons = meter.timed(failing_pass.with_reasons)
    with tempfile.TemporaryDirectory() as folder:
        run = mlirinspect.lower(source, output=folder, progress=meter, jobs=1, **options)
        for blocker in run.blockers:
            reasons = blocker.reasons and [str(each) for each in blocker.reasons]
            print(f"  {blocker.title}: {reasons}, made by {blocker.made_by}", flush=True)
    return meter.reasons, meter.total - meter.reasons


def main():
    targets = Targets()
    for name, model in MODELS.items():
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            reasons, rest = fresh.submit(cost, *model).result()
        targets.at_most(f"{name}: reasons, against the rest of lower", reasons, rest, 0.2)
    targets.exit()


if __name__ == "__main__":
    main()
