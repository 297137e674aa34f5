"""Listens to the bindings in a worker, with the hooks of `hooks.py`."""

import contextlib
from collections.abc import Sequence

from mlirinspect.errors import MlirInspectError
from mlirinspect.process import Limits
from mlirinspect.process.worker import Worker, WorkerDied
from mlirinspect.records.pipeline import Pass
from mlirinspect.toolchain.listening.trace import Deaf, PassTrace

TASKS = "mlirinspect.toolchain.listening.tasks"

_targets: list[object] = []
"""Where the hooks go. Found once, since each process that is patched is thrown away."""


def listen(worker: Worker, source: str, passes: Sequence[Pass], limits: Limits) -> list[PassTrace]:
    """Raises Deaf."""
    try:
        _targets[:] = _targets or list(worker.call(f"{TASKS}:find_targets", limits=Limits()))
        [works] = worker.call(f"{TASKS}:install", *_targets, limits=Limits(30), spoils=True)
    except (WorkerDied, MlirInspectError):
        works = False
    if not works:
        raise Deaf("the listener failed its self-test with this build of torch-mlir")
    traces: list[PassTrace] = []
    with contextlib.suppress(WorkerDied):
        for trace in worker.call(f"{TASKS}:listen", source, passes, limits=limits, spoils=True):
            traces.append(trace)
    return traces
