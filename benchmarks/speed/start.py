"""Commands that people run many times an hour, against the least that any tool could take.

python -m benchmarks.speed.start [ROUNDS]
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.measure import MLIRINSPECT, Targets

SMALL = Path(__file__).parents[2] / "examples" / "slice_negative.mlir"
IMPORT = (sys.executable, "-c", "import torch_mlir.ir")


def seconds_of(command, status):
    start = time.perf_counter()
    done = subprocess.run(command, capture_output=True)
    assert done.returncode == status, done.stderr
    return time.perf_counter() - start


def main(run):
    cases = {
        "lower on a small file": ((*MLIRINSPECT, "lower", SMALL, "-o", run, "--force"), 1, 4),
        "--help": ((*MLIRINSPECT, "--help"), 0, 1.5),
        "show RUN": ((*MLIRINSPECT, "show", run), 0, 1.5),
    }
    targets = Targets()
    for what, (command, status, ratio) in cases.items():
        rounds = range(int(sys.argv[1]) if sys.argv[1:] else 9)
        pairs = [(seconds_of(command, status), seconds_of(IMPORT, 0)) for _ in rounds]
        medians = map(statistics.median, zip(*pairs, strict=True))
        targets.at_most(f"{what}, against importing torch_mlir.ir", *medians, ratio)
    targets.exit()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch)
