"""A second process that makes the runs if the compiler kills the one that records itself.

It waits on a pipe that only the recording process holds open, and loads nothing until that closes.
"""

import contextlib
import pickle
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from mlirinspect.integrations.recording import RecordingRequest
from mlirinspect.integrations.runs import UNKNOWN_ENDING, make_runs
from mlirinspect.integrations.spool import State, calls_in
from mlirinspect.views.terminal.console import err
from mlirinspect.views.terminal.recording import runs_lines

_REQUEST = "request"
_PROGRAM = f"import sys; sys.stdin.read(); import {__name__} as it; it.take_over(sys.argv[1])"


@contextlib.contextmanager
def survivor(spool: Path, request: RecordingRequest) -> Iterator[None]:
    options: Any = {name: each for name, each in request.options.items() if name != "progress"}
    (spool / _REQUEST).write_bytes(pickle.dumps(replace(request, options=options)))
    command = [sys.executable, "-P", "-c", _PROGRAM, str(spool)]
    # In a session of its own it outlives a kernel, whose whole process group is killed.
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True
    ) as process:
        try:
            yield
        finally:
            process.kill()


def take_over(folder: str) -> None:
    spool = Path(folder)
    try:
        calls = calls_in(spool)
        if any(call.state is not State.RETURNED for call in calls):
            request = pickle.loads((spool / _REQUEST).read_bytes())
            for line in runs_lines(make_runs(calls, request, UNKNOWN_ENDING)):
                err.print(line)
    finally:
        shutil.rmtree(spool, ignore_errors=True)
