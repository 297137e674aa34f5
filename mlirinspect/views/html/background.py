"""Packs a run's steps in a second process, while the passes are still running.

Diffing the steps costs about as much as making them, and the compiler keeps only one core busy.
"""

import gc
import os
import pickle
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO

from mlirinspect.process import Child
from mlirinspect.run import Run
from mlirinspect.views.html.step_index import PackedSteps, pack_steps

_OPS_WORTH_A_PROCESS = 400
_POLL_SECONDS = 0.05


class BackgroundPacker(ExitStack):
    """Only a head start: if it was not begun or did not end well, the report does the work."""

    _output: IO[bytes]

    def __init__(self) -> None:
        super().__init__()
        self._child: Child | None = None

    def begin(self, folder: Path) -> None:
        """Follow a run whose capture is about to start."""
        if (os.cpu_count() or 1) > 1 and len(Run(folder).origins) >= _OPS_WORTH_A_PROCESS:
            self._output = self.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            program = f"from {__name__} import main; main()"
            command = [sys.executable, "-P", "-c", program, str(folder)]
            self._child = Child(command, stdout=self._output)
            self.callback(self._child.kill)

    def result(self, run: Run) -> PackedSteps | None:
        """Wait for the steps of the run, which must be complete."""
        if not (self._child and run.manifest.complete) or self._child.process.wait():
            return None
        self._output.seek(0)
        packed: PackedSteps = pickle.load(self._output)
        return packed if len(packed.entries) == len(run.steps) else None


def _as_it_grows(folder: Path) -> Iterator[Run]:
    while not (run := Run(folder)).manifest.complete:
        yield run
        time.sleep(_POLL_SECONDS)
    yield run


def main() -> None:
    # Collecting takes a seventh of the time, and there is little to collect.
    gc.disable()
    pickle.dump(pack_steps(_as_it_grows(Path(sys.argv[1]))), sys.stdout.buffer)
