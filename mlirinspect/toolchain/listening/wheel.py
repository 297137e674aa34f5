"""Listens to the bindings in a worker, with the hooks of `hooks.py`."""

import contextlib
from collections.abc import Sequence
from typing import Any

from mlirinspect.errors import MlirInspectError
from mlirinspect.process import Limits
from mlirinspect.process.worker import Worker, WorkerDied
from mlirinspect.records.pipeline import Pass
from mlirinspect.toolchain.listening.trace import Deaf, PassTrace

TASKS = "mlirinspect.toolchain.listening.tasks"

_targets: list[object] = []
"""The symbols to patch are found once, since each process that is patched is thrown away."""


def listen(worker: Worker, source: str, passes: Sequence[Pass], limits: Limits) -> list[PassTrace]:
    """Run the passes in a patched process. Raise Deaf if it cannot hear the patterns."""
    replies: list[Any] = []
    # Whatever goes wrong in there, the run goes on without reasons.
    with contextlib.suppress(WorkerDied, MlirInspectError):
        _targets[:] = _targets or list(worker.call(f"{TASKS}:find_targets", limits=Limits()))
        task = f"{TASKS}:listen"
        for reply in worker.call(task, *_targets, source, passes, limits=limits, spoils=True):
            replies.append(reply)
    if replies[:1] != [True]:
        raise Deaf("the listener failed its self-test with this build of torch-mlir")
    return replies[1:]
