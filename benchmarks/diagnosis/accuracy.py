"""How often the diagnosis is right, on cases that PyTorch's own test suite chose.

python -m benchmarks.diagnosis.accuracy [KIND...] [--every N] [--cases DIR] [--torch-mlir CHECKOUT]
"""

import argparse
import random
import re
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from multiprocessing import get_context
from pathlib import Path

from benchmarks.diagnosis.reason_checks import print_sample, summarise_reasons
from mlirinspect.api.lowering import make_run
from mlirinspect.api.open_run import OpenRun
from mlirinspect.api.planning.plan import Plan
from mlirinspect.ir import roles
from mlirinspect.ir.generic import parse_generic
from mlirinspect.ir.text import count_ops
from mlirinspect.postconditions import run_checked
from mlirinspect.process import Limits
from mlirinspect.records.blocker import Blocker
from mlirinspect.records.pipeline import SOURCE_STAGE, load_pipeline
from mlirinspect.repro.finish import Depth
from mlirinspect.toolchain import Bindings, Form

PIPELINES = ("tosa", "linalg")
KINDS = ("usual", "any", "dynamic")
TARGET = 0.98
MODEL_LINES = Path(__file__).with_name("buried_ops.py").read_text().splitlines()
SUBJECT_LINE = next(n for n, line in enumerate(MODEL_LINES, 1) if "return self.call(" in line)
LIMITS = Limits(seconds=5)


@dataclass(frozen=True)
class Verdict:
    case: str
    kind: str
    compiler_names_it: bool
    pinned: bool
    confirmed: bool
    blames_innocents: bool
    repro_ops: int | None
    repro_lines: int | None
    seconds: float
    blamed: str
    same_without_reasons: bool | None
    first: Blocker | None = field(repr=False)


@cache
def toolchain():
    return Bindings()


def judge(task):
    """A Verdict if the case fails on its way to linalg, and otherwise what `foreign_ops` gives."""
    file, pipeline, compared = task
    passes = load_pipeline(pipeline).between(SOURCE_STAGE, "linalg").passes
    if not run_checked(toolchain(), file, passes, LIMITS).failure:
        return foreign_ops(file, pipeline)
    case, is_same = name_of(file, pipeline), None
    with diagnosed(file, pipeline) as (run, seconds):
        if random.Random(case).random() < compared:
            with diagnosed(file, pipeline, no_reasons=True) as (unheard, _):
                is_same = without_reasons(run) == without_reasons(unheard)
        return run.failure and verdict_on(case, run, seconds, is_same)


def name_of(file, pipeline):
    return f"{file.parent.name}/{file.stem} ({pipeline})"


@contextmanager
def diagnosed(file, pipeline, **options):
    """This is `lower --to linalg`, without the report and the startup."""
    with tempfile.TemporaryDirectory() as scratch:
        options |= {
            "pipeline": pipeline,
            "to": "linalg",
            "output": scratch,
            "jobs": 1,
            "timeout": 5,
        }
        plan = Plan.of(file, None, options)
        with make_run("lower", plan, toolchain()) as store:
            start = time.perf_counter()
            OpenRun(store, toolchain(), plan).diagnose(Depth.REDUCE)
            seconds, run = time.perf_counter() - start, store.run
        yield run, seconds


def without_reasons(run):
    """All else that was found, down to the digest of each repro.

    The issue quotes the reasons, and a backtrace differs between any two runs of some crashes.
    """
    unheard = {"reasons": None, "made_by": (), "backtrace": ()}
    blockers = [
        replace(each, files=[f for f in each.files if f.role != "issue"], **unheard)
        for each in run.blockers
    ]
    return run.status, run.failure and run.failure.signature, run.findings.untried, blockers


def foreign_ops(file, pipeline):
    """Of a case that is called lowered to LLVM, by a walk that shares no code with that verdict."""
    passes = load_pipeline(pipeline).between(SOURCE_STAGE, None).passes
    outcome = run_checked(toolchain(), file, passes, LIMITS, form=Form.GENERIC)
    if outcome.failure:
        return "leftover" if outcome.failure.kind == "leftover" else "failed"
    return {op.name for op in parse_generic(outcome.ir).walk() if not op.name.startswith("llvm.")}


def summarise_green(results):
    lowered = [each for each in results if isinstance(each, set)]
    foreign = [each for each in lowered if each]
    print(f"called lowered to LLVM: {len(lowered)}; of those with a foreign op: {len(foreign)}")
    leftover, failed = results.count("leftover"), results.count("failed")
    print(f"refused after linalg: {leftover} for an op that was left over, {failed} by a pass")
    return not foreign


