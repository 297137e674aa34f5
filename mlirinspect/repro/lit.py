"""A repro as a lit test, which passes for as long as the failure lasts."""

import re
import shlex
from collections import defaultdict
from collections.abc import Sequence

from mlirinspect.diagnose.case import Case, same_failure
from mlirinspect.diagnose.experiments import Experiments
from mlirinspect.records.failure import Failure, Kind, headline
from mlirinspect.records.findings import NewFile
from mlirinspect.records.pipeline import Pass, pipeline_text
from mlirinspect.repro import native
from mlirinspect.repro.mlir import tidy

_REPORTED = re.compile(
    r"^(?:<stdin>:(\d+):\d+|<unknown>:0): (error|warning|remark|note): (.*)", re.M
)
_HANG_SECONDS = 10


def lit_test(case: Case, experiments: Experiments) -> tuple[NewFile, ...]:
    """Empty if the test does not pass."""
    ir = tidy(experiments.custom_syntax(case.module) or "")
    flags = _flags(case.passes, case.failure)
    program = experiments.toolchain.native_opt(case.passes)
    if case.failure.kind.ends_process:
        stderr = ""
    elif ran := native.run_native(case, ir, flags[:1], experiments):
        stderr = ran.stderr
    else:
        failure = experiments.failure(ir, case.passes) or case.failure
        line = re.search(r'"-":(\d+:\d+)', failure.location)
        stderr = f"{f'<stdin>:{line[1]}' if line else '<unknown>:0'}: error: {failure.message}"
    # Without a native program, the passes are upstream's, which mlir-opt has.
    text = _text(ir, program.name if program else "mlir-opt", case.passes, case.failure, stderr)
    if ran := native.run_native(case, text, flags, experiments):
        ends = case.failure.kind.ends_process
        passes = native.ended_as(ran, case.failure) if ends else ran.ending.status == 0
    else:
        outcome = experiments.replay(text, case.passes)
        passes = bool(outcome and same_failure(outcome.failure, case.failure))
    return (NewFile("lit", "lit.mlir", text.encode()),) if passes else ()


def _flags(passes: Sequence[Pass], failure: Failure) -> list[str]:
    verify = [] if failure.kind.ends_process else ["-verify-diagnostics"]
    return [f"-pass-pipeline={pipeline_text(passes)}", *verify]


def _text(ir: str, program: str, passes: Sequence[Pass], failure: Failure, stderr: str) -> str:
    """`stderr` is what `ir` gives."""
    prefix = "not --crash " if failure.kind is Kind.CRASH else ""
    prefix = f"not timeout {_HANG_SECONDS} " if failure.kind.is_runaway else prefix
    pipeline, *rest = _flags(passes, failure)
    name, _, value = pipeline.partition("=")
    run_line = " ".join([f"// RUN: {prefix}{program} %s", f"{name}={shlex.quote(value)}", *rest])
    expected: dict[int, list[tuple[str, str]]] = defaultdict(list)
    for line, severity, message in () if prefix else _REPORTED.findall(stderr):
        if not message.startswith("see current operation"):
            expected[int(line or 0)].append((severity, headline(message).partition("{{")[0]))
    lines = [run_line, *(f"// expected-{s} @unknown {{{{{m}}}}}" for s, m in expected[0]), ""]
    for number, line in enumerate(ir.split("\n"), 1):
        indent = line[: len(line) - len(line.lstrip())]
        for index, (severity, message) in enumerate(expected[number]):
            below = len(expected[number]) - index
            lines.append(f"{indent}// expected-{severity} @+{below} {{{{{message}}}}}")
        lines.append(line)
    return "\n".join(lines)
