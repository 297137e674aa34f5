"""A repro as a lit test, which passes for as long as the failure lasts and no longer."""

import re
import shlex
from collections import defaultdict

from mlirinspect.diagnose.case import Case, same_failure
from mlirinspect.diagnose.experiments import Experiments
from mlirinspect.records.failure import Kind, headline
from mlirinspect.records.findings import NewFile
from mlirinspect.records.pipeline import pipeline_text
from mlirinspect.repro import native
from mlirinspect.repro.mlir import tidy

_REPORTED = re.compile(
    r"^(?:<stdin>:(\d+):\d+|<unknown>:0): (error|warning|remark|note): (.*)", re.M
)
# `not --crash` takes pip's launcher, which turns a signal into a status, for a mere error. And
# `not timeout` passes on any error at all.
_CRASHES = """sh -c '"$@"; test $? -gt 128' sh"""
_HANGS = """sh -c 'timeout 10 "$@" > /dev/null 2>&1; test $? -eq 124' sh"""
_UPSTREAM = "// These passes are upstream's, so this test belongs in LLVM's tree, under mlir/test."
_NOT_UPSTREAM = re.compile(r"torch|refback|tm[-_]tensor|stablehlo|chlo|mlirinspect")


def lit_test(case: Case, experiments: Experiments) -> tuple[NewFile, ...]:
    """There is no file if the test does not pass, or if no one program has all of its passes."""
    ir, failure = tidy(experiments.custom_syntax(case.module) or ""), case.failure
    program, pipeline = experiments.toolchain.native_opt(case.passes), pipeline_text(case.passes)
    if not program and _NOT_UPSTREAM.search(pipeline + ir):
        return ()
    flags = [f"-pass-pipeline={pipeline}"]
    command = f"{program.name if program else 'mlir-opt'} %s -pass-pipeline={shlex.quote(pipeline)}"
    left_over = failure.message.split("'")[1] if failure.kind is Kind.LEFTOVER else ""
    if left_over:
        command += f" -o %t && grep -qF {shlex.quote(left_over)} %t"
    elif failure.kind.ends_process:
        command = f"{_CRASHES if failure.signal else _HANGS} {command}"
    else:
        ir = _with_expectations(ir, _errors_on(ir, flags, case, experiments))
        flags.append("-verify-diagnostics")
        command += f" {flags[-1]}"
    text = "\n".join([f"// RUN: {command}", *[_UPSTREAM] * (not program), ir])

    if not (ran := native.run_native(case, text, flags, experiments)):
        outcome = experiments.replay(text, case.passes)
        passes = bool(outcome and same_failure(outcome.failure, failure))
    elif failure.kind.ends_process:
        passes = native.ended_as(ran, failure)
    else:
        passes = ran.ending.status == 0 and left_over.encode() in ran.stdout
    return (NewFile("lit", "lit.mlir", text.encode()),) if passes else ()


def _errors_on(ir: str, flags: list[str], case: Case, experiments: Experiments) -> str:
    """Return the errors as a native program prints them."""
    if ran := native.run_native(case, ir, flags, experiments):
        return ran.stderr
    failure = experiments.failure(ir, case.passes) or case.failure
    line = re.search(r'"-":(\d+:\d+)', failure.location)
    return f"{f'<stdin>:{line[1]}' if line else '<unknown>:0'}: error: {failure.message}"


def _with_expectations(ir: str, stderr: str) -> str:
    expected: dict[int, list[tuple[str, str]]] = defaultdict(list)
    for line, severity, message in _REPORTED.findall(stderr):
        if not message.startswith("see current operation"):
            expected[int(line or 0)].append((severity, headline(message).partition("{{")[0]))
    lines = [*(f"// expected-{s} @unknown {{{{{m}}}}}" for s, m in expected[0]), ""]
    for number, line in enumerate(ir.split("\n"), 1):
        indent = line[: len(line) - len(line.lstrip())]
        for index, (severity, message) in enumerate(expected[number]):
            below = len(expected[number]) - index
            lines.append(f"{indent}// expected-{severity} @+{below} {{{{{message}}}}}")
        lines.append(line)
    return "\n".join(lines)
