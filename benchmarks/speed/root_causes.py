"""Reasons and root causes add little to `lower`, not counting a new export.

python -m benchmarks.speed.root_causes [models] [ir]

Each source is lowered in a fresh process, with one job. Times are the processor time of that
process and its workers, so that other load on the machine does not count.
"""

import contextlib
import multiprocessing
import sys
import tempfile
from collections import Counter
from pathlib import Path

import psutil

import mlirinspect
from benchmarks.measure import Targets
from mlirinspect.api import diagnosing
from mlirinspect.diagnose.root_causes.reimport import InModel
from mlirinspect.repro import failing_pass
from mlirinspect.sources.model import ModelSource
from mlirinspect.views.root_causes import descriptions

ROOT = Path(__file__).parents[2]
MODELS = [("hf:google-t5/t5-small", {}), ("hf:distilbert/distilgpt2", {"dynamic": "seq"})]
SMALL_IR = [
    "tests/cases/tosa_roll.mlir",
    "tests/cases/tosa_slice_negative_dynamic.mlir",
    "examples/index_dynamic.mlir",
]


def processor_seconds():
    own, total = psutil.Process(), 0.0
    for each in (own, *own.children(recursive=True)):
        with contextlib.suppress(psutil.Error):
            total += sum(each.cpu_times()[:4])
    return total


def measure(source, options):
    spent, open_parts = Counter(), []

    def charge(owner, name, part):
        """Time that is spent in a part within another is taken off the outer one."""
        function = getattr(owner, name)

        def timed(*args, **kwargs):
            if part == "export" and not open_parts:
                return function(*args, **kwargs)
            start = processor_seconds()
            open_parts.append(part)
            result = function(*args, **kwargs)
            seconds = processor_seconds() - start
            spent[open_parts.pop()] += seconds
            spent.subtract(dict.fromkeys(open_parts[-1:], seconds))
            return result

        setattr(owner, name, timed)

    charge(failing_pass, "with_reasons", "reasons")
    charge(diagnosing, "root_causes", "root causes")
    for owner, name in ((InModel, "of"), (ModelSource, "load"), (ModelSource, "close")):
        charge(owner, name, "export")
    with tempfile.TemporaryDirectory() as folder:
        run = mlirinspect.lower(source, output=folder, jobs=1, **options)
        return spent, processor_seconds() - spent.total(), descriptions(run.findings)


if __name__ == "__main__":
    targets = Targets()
    parts = {"models": MODELS, "ir": [(ROOT / each, {}) for each in SMALL_IR]}
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for source, options in (each for part in sys.argv[1:] or parts for each in parts[part]):
            spent, rest, causes = pool.apply(measure, (source, options))
            name, times = Path(source).name, (f"{k} {v:.2f} s" for k, v in spent.items())
            print(f"{name}: {', '.join(times)}, the rest {rest:.2f} s", *causes, sep="\n  ")
            if (source, options) in MODELS:
                targets.at_most(name, spent["reasons"] + spent["root causes"], rest, 0.2)
    targets.exit()
