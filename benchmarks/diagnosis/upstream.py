"""How many reasons over `op_db` get a line of C++, and whether upstream's suite takes our tests.

python -m benchmarks.diagnosis.upstream CHECKOUT [--every N] [--cases DIR]

Unlike mlirinspect itself, this runs the checkout's test framework, which needs `multiprocess`.
"""

import argparse
import contextlib
import os
import random
import sys
import tempfile
import types
from collections import Counter
from dataclasses import replace
from pathlib import Path

import mlirinspect
from mlirinspect.api.lowering import lower_unstored
from mlirinspect.api.planning.plan import Plan
from mlirinspect.diagnose.experiments import Experiments
from mlirinspect.diagnose.explain.reasons import with_reasons
from mlirinspect.diagnose.pin.search import pin
from mlirinspect.diagnose.upstream.lookup import Lookup
from mlirinspect.progress import Progress
from mlirinspect.toolchain import Bindings

KINDS = ("any", "dynamic")
PIPELINES = ("tosa", "linalg", "stablehlo")
TARGET, MOST_SECONDS = 0.95, 0.5
SAMPLE, TESTS, BLOCKERS_OF_A_MODEL = 30, 20, 13


def refusals(file, pipeline, toolchain):
    """Yield each blocker with its reasons and the passes, without the cost of reducing it."""
    plan = Plan.of(file, None, {"pipeline": pipeline, "to": pipeline, "timeout": 3})
    with lower_unstored(plan, toolchain) as lowering:
        failure = lowering.failure
        # These have no pattern in any pipeline, or no reason.
        if not failure or "torch.operator" in failure.message or failure.kind.ends_process:
            return
        with Experiments(lowering, toolchain, 1, 20) as experiments:
            pinning = pin(experiments, Progress())
            for each in pinning.pinned:
                pinned = replace(each, blocker=replace(each.blocker, confirmed=True))
                yield with_reasons(pinned, pinning.source, experiments), experiments.plan.passes


def lines_are_found(found, checkout):
    lookup = Lookup.of({"torch_mlir": checkout})
    reasons = [
        (blocker.failure.stage, blocker.op, reason)
        for _, _, blocker, passes in found
        for reason in lookup.add_to(blocker, passes, None).reasons or ()
    ]
    distinct = sorted(set(reasons), key=lambda each: (*each[:2], each[2].text, each[2].pattern))
    shares = []
    for label, listed in (("reasons", reasons), ("distinct reasons", distinct)):
        doubts = Counter(reason.doubt for *_, reason in listed)
        shares.append(doubts[""] / len(listed))
        print(f"{shares[-1]:.1%} of {len(listed)} {label} have a line: {dict(doubts)}")
    located = [each for each in distinct if each[2].file]
    for _, op, reason in random.Random(0).sample(located, min(SAMPLE, len(located))):
        print(f"sample: {op}: {reason} at {reason.cpp_line}")
    return min(shares) >= TARGET


def look_up_is_quick(found, checkout):
    slowest = 0
    for pipeline in PIPELINES:
        own = [each[2:] for each in found if each[1] == pipeline]
        began, lookup = sum(os.times()[:4]), Lookup.of({"torch_mlir": checkout})
        for blocker, passes in random.Random(0).sample(own, min(BLOCKERS_OF_A_MODEL, len(own))):
            lookup.add_to(blocker, passes, None)
        slowest = max(slowest, sum(os.times()[:4]) - began)
    print(f"a new look-up of {BLOCKERS_OF_A_MODEL} blockers takes at most {slowest:.2f} s")
    return slowest <= MOST_SECONDS


def tests_run_upstream(found, checkout):
    """Take static blockers of TOSA that linalg lowers: each test must fail there, and run here."""
    outcome = upstream_runner(checkout)
    files = list(
        {b.op: file for file, pipeline, b, _ in found if is_plain(file, pipeline)}.values()
    )
    random.Random(0).shuffle(files)
    verdicts = []
    for file in files:
        with tempfile.TemporaryDirectory() as scratch:
            run = mlirinspect.lower(file, to="tosa", output=scratch, no_reasons=True, jobs=1)
            blocker = run.blockers[0]
            tests = [each.path for each in blocker.files if each.role == "e2e_test.py"]
            if tests and blocker.other_pipelines.get("linalg"):
                verdicts.append(outcome(run.read(tests[0]).decode()))
                print(f"test of {blocker.op}: {verdicts[-1]}", flush=True)
        if len(verdicts) == TESTS:
            break
    print(f"through TOSA and linalg: {dict(Counter(verdicts))}")
    return len(verdicts) == TESTS and all("does not run" not in each for each in verdicts)


def is_plain(file, pipeline):
    return pipeline == "tosa" and file.parent.name == "any"


def upstream_runner(checkout):
    package = Path(checkout, "projects/pt1/python/torch_mlir_e2e_test")
    sys.path.insert(0, str(package.parent))
    sys.dont_write_bytecode = True
    # The real `configs/__init__.py` imports extensions that the wheel lacks.
    configs = sys.modules[f"{package.name}.configs"] = types.ModuleType("configs")
    configs.__path__ = [str(package / "configs")]
    from torch_mlir_e2e_test import framework, registry, reporting
    from torch_mlir_e2e_test.configs.fx_importer_backend import FxImporterTestConfig
    from torch_mlir_e2e_test.linalg_on_tensors_backends import refbackend
    from torch_mlir_e2e_test.tosa_backends import linalg_on_tensors as tosa

    def verdict(test, *backend):
        result = framework.compile_and_run_test(test, FxImporterTestConfig(*backend))
        if result.compilation_error:
            return "does not run"
        if result.runtime_error:
            return "fails to lower" if "Lowering" in result.runtime_error else "raises"
        return (
            "differs"
            if reporting.SingleTestReport(result, reporting.ErrorContext.empty()).failed
            else "passes"
        )

    def outcome(text):
        registry._SEEN_UNIQUE_NAMES.clear()
        exec(text, {})
        test = registry.GLOBAL_TEST_REGISTRY[-1]
        return (
            verdict(test, tosa.LinalgOnTensorsTosaBackend(), "tosa"),
            verdict(test, refbackend.RefBackendLinalgOnTensorsBackend()),
        )

    return outcome


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="torch-mlir's source")
    parser.add_argument("--every", type=int, default=1, help="take only every Nth op")
    parser.add_argument("--cases", type=Path, help="keep the cases here, or reuse those that are")
    options, found = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as scratch, Bindings() as toolchain:
        for folder in (Path(options.cases or scratch, kind) for kind in KINDS):
            if not folder.exists():
                from benchmarks.diagnosis.buried_ops import write_cases

                write_cases(folder, folder.name, options.every, alone=True)
            for file in sorted(folder.glob("*.mlirbc")):
                for pipeline in PIPELINES:
                    with contextlib.suppress(mlirinspect.InputError):
                        found += ((file, pipeline, *e) for e in refusals(file, pipeline, toolchain))
        checks = lines_are_found, look_up_is_quick, tests_run_upstream
        met = [check(found, options.checkout) for check in checks]
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
