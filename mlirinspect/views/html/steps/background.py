"""Packs a run's steps in a second process, while the passes are still running.

Diffing the steps costs about as much as making them, and the compiler keeps only one core busy.
"""

import gc
import math
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

from mlirinspect.errors import MlirInspectError
from mlirinspect.process import Limits
from mlirinspect.process.machine import usable_cores
from mlirinspect.process.worker import Worker, WorkerDied
from mlirinspect.run import Run
from mlirinspect.views.html.steps.index import PackedSteps, pack_steps

_OPS_WORTH_A_PROCESS = 400
_POLL_SECONDS = 0.05


class BackgroundPacker(ExitStack):
    """The packer gives the report a head start. If it fails, the report does the work itself."""

    _replies: Iterator[PackedSteps] = iter(())
    _packed: PackedSteps | None = None

    def begin(self, folder: Path) -> None:
        """Follow a run whose capture is about to start."""
        if usable_cores() > 1 and len(Run(folder).origins) >= _OPS_WORTH_A_PROCESS:
            worker = self.enter_context(Worker())
            self._replies = worker.call(f"{__name__}:_pack", folder, limits=Limits(math.inf))

    def result(self, run: Run) -> PackedSteps | None:
        """Wait for the steps of the run, which must be complete."""
        if run.manifest.complete:
            with suppress(WorkerDied, MlirInspectError, OSError):
                self._packed = next(self._replies, self._packed)
        return (
            self._packed if self._packed and len(self._packed.entries) == len(run.steps) else None
        )


def _as_it_grows(folder: Path) -> Iterator[Run]:
    while not (run := Run(folder)).manifest.complete:
        yield run
        time.sleep(_POLL_SECONDS)
    yield run


def _pack(folder: Path) -> Iterator[PackedSteps]:
    # Collecting takes a seventh of the time, and there is little to collect.
    gc.disable()
    yield pack_steps(_as_it_grows(folder))
