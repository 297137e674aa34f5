"""`mlirinspect lower hf:distilbert/distilgpt2`, report included, against stock torch-mlir.

Then `lower RUN`, as after a change to the compiler, against the same passes with nothing captured.

python -m benchmarks.speed.lower [ROUNDS]
"""

import statistics
import sys
import tempfile
from pathlib import Path

import mlirinspect
from benchmarks.measure import MLIRINSPECT, Targets, cost_of
from mlirinspect.records.pipeline import pipeline_text

BARE_PASSES = """
import sys
from torch_mlir import ir, passmanager
from torch_mlir.dialects import torch

with ir.Context() as context:
    torch.register_dialect(context)
    passmanager.PassManager.parse(sys.argv[2]).run(ir.Module.parseFile(sys.argv[1]).operation)
"""


def main():
    ours, stock, again, bare = [], [], [], []
    for _ in range(int(sys.argv[1]) if sys.argv[1:] else 3):
        with tempfile.TemporaryDirectory() as run, tempfile.TemporaryDirectory() as second:
            ours.append(cost_of(*MLIRINSPECT, "lower", "hf:distilbert/distilgpt2", "-o", run))
            again.append(cost_of(*MLIRINSPECT, "lower", run, "-o", second))
            stored = mlirinspect.Run(run)
            pipeline = pipeline_text(stored.manifest.plan.passes)
            bare.append(cost_of(sys.executable, "-c", BARE_PASSES, stored.source_file, pipeline))
        stock.append(cost_of(sys.executable, Path(__file__).with_name("stock.py")))
    if any(cost.status for cost in ours + stock + again + bare):
        sys.exit("a command failed")

    targets = Targets()
    seconds = [statistics.median(cost.seconds for cost in costs) for costs in (ours, stock)]
    targets.at_most("wall time", *seconds, 0.35)
    peaks = [statistics.median(cost.peak_bytes / 1e9 for cost in costs) for costs in (ours, stock)]
    targets.at_most("peak memory", *peaks, 0.4, "GB")
    seconds = [statistics.median(cost.seconds for cost in costs) for costs in (again, bare)]
    targets.at_most("lower RUN, against the bare passes", *seconds, 2)
    targets.exit()


if __name__ == "__main__":
    main()
