"""How often the diagnosis is right through IREE, on the cases of the accuracy benchmark.

python -m benchmarks.diagnosis.iree [TARGET...] [--sample N] [--seed N] [--kind KIND] [--cases DIR]
"""

import argparse
import random
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from multiprocessing import get_context
from pathlib import Path

from benchmarks.diagnosis.accuracy import KINDS, TARGET, cases_of, is_subject, verdict_on
from mlirinspect.api.lowering import make_run
from mlirinspect.api.open_run import OpenRun
from mlirinspect.api.planning.plan import Plan
from mlirinspect.records.origin import ids_in
from mlirinspect.repro.finish import Depth

FLAGS = {"cpu": None, "O3": "--iree-opt-level=O3", "vulkan": "--iree-hal-target-device=vulkan"}


@cache
def toolchain_at(location):
    return location.open()


def judge(task):
    """If the case fails, give its verdict, and whether IREE's first error has the right line."""
    file, target = task
    with tempfile.TemporaryDirectory() as scratch:
        options = {"pipeline": "iree", "iree_flags": FLAGS[target], "jobs": 1, "timeout": 20}
        plan = Plan.of(file, None, options | {"output": scratch})
        toolchain = toolchain_at(plan.compiler)
        if not toolchain.run(file, plan.stages(toolchain).passes, plan.limits).failure:
            return None
        with make_run("lower", plan, toolchain) as store:
            start = time.perf_counter()
            # Reducing further changes neither the line nor whether the repro is confirmed.
            OpenRun(store, toolchain, plan).diagnose(Depth.PIN, root_causes=False)
            seconds, run = time.perf_counter() - start, store.run
        if not run.failure:
            return None
        verdict = verdict_on(f"{file.stem} ({target})", run, seconds, None)
        if not (verdict.pinned and verdict.confirmed) or verdict.blames_innocents:
            print(f"miss: {verdict}", flush=True)
        return verdict, any(is_subject(run.origins[n]) for n in ids_in(run.failure.location)[:1])


def summarise(target, results):
    failing = list(filter(None, results))
    print(f"{target}: {len(failing)} of {len(results)} cases fail")

    def share(label, holds):
        count = sum(holds(*each) for each in failing)
        print(f"  {label}: {count} ({count / max(len(failing), 1):.1%})", flush=True)
        return count

    share("IREE's first error names the op", lambda verdict, _: verdict.compiler_names_it)
    share("IREE's first error has the line", lambda _, has_line: has_line)
    share("a blocker of innocent ops alone", lambda verdict, _: verdict.blames_innocents)
    right = share("pinned and confirmed", lambda verdict, _: verdict.pinned and verdict.confirmed)
    return right >= TARGET * len(failing)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=[*FLAGS], help=", ".join(FLAGS))
    parser.add_argument("--kind", choices=KINDS, default=KINDS[0], help="of samples")
    parser.add_argument("--every", type=int, default=1, help="export only every Nth op")
    parser.add_argument("--sample", type=int, help="take this many of the cases, at random")
    parser.add_argument("--seed", type=int, default=0, help="for the sample")
    parser.add_argument("--cases", type=Path, help="keep the cases here, or reuse those that are")
    parser.add_argument("--jobs", type=int, help="cases at a time")
    options = parser.parse_args()
    if not set(options.targets) <= set(FLAGS):
        parser.error(f"the targets are {', '.join(FLAGS)}")
    with (
        tempfile.TemporaryDirectory() as scratch,
        ProcessPoolExecutor(options.jobs, get_context("spawn")) as pool,
    ):
        files = cases_of(options.kind, Path(options.cases or scratch, options.kind), options.every)
        # A larger sample begins with the smaller one.
        sample = random.Random(options.seed).sample(files, len(files))[: options.sample]
        print(f"{len(sample)} of the {len(files)} ops that import", flush=True)
        met = [
            summarise(target, list(pool.map(judge, [(file, target) for file in sample])))
            for target in options.targets
        ]
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
