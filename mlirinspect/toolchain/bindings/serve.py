"""The worker's program: loads the compiler once, then serves tasks."""

import os
import pickle
import pkgutil
import sys
import traceback
from typing import IO

from mlirinspect.errors import MlirInspectError, SetupError
from mlirinspect.process.messages import Aside, Died, Done, Reply, send
from mlirinspect.toolchain.base import InvalidIR

_RETIRED, _ORPHANED = 101, 102


def main() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    # Passes print to stdout at will, which must not garble the replies.
    os.dup2(2, 1)
    import mlirinspect.toolchain.bindings.tasks  # noqa: F401

    send(replies, Done())
    if sys.platform == "linux" and not os.environ.get("MLIRINSPECT_NO_FORK"):
        _serve_from_forks(replies)
    else:
        os._exit(_serve(replies))


def _serve_from_forks(replies: IO[bytes]) -> None:
    """Where fork is safe, replacing a crashed worker takes 10 ms instead of half a second."""
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    while True:
        if os.fork() == 0:
            os._exit(_serve(replies))
        status = os.waitstatus_to_exitcode(os.wait()[1])
        if status == _ORPHANED:
            return
        send(replies, Died(status))


def _serve(replies: IO[bytes]) -> int:
    def tell(value: object) -> None:
        send(replies, Aside(value))

    while True:
        try:
            request = pickle.load(sys.stdin.buffer)
        except EOFError:
            return _ORPHANED
        if request is None:
            return _RETIRED
        try:
            for value in pkgutil.resolve_name(request.task)(tell, *request.arguments):
                send(replies, Reply(value))
        except (MlirInspectError, InvalidIR, OSError) as error:
            send(replies, Done(error))
        except Exception:
            send(replies, Done(SetupError(f"the worker failed:\n{traceback.format_exc()}")))
        else:
            send(replies, Done())


if __name__ == "__main__":
    main()
