"""The verbs that read stored IR: diffs and lineage. They need neither torch nor a compiler."""

import sys
from os import PathLike
from pathlib import Path

from mlirinspect.compare import Diff, Lineage, RunComparison, lineage
from mlirinspect.compare.history import read_step
from mlirinspect.compare.runs import same_origins
from mlirinspect.errors import InputError
from mlirinspect.ir.listing import Listing
from mlirinspect.ir.syntax import syntax_of
from mlirinspect.run import Run, Step

File = str | PathLike[str]


def diff(before: Step | File, after: Step | File) -> Diff:
    """Compare two steps, of one run or of two, or IR files (`-` is standard input)."""
    same_source = (
        isinstance(before, Step)
        and isinstance(after, Step)
        and same_origins(before._run, after._run)
    )
    return Diff(_listing(before), _listing(after), by_origin=same_source)


def compare_runs(before: Run | File, after: Run | File) -> RunComparison:
    """Align the steps of two runs, and find where they part and which blockers came and went."""
    return RunComparison(_opened(before), _opened(after))


def trace(run: Run | File, what: str | int, step: Step | int | str | None = None) -> Lineage:
    """Follow an op, a Python line or a module through a run.

    With a step, `what` may also be one of its line numbers or values, to be traced backwards.
    """
    run = _opened(run)
    if step is not None:
        step = run.step(step.index if isinstance(step, Step) else step)
    return lineage.trace(run, str(what), step)


def _opened(run: Run | File) -> Run:
    return run if isinstance(run, Run) else Run(run)


def _listing(source: Step | File) -> Listing:
    if isinstance(source, Step):
        return read_step(source)
    try:
        content = sys.stdin.buffer.read() if source == "-" else Path(source).read_bytes()
    except OSError as error:
        hint = "Compare two IR files, two runs, or steps of a run."
        raise InputError(f"cannot read {source}: {error.strerror}", hint) from None
    if b"\0" in content:
        hint = "Print bytecode as text with an *-opt program, or lower it and compare the runs."
        raise InputError(f"{source} is not text", hint)
    # Bytes that are not UTF-8 stay distinct, so that a change among them shows.
    text = content.decode("utf-8-sig", "backslashreplace")
    return Listing(text, syntax_of(str(source)), keep_lines=True)
