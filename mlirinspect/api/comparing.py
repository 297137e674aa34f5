"""The verbs that read stored IR: diffs and lineage. They need neither torch nor a compiler."""

import sys
from pathlib import Path

from mlirinspect.compare import Diff, Lineage, RunComparison, lineage
from mlirinspect.compare.history import read_step
from mlirinspect.compare.runs import same_origins
from mlirinspect.errors import InputError
from mlirinspect.ir.lines.listing import Listing
from mlirinspect.ir.lines.syntax import syntax_of
from mlirinspect.ir.mending import Unpacked, mend, read_ir
from mlirinspect.progress import Progress
from mlirinspect.records.options import StrPath
from mlirinspect.run import Run, Step, is_run


def diff(
    before: Step | StrPath, after: Step | StrPath, *, progress: Progress | None = None
) -> Diff:
    """Compare two steps, of one run or of two, or IR files (`-` is standard input)."""
    same_source = (
        isinstance(before, Step)
        and isinstance(after, Step)
        and same_origins(before._run, after._run)
    )
    return Diff(_listing(before, progress), _listing(after, progress), by_origin=same_source)


def compare_runs(before: StrPath, after: StrPath) -> RunComparison:
    """Align the steps of two runs, and find where they part and which blockers came and went."""
    return RunComparison(Run(before), Run(after))


def trace(run: StrPath, what: str | int, step: Step | int | str | None = None) -> Lineage:
    """Follow an op, a Python line or a module through a run.

    With a step, `what` may also be one of its line numbers or values, to be traced backwards.
    """
    run = Run(run)
    if step is not None:
        step = run.step(step.index if isinstance(step, Step) else step)
    return lineage.trace(run, str(what), step)


def read_file(file: StrPath, progress: Progress | None = None) -> str:
    """Read the text of an IR file, and tell `progress` of anything that had to be mended."""
    mended = mend(Unpacked(sys.stdin.buffer, "stdin")) if file == "-" else read_ir(Path(file))
    if progress:
        for note in mended.note(str(file)):
            progress.note(note)
    return mended.text


def _listing(source: Step | StrPath, progress: Progress | None) -> Listing:
    if isinstance(source, Step):
        return read_step(source)
    if is_run(Path(source)):
        hint = "Give one of its steps, or compare whole runs with `compare_runs`."
        raise InputError(f"{Path(source)} is a run", hint)
    return Listing(read_file(source, progress), syntax_of(str(source)), keep_lines=True)