def verdict_on(case, run, seconds, same_without_reasons):
    guilty = {each.op for each in run.origins if is_subject(each) and not roles.is_glue(each.op)}
    named = set(re.findall(r"\w+\.[\w.]+", run.failure.message))
    first = run.blockers[0] if run.blockers else None
    repro = (run.path / first.repro).read_text() if first and first.repro else None
    return Verdict(
        case,
        run.failure.kind,
        compiler_names_it=not guilty.isdisjoint(named),
        pinned=bool(first and first.origins and is_subject(first.origins[0])),
        confirmed=bool(first and first.confirmed),
        blames_innocents=any(not any(map(is_subject, each.origins)) for each in run.blockers),
        repro_ops=repro and sum(n for op, n in count_ops(repro).items() if is_work(op)),
        repro_lines=repro and len(repro.partition("{-#")[0].strip().splitlines()) - 2,
        seconds=seconds,
        blamed=f"{first.op}: {first.failure.signature.cause}"
        if first
        else str(run.findings.untried),
        same_without_reasons=same_without_reasons,
        first=first,
    )


def is_subject(origin):
    return origin.line == SUBJECT_LINE and not origin.op.startswith("func.")


def is_work(op):
    return not (roles.is_glue(op) or op.startswith(("func.", "builtin.")) or op.endswith("yield"))


def print_if_missed(task, result):
    if isinstance(result, Verdict):
        is_right = result.pinned and result.confirmed and result.same_without_reasons is not False
        if not is_right or result.blames_innocents or result.repro_ops > 1:
            print(f"miss: {result}", flush=True)
    elif result:
        print(f"after linalg: {name_of(*task[:2])}: {result}", flush=True)
    return result


def summarise(verdicts):
    def share(label, holds):
        count = sum(map(holds, verdicts))
        print(f"{label}: {count} of {len(verdicts)} ({count / len(verdicts):.1%})")
        return count / len(verdicts)

    kinds = sorted({each.kind for each in verdicts})
    print(", ".join(f"{sum(each.kind == kind for each in verdicts)} {kind}" for kind in kinds))
    share("the compiler's message names the op", lambda each: each.compiler_names_it)
    share("pinned", lambda each: each.pinned)
    share("confirmed", lambda each: each.confirmed)
    share("a blocker of innocent ops alone", lambda each: each.blames_innocents)
    both = share("pinned and confirmed", lambda each: each.pinned and each.confirmed)
    same = [each.same_without_reasons for each in verdicts if each.same_without_reasons is not None]
    print(f"the same with reasons off and on: {sum(same)} of {len(same)}")
    for name in ("repro_ops", "repro_lines", "seconds"):
        values = sorted(v for each in verdicts if (v := getattr(each, name)) is not None)
        median, high = statistics.median(values), values[len(values) * 95 // 100]
        print(f"{name}: median {median:.3g}, 95th percentile {high:.3g}, most {values[-1]:.3g}")
    sizes = [each.repro_ops for each in verdicts if each.repro_ops is not None]
    return both >= TARGET and all(same) and statistics.median(sizes) <= 1


def cases_of(kind, folder, every):
    if folder.exists():
        return sorted(folder.glob("*.mlirbc"))[::every]
    from benchmarks.diagnosis.buried_ops import write_cases

    print(f"{write_cases(folder, kind, every)} ops in op_db", flush=True)
    return sorted(folder.glob("*.mlirbc"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=KINDS, help=f"of samples: {', '.join(KINDS)}")
    parser.add_argument("--every", type=int, default=1, help="take only every Nth op")
    parser.add_argument("--cases", type=Path, help="keep the cases here, or reuse those that are")
    parser.add_argument("--jobs", type=int, help="cases at a time")
    parser.add_argument(
        "--compared", type=float, default=1, help="the share to repeat with reasons off"
    )
    parser.add_argument("--torch-mlir", type=Path, help='its source, to check each "no pattern"')
    options, met, every_verdict = parser.parse_args(), [], []
    if not set(options.kinds) <= set(KINDS):
        parser.error(f"the kinds are {', '.join(KINDS)}")
    for kind in options.kinds:
        with tempfile.TemporaryDirectory() as scratch:
            files = cases_of(kind, Path(options.cases or scratch, kind), options.every)
            tasks = [(file, pipeline, options.compared) for file in files for pipeline in PIPELINES]
            with ProcessPoolExecutor(options.jobs, get_context("spawn")) as pool:
                results = list(map(print_if_missed, tasks, pool.map(judge, tasks)))
        verdicts = [each for each in results if isinstance(each, Verdict)]
        print(f"{kind}: {len(files)} ops import; of {len(tasks)} lowerings, {len(verdicts)} fail")
        met += summarise(verdicts), summarise_green(results)
        met.append(summarise_reasons(verdicts, options.torch_mlir))
        every_verdict += verdicts
    print_sample(every_verdict)
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
