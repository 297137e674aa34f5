"""Makes one run in a process of its own, and records how that process died if it did."""

import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import CancelledError
from pathlib import Path

import psutil

from mlirinspect.errors import MlirInspectError
from mlirinspect.process import Child, Ending, LimitReached, Limits
from mlirinspect.records.options import Options
from mlirinspect.run import Run
from mlirinspect.sweeps.running.death import record_death

_SHARE_OF_MEMORY = 0.9
"""The limit for an export. The compiler has its own, `--memory-limit`."""


def lower_in_own_process(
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
        record_death(output, ending, last_words, folder or Path.cwd())
    elif problem := reply.read_text("utf-8"):
        raise MlirInspectError(problem)
    return Run(output)
