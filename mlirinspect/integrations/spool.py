"""The folder through which recorded calls get out of a process that may die at any moment.

Each call has a folder. What a run needs is written there before the compiler starts, and the call's
record again when it ends, so a record that never ended is that of a call that killed its process.
"""

import contextlib
import os
import pickle
import shutil
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import Any

from mlirinspect.files import write_atomically
from mlirinspect.records.failure import Failure
from mlirinspect.records.origin import Frame

PLACES = "places"
"""This file holds what the exporter knew of each op of the IR."""
LOCATED = "located"
"""This file holds the text of an export with its locations, and without its weights."""
FAILED_IMPORT = "failed-import"
"""This file holds the `Imported` of a call that made no valid IR."""
_RECORD, _COMPILING = "call", "compiling"


class State(Enum):
    IMPORTING = auto()
    COMPILING = auto()
    RETURNED = auto()
    RAISED = auto()


@dataclass
class SpooledCall:
    folder: Path
    function: str
    name: str
    caller: Frame
    options: Any
    """With these options, `lower` does what the call asked for."""
    state: State = State.IMPORTING
    error: Failure | None = None
    raised_in_a_pass: bool = False
    """If the call raised anywhere else, running its passes again would show nothing."""
    notes: list[str] = field(default_factory=list)

    @property
    def ir_file(self) -> Path:
        """This file holds the module as it entered the call's first pipeline."""
        return self.folder / "input.mlirbc"

    @property
    def program_file(self) -> Path:
        return self.folder / "program.pt2"

    @property
    def started(self) -> float:
        """The call began at this time, on the clock of `time.time`."""
        return int(self.folder.name.partition("-")[0]) / 1e9

    def put(self, name: str, value: object) -> None:
        write_atomically(self.folder / name, pickle.dumps(value))

    def get(self, name: str) -> Any:
        file = self.folder / name
        return pickle.loads(file.read_bytes()) if file.exists() else None

    def save(self, state: State) -> None:
        self.state = state
        self.put(_RECORD, self)
        if state is State.COMPILING:
            self.put(_COMPILING, os.getpid())
        else:
            (self.folder / _COMPILING).unlink(missing_ok=True)


def new_folder_in(spool: Path) -> Path:
    """The folder's name begins with the time, so that the calls of all processes sort by it."""
    while True:
        with contextlib.suppress(FileExistsError):
            (folder := spool / f"{time.time_ns():020}-{os.getpid()}").mkdir()
            return folder


def calls_in(spool: Path) -> list[SpooledCall]:
    return [pickle.loads(file.read_bytes()) for file in sorted(spool.glob(f"*/{_RECORD}"))]


def compiling_in(spool: Path) -> Iterator[tuple[Path, int]]:
    """Yield the folder and the process of each call that is in the compiler now."""
    for file in spool.glob(f"*/{_COMPILING}"):
        with contextlib.suppress(FileNotFoundError):
            yield file.parent, pickle.loads(file.read_bytes())


def discard(calls: Iterable[SpooledCall]) -> None:
    for call in calls:
        shutil.rmtree(call.folder, ignore_errors=True)
