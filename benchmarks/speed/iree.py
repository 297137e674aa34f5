"""`lower hf:distilbert/distilgpt2 --pipeline iree`, report included, against IREE alone.

That is a plain export with torch-mlir, followed by `iree-compile`. Then `check` must match.

python -m benchmarks.speed.iree [ROUNDS]
"""

import os
import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import MLIRINSPECT, Targets, cost_of
from mlirinspect.records.iree_flags import as_flags, with_target
from mlirinspect.toolchain.iree.installation import Installation

MODEL = "hf:distilbert/distilgpt2", "--pipeline", "iree"
PLAIN_EXPORT = """
import sys

import torch
from torch_mlir import fx
from transformers import AutoModelForCausalLM

model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2", use_cache=False).eval()
module = fx.export_and_import(model, torch.randint(model.config.vocab_size, (1, 128)))
with open(sys.argv[1], "wb") as file:
    module.operation.write_bytecode(file)
"""


def timed(*commands):
    """Give the wall time and the processor time of these commands, one after the other."""
    before = sum(os.times()[2:4])
    costs = [cost_of(*each) for each in commands]
    if any(cost.status for cost in costs):
        sys.exit(f"a command failed: {commands}")
    return sum(cost.seconds for cost in costs), sum(os.times()[2:4]) - before


def main():
    compiler, ours, stock = Installation.of_packages().compiler.path, [], []
    for _ in range(int(sys.argv[1]) if sys.argv[1:] else 3):
        with tempfile.TemporaryDirectory() as scratch:
            ir, module = Path(scratch, "model.mlirbc"), Path(scratch, "model.vmfb")
            ours.append(timed((*MLIRINSPECT, "lower", *MODEL, "-o", Path(scratch, "run"))))
            compiling = compiler, ir, *as_flags(with_target(())), "-o", module
            stock.append(timed((sys.executable, "-c", PLAIN_EXPORT, ir), compiling))

    targets = Targets()
    for index, what in enumerate(("wall time", "processor time")):
        seconds = [statistics.median(each[index] for each in costs) for costs in (ours, stock)]
        targets.at_most(what, *seconds, 1.2)
    with tempfile.TemporaryDirectory() as run:
        wall, processor = timed((*MLIRINSPECT, "check", *MODEL, "-o", run))
    print(f"check matches, in {wall:.1f} s, with {processor:.1f} s of processor time")
    targets.exit()


if __name__ == "__main__":
    main()
