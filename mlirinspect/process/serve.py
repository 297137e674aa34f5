"""The worker's side of the protocol."""

import importlib
import os
import pickle
import pkgutil
import sys
import traceback
from io import BufferedReader
from typing import IO

from mlirinspect.errors import MlirInspectError
from mlirinspect.process.protocol import Died, Done, Notice, Reply, TaskError, TaskRequest, send

_RESTARTED, _ORPHANED = 101, 102
_replies: IO[bytes]


def reply(value: object) -> None:
    """Send a value as if the task had yielded it."""
    send(_replies, Reply(value))


def notify(value: object) -> None:
    """Leave a value that the caller gets in `WorkerDied` if the task dies before its next reply."""
    send(_replies, Notice(value))


def main(preload: str | None = None) -> None:
    global _replies
    # Tasks read and print at will, which must not garble the messages.
    requests, _replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    if preload:
        try:
            importlib.import_module(preload)
        except MlirInspectError as error:
            send(_replies, Done(error))
            return
        send(_replies, Done())
    if not preload or sys.platform != "linux" or os.environ.get("MLIRINSPECT_NO_FORK"):
        os._exit(_serve(requests))
    # Where fork is safe, replacing a crashed worker takes 10 ms instead of half a second.
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    while True:
        if os.fork() == 0:
            os._exit(_serve(requests))
        if (status := os.waitstatus_to_exitcode(os.wait()[1])) == _ORPHANED:
            return
        send(_replies, Died(status))


def _serve(requests: BufferedReader) -> int:
    if sys.platform != "win32":
        # A process that a task forks must not hold the pipe open, which would hide our death.
        os.register_at_fork(after_in_child=_replies.close)
    while requests.peek(1):
        if not isinstance(request := pickle.load(requests), TaskRequest):
            return _RESTARTED
        done = Done()
        try:
            for value in pkgutil.resolve_name(request.task)(*request.arguments):
                reply(value)
        except (MlirInspectError, TaskError, OSError) as error:
            done = Done(error)
        except Exception as bug:
            done = Done(MlirInspectError(f"a bug in mlirinspect: {bug!r}", traceback.format_exc()))
        send(_replies, done)
    return _ORPHANED
