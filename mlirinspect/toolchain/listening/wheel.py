"""Listens to the bindings in a worker, with the hooks of `hooks.py`."""

import contextlib
from collections.abc import Sequence
from typing import Any

from mlirinspect.errors import MlirInspectError
from mlirinspect.process import Limits
from mlirinspect.process.interpreter import Interpreter
from mlirinspect.process.worker import Worker, WorkerDied
from mlirinspect.records.pipeline import Pass
from mlirinspect.toolchain.listening.trace import Deaf, PassTrace

TASKS = "mlirinspect.toolchain.listening.tasks"

_targets: dict[Interpreter, list[object]] = {}
"""The symbols to patch are found once for each release, since a patched process is thrown away."""


def listen(worker: Worker, source: str, passes: Sequence[Pass], limits: Limits) -> list[PassTrace]:
    """Run the passes in a patched process. Raise Deaf if it cannot hear the patterns."""
    replies: list[Any] = []
    # Whatever goes wrong in there, the run goes on without reasons.
    with contextlib.suppress(WorkerDied, MlirInspectError):
        if worker.python not in _targets:
            _targets[worker.python] = list(worker.call(f"{TASKS}:find_targets", limits=Limits()))
        task, targets = f"{TASKS}:listen", _targets[worker.python]
        for reply in worker.call(task, *targets, source, passes, limits=limits, spoils=True):
            replies.append(reply)
    if replies[:1] != [True]:
        raise Deaf("the listener failed its self-test with this build of torch-mlir")
    return replies[1:]
