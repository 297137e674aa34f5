"""Makes one run in a process of its own, and records how that process died if it did."""

import pickle
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import CancelledError
from dataclasses import replace
from pathlib import Path

import psutil

from mlirinspect.errors import MlirInspectError
from mlirinspect.process import Child, Ending, LimitReached, Limits
from mlirinspect.records.failure import Failure, Kind
from mlirinspect.records.options import Options
from mlirinspect.records.origin import Frame, public_path, with_public_paths
from mlirinspect.run import Run, amend_manifest, is_run, save_findings
from mlirinspect.views.html import write_report

_SHARE_OF_MEMORY = 0.9
"""The limit for an export. The compiler has its own, `--memory-limit`."""
_LAST_CHARS = 4000
_FAULT_FRAME = re.compile(r'^  File "([^"<]+)", line (\d+) in ', re.MULTILINE)


def lower_apart(
    source: str,
    options: Options,
    output: Path,
    *,
    seconds: float,
    folder: Path | None,
    stopped: Callable[[], bool],
) -> Run:
    """As `lower` does, from within `folder`. Raises CancelledError once `stopped` says so."""
    reply = output.with_suffix(".reply")
    with tempfile.TemporaryFile() as request:
        pickle.dump((source, options | {"output": output}, reply), request)
        request.seek(0)
        # -P keeps the user's files in the working directory from shadowing our imports.
        command = [
            sys.executable,
            "-P",
            "-X",
            "faulthandler",
            "-m",
            "mlirinspect.sweeps.running.child",
        ]
        child = Child(command, stdin=request, stdout=subprocess.DEVNULL, folder=folder)
    ending = None
    try:
        memory = int(psutil.virtual_memory().total * _SHARE_OF_MEMORY)
        child.wait_until(lambda wait: child.has_ended(wait) or stopped(), Limits(seconds, memory))
    except LimitReached as reached:
        ending = reached.ending
    finally:
        child.kill()
    if stopped():
        raise CancelledError
    if not reply.exists():
        last_words = child.take_stderr()
        ending = ending or Ending.from_status(child.process.returncode, last_words)
        _record_death(output, ending, last_words, folder or Path.cwd())
        write_report(Run(output))
    elif problem := reply.read_text("utf-8"):
        raise MlirInspectError(problem)
    return Run(output)


def _record_death(output: Path, ending: Ending, last_words: str, folder: Path) -> None:
    what = ending.description + (" (--run-timeout)" if ending.kind is Kind.TIMEOUT else "")
    detail = with_public_paths(last_words.partition("\nExtension modules:")[0][-_LAST_CHARS:])
    if not is_run(output):
        raise MlirInspectError(f"its process {what} before the run began", detail.strip())
    run = Run(output)
    if run.manifest.complete:
        if run.failure:
            untried = (*run.findings.untried, f"the search for blockers {what}")
            save_findings(output, replace(run.findings, untried=untried))
        return
    if plan := run.manifest.plan:
        ahead = plan.passes[max(len(run.steps) - 1, 0) :]
        stage = ahead[0].stage if ahead else plan.stage_names[-1]
        failure = Failure(ending.kind or Kind.CRASH, f"the lowering {what}", stage)
    else:
        frames = _users_frames(last_words, folder)
        failure = Failure(Kind.IMPORT, f"the import {what}", frames=frames)
        for unfinished in (run.source_file, run.source_file.with_suffix(".partial")):
            unfinished.unlink(missing_ok=True)
    failure = replace(failure, signal=ending.signal, detail=detail.strip())
    amend_manifest(output, complete=True, failure=failure)


def _users_frames(last_words: str, folder: Path) -> tuple[Frame, ...]:
    """From the stack that faulthandler printed for the thread that crashed."""
    stack = last_words.partition("Current thread ")[2].partition("\n\n")[0]
    machinery = (sys.prefix, sys.base_prefix, str(Path(__file__).parents[2]))
    frames = []
    for name, line in _FAULT_FRAME.findall(stack):
        file = Path(name)
        if not any(map(file.is_relative_to, machinery)):
            shown = file.relative_to(folder) if file.is_relative_to(folder) else file
            frames.append(Frame(public_path(str(shown)), int(line)))
    return tuple(frames)
