"""What passes between a worker and its parent: pickles over the worker's standard streams."""

import pickle
from dataclasses import dataclass
from typing import IO, Any


@dataclass(frozen=True)
class Request:
    task: str
    """A generator function, as `module:name`. It gets `tell`, for asides, and then `arguments`."""
    arguments: tuple[Any, ...]


@dataclass(frozen=True)
class Reply:
    """What the task yielded. The time limit applies from one reply to the next."""

    value: Any


@dataclass(frozen=True)
class Aside:
    """What the task said along the way, sent at once so that it survives a crash."""

    value: Any


@dataclass(frozen=True)
class Done:
    error: Exception | None = None


@dataclass(frozen=True)
class Died:
    """The serving process ended, and a new one has taken its place."""

    status: int


def send(stream: IO[bytes], message: object) -> None:
    stream.write(pickle.dumps(message))
    stream.flush()
