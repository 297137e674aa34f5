"""Replays a repro with a native program, which prints backtraces and can run in a debugger."""

import re
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from mlirinspect.diagnose.case import Case
from mlirinspect.diagnose.experiments import Experiments
from mlirinspect.process import Finished, run_program
from mlirinspect.records.failure import Failure, Kind, normalise
from mlirinspect.records.origin import with_public_paths
from mlirinspect.toolchain import bundled_opt

REPLAY_FLAGS = ("--mlir-disable-threading", "--run-reproducer")
DEBUGGERS = {"gdb": ("gdb", "-ex", "run", "--args"), "lldb": ("lldb", "-o", "run", "--")}

_IN_PYTHON = ("-m", "mlirinspect.toolchain")
_TOP_FRAMES = 8
_FRAME = re.compile(r"^ *(?:#\d+ 0x[0-9a-f]+|\d+ +\S+ +0x[0-9a-f]+) +(.*)$", re.MULTILINE)
_HANDLER = re.compile(
    r"llvm::sys::|SignalHandler|libc\.so|libc-|__restore_rt|^(g?signal|raise|abort)\b"
)
_WHERE = re.compile(r" \+ \d+$| ?\([^()]*\+0x[0-9a-f]+\)$")


def run_native(
    case: Case, text: str, flags: Sequence[str], experiments: Experiments
) -> Finished | None:
    """Run the case in a native program. Return None if none has the case's passes."""
    program = experiments.toolchain.native_opt(case.passes)
    if not program:
        return None
    experiments.check_budget()
    # Symbolising a backtrace takes far longer than the pass did.
    limits = experiments.limits_for(text) if case.failure.kind.is_runaway else experiments.limits
    return run_program([str(program), *flags], limits, stdin=text.encode())


def ended_as(finished: Finished, failure: Failure) -> bool:
    """Tell whether a program that ran the passes failed as the toolchain did."""
    kind = finished.ending.kind
    if failure.kind.is_runaway:
        return bool(kind and kind.is_runaway)
    if failure.kind is Kind.CRASH:
        return finished.ending.signal == failure.signal and finished.ending.status != 0
    errors = re.findall(r"error: (.*)", finished.stderr)
    return not kind and any(failure.signature.cause in normalise(each) for each in errors[:1])


def top_frames(stderr: str) -> tuple[str, ...]:
    frames = (frame for frame in _FRAME.findall(stderr) if not _HANDLER.search(frame))
    named = filter(None, (_WHERE.sub("", frame).strip() for frame in frames))
    return tuple(with_public_paths(frame)[:300] for frame in named)[:_TOP_FRAMES]


def debugger_command(debugger: str, program: Path | None, repro: Path) -> list[str]:
    """Without a native program, Python itself is debugged, with the bindings loaded."""
    replayer = (str(program), *REPLAY_FLAGS) if program else (sys.executable, *_IN_PYTHON)
    return [*DEBUGGERS[debugger], *replayer, str(repro)]


def debug_commands(program: Path | None, repro: str) -> dict[str, str]:
    """Write each debugger's command for a report, and so with no path of this machine."""
    # The torch-mlir-opt on the PATH is a Python launcher, which a debugger cannot run.
    if program == bundled_opt() and program:
        replayer = f'"$(python {shlex.join(_IN_PYTHON)})" {shlex.join(REPLAY_FLAGS)}'
    else:
        replayer = shlex.join((program.name, *REPLAY_FLAGS) if program else ("python", *_IN_PYTHON))
    return {name: f"{shlex.join(start)} {replayer} {repro}" for name, start in DEBUGGERS.items()}
