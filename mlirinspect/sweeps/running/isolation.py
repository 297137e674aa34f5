"""Makes one run in a process of its own, since a model's code may die in any way."""

import faulthandler
import os
from collections.abc import Callable, Iterator
from pathlib import Path

import psutil

from mlirinspect.api.verbs import lower
from mlirinspect.errors import MlirInspectError
from mlirinspect.process import Limits
from mlirinspect.process.worker import Worker, WorkerDied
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
    limits = Limits(seconds, int(psutil.virtual_memory().total * _SHARE_OF_MEMORY))
    try:
        with Worker(folder=folder, stopped=stopped) as worker:
            list(worker.call(f"{__name__}:_lower", source, options, output, limits=limits))
    except WorkerDied as death:
        record_death(output, death.ending, death.last_words, folder or Path.cwd())
    return Run(output)


def _lower(source: str, options: Options, output: Path) -> Iterator[None]:
    faulthandler.enable()
    # What the model prints is no part of a crash's last words.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    try:
        lower(source, **(options | {"output": output}))
    except (MlirInspectError, OSError) as error:
        raise MlirInspectError(str(error)) from None
    yield from ()
