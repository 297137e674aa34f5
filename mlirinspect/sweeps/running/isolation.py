"""Makes one run in a process of its own, since a model's code may die in any way."""

import faulthandler
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from mlirinspect.errors import MlirInspectError
from mlirinspect.process import Limits
from mlirinspect.process.machine import usable_memory
from mlirinspect.process.worker import Worker, WorkerDied
from mlirinspect.records.options import Options
from mlirinspect.run import Run
from mlirinspect.sweeps.running.death import how_it_ended, record_death

_Verb = Callable[..., Run]
_SHARE_OF_MEMORY = 0.9
"""An export may use this share of the memory. The compiler has its own `--memory-limit`."""


@dataclass(frozen=True)
class OwnProcess:
    """A verb runs here from within `folder`. It raises CancelledError once `stopped` says so."""

    seconds: float
    folder: Path | None
    stopped: Callable[[], bool]

    def make(self, verb: _Verb, source: str, options: Options, output: Path) -> Run:
        """Lower or check a source. If the process dies, the run says so."""
        try:
            self._call(verb, source, options, output)
        except WorkerDied as death:
            record_death(output, death.ending, death.last_words, self.folder or Path.cwd())
        return Run(output)

    def fix(self, verb: _Verb, source: str, options: Options, output: Path) -> Run:
        """Fix a source. A process that dies is an error, since its run is not checked."""
        try:
            self._call(verb, source, options, output)
        except WorkerDied as death:
            raise MlirInspectError(f"its process {how_it_ended(death.ending)}") from None
        return Run(output)

    def _call(self, verb: _Verb, source: str, options: Options, output: Path) -> None:
        limits = Limits(self.seconds, int(usable_memory() * _SHARE_OF_MEMORY))
        with Worker(folder=self.folder, stopped=self.stopped) as worker:
            list(worker.call(f"{__name__}:_run", verb, source, options, output, limits=limits))


def _run(verb: _Verb, source: str, options: Options, output: Path) -> Iterator[None]:
    faulthandler.enable()
    # What the model prints is no part of a crash's last words.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    try:
        verb(source, **(options | {"output": output}))
    except (MlirInspectError, OSError) as error:
        raise MlirInspectError(str(error)) from None
    yield from ()
