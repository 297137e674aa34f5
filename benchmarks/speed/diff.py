"""Diffing every step against capturing it, how that grows, and how much can be traced.

python -m benchmarks.speed.diff
"""

import tempfile
import time
from itertools import pairwise
from pathlib import Path

import transformers

from benchmarks.measure import Targets
from mlirinspect.api.lowering import make_run
from mlirinspect.api.planning.plan import Plan
from mlirinspect.compare import History, summarise
from mlirinspect.ir.lines.syntax import Role
from mlirinspect.toolchain import Bindings

MODEL = "distilbert/distilgpt2"


def capture(source, **options):
    """A run, and the time from its source being imported to its last step being stored."""
    starts = []
    with (
        Bindings() as toolchain,
        make_run(
            "lower",
            Plan.of(source, None, options),
            toolchain,
            before_capture=lambda _: starts.append(time.perf_counter()),
        ) as store,
    ):
        return store.run, time.perf_counter() - starts[0]


def diff_all(run):
    """The wall time to read, diff and sum up every step, and the CPU time for each op."""
    wall, cpu, history, ops = time.perf_counter(), time.process_time(), History(run), 0
    for before, step in pairwise(run.steps):
        if step.changed:
            summarise(history.diff(before, step))
            ops += step.ops
    return time.perf_counter() - wall, (time.process_time() - cpu) / ops


def traced(run):
    """The origins with a line and a module, for each op of the last step that is no constant."""
    history, last = History(run), run.steps[-1]
    placed = {each.id: each for each in run.origins if each.line and each.module is not None}
    ops = zip(history.origins(last), history.listing(last).has_role(Role.OP), strict=True)
    return [[placed[each] for each in ids if each in placed] for ids, is_op in ops if is_op]


def main(folder):
    targets = Targets()
    run, captured = capture(f"hf:{MODEL}", output=folder / "small")
    seconds, for_each_op = diff_all(run)
    targets.at_most(f"diffing {len(run.steps) - 1} steps, against capturing", seconds, captured, 1)

    found = traced(run)
    targets.at_most("ops with no line and module", found.count([]), len(found), 0.05, unit="ops")
    paths = {origin.module for origins in found for origin in origins}
    print("layers told apart:", *sorted({path.split(".")[2] for path in paths if ".h." in path}))

    # Ten times the ops, and narrow, since the weights' size has no bearing on the text's.
    config = transformers.AutoConfig.from_pretrained(MODEL, n_layer=72, n_embd=48)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder / "deep")
    deep, _ = capture(f"hf:{folder / 'deep'}", output=folder / "large")
    targets.at_most(
        f"CPU time for each op at {deep.steps[-1].ops / run.steps[-1].ops:.1f} times the size",
        diff_all(deep)[1] * 1e6,
        for_each_op * 1e6,
        1.5,
        unit="us",
    )
    targets.exit()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
