"""The text of the files in a blocker's folder."""

import re
import shlex
import textwrap
from collections import defaultdict
from collections.abc import Mapping, Sequence

from mlirinspect.ir.printer import number_resources
from mlirinspect.ir.text import quote
from mlirinspect.records.blocker import Blocker
from mlirinspect.records.failure import Failure, Kind, headline
from mlirinspect.records.pipeline import Pass, pipeline_text

_BARE_MODULE = re.compile(r"^module \{\n(.*)^\}\n", re.MULTILINE | re.DOTALL)
_REPORTED = re.compile(
    r"^(?:<stdin>:(\d+):\d+|<unknown>:0): (error|warning|remark|note): (.*)", re.M
)
_HANG_SECONDS = 10


def tidy(ir: str) -> str:
    """Custom syntax without the implied module, and with resource names that count from 0."""
    ir, names = number_resources(_BARE_MODULE.sub(lambda module: textwrap.dedent(module[1]), ir))
    blob = re.compile(r'^(\s+)(\S+)(: "0x)', re.MULTILINE)
    return blob.sub(lambda m: m[1] + names.get(m[2], m[2]) + m[3], ir).strip() + "\n"


def repro_text(ir: str, passes: Sequence[Pass], message: str, command: str) -> str:
    """IR with its pipeline as MLIR's `mlir_reproducer` resource, and a header."""
    body, _, metadata = ir.partition("\n{-#\n")
    weights = metadata.rpartition("#-}")[0].rstrip()
    reproducer = (
        "  external_resources: {\n"
        "    mlir_reproducer: {\n"
        f"      pipeline: {quote(pipeline_text(passes))},\n"
        "      disable_threading: true,\n"
        "      verify_each: true\n"
        "    }\n"
        "  }\n"
    )
    sections = f"{weights},\n{reproducer}" if weights else reproducer
    return f"// {_one_line(message)}\n// $ {command}\n{body.rstrip()}\n\n{{-#\n{sections}#-}}\n"


def lit_flags(passes: Sequence[Pass], failure: Failure) -> list[str]:
    verify = [] if failure.kind.ends_process else ["-verify-diagnostics"]
    return [f"-pass-pipeline={pipeline_text(passes)}", *verify]


def lit_text(ir: str, program: str, passes: Sequence[Pass], failure: Failure, stderr: str) -> str:
    """A test that passes for as long as the failure lasts. `stderr` is what `ir` gives."""
    prefix = "not --crash " if failure.kind is Kind.CRASH else ""
    prefix = f"not timeout {_HANG_SECONDS} " if failure.kind.is_runaway else prefix
    pipeline, *rest = lit_flags(passes, failure)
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


def issue_text(
    blocker: Blocker,
    files: Mapping[str, str],
    command: str,
    made_by: str,
    versions: Mapping[str, str],
) -> str:
    """A bug report. `files` are the repros' texts, by file name."""
    failure = blocker.failure
    place = f"`{failure.pass_name}`" if failure.pass_name else f"the stage `{failure.stage}`"
    what = f"fails in {place} ({failure.kind})"
    if blocker.mismatch:
        what = "gives wrong values" + f" after {place}" * (len(blocker.mismatch.stages) == 1)
    parts = [
        f"# `{blocker.op}` {what}",
        _fenced("text", "\n".join([failure.brief, *blocker.backtrace])),
        "## To reproduce",
        _fenced("sh", command),
    ]
    for name, text in files.items():
        parts += [f"`{name}`:", _fenced("python" if name.endswith(".py") else "mlir", text)]
    if blocker.debug_commands:
        parts += ["In a debugger:", _fenced("sh", "\n".join(blocker.debug_commands.values()))]
    facts = [f"It {sentence}." for sentence in blocker.explanation]
    if mismatch := blocker.mismatch:
        facts += [f"The result at {each}." for each in mismatch.values.worst]
        facts += mismatch.evidence
    facts += [f"The {name} pipeline {verdict}." for name, verdict in blocker.elsewhere.items()]
    facts += [
        f"It comes from `{each.title}`, at `{each.position}`." for each in blocker.origins[:1]
    ]
    facts.append(f"Found with `{made_by}`.")
    parts += ["## What is known", "\n".join(f"- {fact}" for fact in facts)]
    parts += ["## Versions", "\n".join(f"- {name} {each}" for name, each in versions.items())]
    return "\n\n".join(parts) + "\n"


def _fenced(language: str, text: str) -> str:
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def _one_line(message: str) -> str:
    return "".join(char if char.isprintable() else " " for char in headline(message))[:300]
