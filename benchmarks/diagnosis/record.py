"""Does `record` give a script's own verdict, and what does it add to one that succeeds?

    python -m benchmarks.diagnosis.record verdicts [COUNT]
    python -m benchmarks.diagnosis.record time [REPEATS]

For the verdicts, each seeded script runs twice, in forks of this process so that `op_db` loads
once: plainly, and recorded with every call captured. A verdict counts only if it comes from running
the recorded IR through its passes again, or if the script's export or import failed.
"""

import contextlib
import gc
import os
import random
import resource
import runpy
import statistics
import subprocess
import sys
import time
import warnings
from collections import Counter
from pathlib import Path

from benchmarks.measure import MLIRINSPECT, Targets
from mlirinspect.integrations.inside.hooks import Hooks
from mlirinspect.integrations.recording import RecordingRequest
from mlirinspect.integrations.runs import make_runs
from mlirinspect.integrations.spool import calls_in
from mlirinspect.process import scratch_folder
from mlirinspect.process.ending import Ending

SECONDS = 10
OP_SCRIPT = """
import torch
from benchmarks.diagnosis.buried_ops import Subject, buried, usual_sample
from torch.testing._internal.common_methods_invocations import op_db
from torch_mlir import fx

torch.manual_seed(0)
info = op_db[{index}]
model = buried(Subject(info.op, usual_sample(info)), dynamic={dynamic})
fx.export_and_import(model.module, *model.args, dynamic_shapes=model.dynamic_shapes, **{options})
"""
CHOICES = {
    "output_type": ["torch", "tosa", "tosa", "linalg-on-tensors", "linalg-on-tensors", "stablehlo"],
    "decomposition_table": [None, None, {}],
    "backend_legal_ops": [None, None, None, ["aten.gelu"], ["aten._softmax"]],
    "strict": [False] * 5 + [True],
    "experimental_support_mutation": [False, False, True],
    "import_symbolic_shape_expressions": [False, False, True],
    "allow_non_finites": [True, True, False],
}
TIMED = """
import torch
from torch import nn
from torch_mlir import fx

for _ in range({calls}):
    layers = (each for _ in range({layers}) for each in (nn.Linear({width}, {width}), nn.GELU()))
    fx.export_and_import(nn.Sequential(*layers).eval(), torch.ones(2, {width}), output_type="tosa")
"""
SHAPES = {
    "one small call": {"calls": 1, "layers": 2, "width": 8},
    "200 small calls": {"calls": 200, "layers": 1, "width": 8},
    "one call with 100 MB of weights": {"calls": 1, "layers": 24, "width": 1024},
}


def status_of(script, hooks):
    if not (pid := os.fork()):
        resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS + 1))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        for stream in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        try:
            with hooks:
                runpy.run_path(str(script), run_name="__main__")
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def verdict_of(run):
    if run.findings.flaky or not (run.steps or run.blockers):
        return "not reproduced"
    return "dies" if run.failure and run.failure.kind.ends_process else run.status


def verdicts(count=100):
    warnings.simplefilter("ignore")
    import torch
    from torch.testing._internal.common_methods_invocations import op_db
    from torch_mlir import fx

    import mlirinspect.integrations.inside.recorder  # noqa: F401

    # Each fork would otherwise load what the first export loads.
    for strict in (False, True):
        fx.export_and_import(torch.nn.Linear(1, 1), torch.ones(1), strict=strict)
    gc.freeze()
    chance, tally, differing = random.Random(0), Counter(), 0
    for index in chance.sample(range(len(op_db)), count):
        options = {name: chance.choice(values) for name, values in CHOICES.items()}
        text = OP_SCRIPT.format(index=index, dynamic=chance.random() < 0.25, options=options)
        with scratch_folder() as folder, scratch_folder() as spool:
            (script := folder / "script.py").write_text(text)
            plain = status_of(script, contextlib.nullcontext())
            status = status_of(script, Hooks(spool, keep_all=True))
            request = RecordingRequest(
                "", "record", {"output": folder / "run", "timeout": SECONDS}, False
            )
            runs = make_runs(calls_in(spool), request, Ending.from_status(status))
            found = [verdict_of(run) for run in runs]
        expected = {0: "lowered", 1: "failed"}.get(plain, "dies")
        tally[expected, *(str(run.failure.kind) for run in runs if run.failure)] += 1
        print(f"{tally.total()} of {count}", end="\r", file=sys.stderr, flush=True)
        if status != plain or found != [expected]:
            differing += 1
            why = [run.failure and run.failure.brief for run in runs]
            print(f"{op_db[index].name} {options}: {expected}, but {found} {why}", flush=True)
    for outcome, scripts in tally.most_common():
        print(f"{scripts:4} {', '.join(outcome)}")
    print(f"{count - differing} of {count} scripts have their own verdict (target {count})")
    sys.exit(bool(differing))


def seconds_of(*command):
    """Wall time, and the processor time of all its processes."""
    start, used = time.perf_counter(), sum(os.times()[2:4])
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    return time.perf_counter() - start, sum(os.times()[2:4]) - used


def times(repeats=5):
    targets = Targets()
    for name, shape in SHAPES.items():
        with scratch_folder() as folder, contextlib.chdir(folder):
            Path("script.py").write_text(TIMED.format(**shape))
            commands = (sys.executable, "script.py"), (*MLIRINSPECT, "record", "script.py")
            rounds = [[seconds_of(*each) for each in commands] for _ in range(repeats)]
        for column, clock in enumerate(("wall", "processor")):
            plain, recorded = (
                statistics.median(each[side][column] for each in rounds) for side in (0, 1)
            )
            targets.at_most(f"{name}, {clock} time", recorded, plain, 1.15)
    targets.exit()


if __name__ == "__main__":
    {"verdicts": verdicts, "time": times}[sys.argv[1]](*map(int, sys.argv[2:]))
