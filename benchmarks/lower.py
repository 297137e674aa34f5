"""`mlirinspect lower hf:distilbert/distilgpt2`, report included, against stock torch-mlir.

python benchmarks/lower.py [ROUNDS]
"""

import statistics
import sys
import tempfile
from pathlib import Path

from measure import MLIRINSPECT, Targets, cost_of


def main():
    ours, stock = [], []
    for _ in range(int(sys.argv[1]) if sys.argv[1:] else 3):
        with tempfile.TemporaryDirectory() as run:
            ours.append(cost_of(*MLIRINSPECT, "lower", "hf:distilbert/distilgpt2", "-o", run))
        stock.append(cost_of(sys.executable, Path(__file__).with_name("stock.py")))
    if any(cost.status for cost in ours + stock):
        sys.exit("a command failed")

    targets = Targets()
    seconds = [statistics.median(cost.seconds for cost in costs) for costs in (ours, stock)]
    targets.at_most("wall time", *seconds, 0.8)
    peaks = [statistics.median(cost.peak_bytes / 1e9 for cost in costs) for costs in (ours, stock)]
    targets.at_most("peak memory", *peaks, 0.6, "GB")
    targets.exit()


if __name__ == "__main__":
    main()
