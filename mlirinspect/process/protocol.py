"""What passes between a worker and its parent: pickles over the worker's standard streams.

The parent sends a `TaskRequest`. The worker answers with a `Reply` for each value that the task
yields, then `Done`; or `Died` comes instead. A `Notice` may come at any time.
"""

import pickle
from dataclasses import dataclass
from typing import IO, Any


class TaskError(Exception):
    """An outcome that the task's caller expects, and that is raised there again."""


@dataclass(frozen=True)
class TaskRequest:
    task: str
    """The task is a generator function, named as `module:name`."""
    arguments: tuple[Any, ...]


class Restart:
    """This message asks for a process that has run nothing yet."""


@dataclass(frozen=True)
class Reply:
    value: Any


@dataclass(frozen=True)
class Notice:
    """A notice is something that the caller should know if the task dies before its next reply."""

    value: Any


@dataclass(frozen=True)
class Done:
    error: Exception | None = None


@dataclass(frozen=True)
class Died:
    status: int | None = None
    """A fork that another has replaced has an exit status.

    It is None if the whole worker is gone.
    """


def send(stream: IO[bytes], message: object) -> None:
    stream.write(pickle.dumps(message))
    stream.flush()
