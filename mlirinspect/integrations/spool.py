"""The folder through which recorded calls get out of a process that may die at any moment.

Each call has a folder. What a run needs is written there before the compiler starts, and the call's
record again when it ends, so a record that never ended is that of a call that killed its process.
"""

import contextlib
import os
import pickle
import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import Any

from mlirinspect.files import write_atomically
from mlirinspect.records.failure import Failure
from mlirinspect.records.origin import Frame

PLACES = "places"
"""For each op of the IR, what the exporter knew of it."""
FAILED_IMPORT = "failed-import"
"""The `Imported` of a call that made no valid IR."""
_RECORD, _COMPILING = "call", "compiling"


class State(Enum):
    IMPORTING = auto()
    COMPILING = auto()
    RETURNED = auto()
    RAISED = auto()


@dataclass
class Call:
    folder: Path
    function: str
    name: str
    caller: Frame
    options: Any
    """Those of `lower` that ask for what the call asked for."""
    state: State = State.IMPORTING
    error: Failure | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def ir_file(self) -> Path:
        """Bytecode of the module as it entered the call's first pipeline."""
        return self.folder / "input.mlirbc"

    @property
    def program_file(self) -> Path:
        return self.folder / "program.pt2"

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
    """Named so that the calls of all processes sort by time."""
    while True:
        with contextlib.suppress(FileExistsError):
            (folder := spool / f"{time.time_ns():020}-{os.getpid()}").mkdir()
            return folder


def calls_in(spool: Path) -> list[Call]:
    return [pickle.loads(file.read_bytes()) for file in sorted(spool.glob(f"*/{_RECORD}"))]


def compiling_in(spool: Path) -> Iterator[tuple[Path, int]]:
    """The folder and the process of each call that is in the compiler now."""
    for file in spool.glob(f"*/{_COMPILING}"):
        with contextlib.suppress(FileNotFoundError):
            yield file.parent, pickle.loads(file.read_bytes())


def clear(spool: Path) -> None:
    for folder in spool.glob("*/"):
        shutil.rmtree(folder, ignore_errors=True)
