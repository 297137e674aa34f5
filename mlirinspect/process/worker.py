"""The parent's side of a worker: a Python process that runs tasks under limits."""

import contextlib
import pickle
import queue
import threading
import time
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import CancelledError
from pathlib import Path
from typing import IO, Any, NamedTuple

from mlirinspect.errors import SetupError
from mlirinspect.process import Child, Ending, LimitReached, Limits
from mlirinspect.process.interpreter import OWN_PYTHON, Interpreter
from mlirinspect.process.protocol import Died, Done, Notice, Reply, Restart, TaskRequest, send
from mlirinspect.wording import last_line

# Tasks leave things behind that slow later ones, such as the attributes in an MLIR context.
_TASKS_PER_PROCESS = 300
_STARTUP = Limits(seconds=300)
_PROGRAM = "import sys; from mlirinspect.process.serve import main; main(*sys.argv[1:])"
_Inbox = queue.SimpleQueue[Reply | Notice | Done | Died]


class _Launch(NamedTuple):
    preload: str | None
    python: Interpreter = OWN_PYTHON
    folder: Path | None = None

    def spawn(self) -> Child:
        command = self.python.running(_PROGRAM, *filter(None, [self.preload]))
        return Child(command, environment=dict(self.python.environment), folder=self.folder)


_started_early: dict[_Launch, Child] = {}


class WorkerDied(Exception):
    def __init__(self, ending: Ending, last_words: str, notices: Sequence[Any]) -> None:
        super().__init__(ending.description)
        self.ending, self.last_words, self.notices = ending, last_words, notices


class Worker(contextlib.AbstractContextManager["Worker"]):
    """A worker starts when it is first needed, and again after it has died.

    `preload` is a module that is slow to import: that happens once, outside any task's limits.
    Once `stopped` says so, a task is killed and raises CancelledError.
    """

    def __init__(
        self,
        preload: str | None = None,
        *,
        python: Interpreter = OWN_PYTHON,
        folder: Path | None = None,
        stopped: Callable[[], bool] = lambda: False,
    ) -> None:
        self._launch, self._stopped = _Launch(preload, python, folder), stopped
        self.python = python
        self._child: Child | None = None
        self._inbox = _Inbox()
        self._tasks_served = 0
        self._is_spoilt = False
        self.calls = 0
        """By this count a caller can tell whether another has used the worker in between."""

    def call(
        self,
        task: str,
        *arguments: object,
        limits: Limits,
        fresh: bool = False,
        spoils: bool = False,
    ) -> Generator[Any, None, None]:
        """Start a task now. The result yields what it yields, each within `limits`.

        With `fresh`, it runs in a process that has done nothing else. After a task that `spoils`
        its process, only others that do so run there. Raises WorkerDied.
        """
        fresh, self._is_spoilt = fresh or (self._is_spoilt and not spoils), spoils
        if self._child and self._tasks_served >= (1 if fresh else _TASKS_PER_PROCESS):
            with contextlib.suppress(WorkerDied):
                self._send(Restart())
                self._receive(_STARTUP)
        if not self._child:
            self._start()
        self._tasks_served += 1
        self.calls += 1
        # We may have changed our working directory since the worker started.
        anchored = (each.absolute() if isinstance(each, Path) else each for each in arguments)
        self._send(TaskRequest(task, tuple(anchored)))
        return self._replies(limits)

    def close(self) -> None:
        child, self._child = self._child, None
        if child:
            child.kill()
            assert child.process.stdin
            with contextlib.suppress(OSError):
                child.process.stdin.close()

    def __exit__(self, *_: object) -> None:
        self.close()

    def _replies(self, limits: Limits) -> Generator[Any, None, None]:
        try:
            while isinstance(message := self._receive(limits), Reply):
                yield message.value
        except WorkerDied:
            raise
        except BaseException:
            # The task was abandoned midway, and its replies would be taken for the next one's.
            self.close()
            raise
        if message.error:
            raise message.error

    def _start(self) -> None:
        self._child = _started_early.pop(self._launch, None) or self._launch.spawn()
        self._inbox, self._tasks_served = _Inbox(), 0
        stream = self._child.process.stdout
        threading.Thread(target=_read_messages, args=(stream, self._inbox), daemon=True).start()
        try:
            loaded = self._receive(_STARTUP) if self._launch.preload else Done()
        except WorkerDied as death:
            cause = last_line(death.last_words) or death.ending.description
            hint = f"Check that `python -c 'import {self._launch.preload}'` works here."
            raise SetupError(f"cannot load the compiler: {cause}", hint) from None
        if isinstance(loaded, Done) and loaded.error:
            self.close()
            raise loaded.error

    def _send(self, request: TaskRequest | Restart) -> None:
        assert self._child and self._child.process.stdin
        self._child.take_stderr()
        # If the worker is gone, the wait for its reply will say how it ended.
        with contextlib.suppress(OSError):
            send(self._child.process.stdin, request)

    def _receive(self, limits: Limits) -> Reply | Done:
        child, notices = self._child, []
        assert child

        def next_message(seconds: float) -> Reply | Done | Died | None:
            if self._stopped():
                raise CancelledError
            with contextlib.suppress(queue.Empty):
                while isinstance(message := self._inbox.get(timeout=seconds), Notice):
                    notices.append(message.value)
                return message
            return None

        try:
            message = child.wait_for(next_message, limits)
        except LimitReached as reached:
            self.close()
            raise WorkerDied(reached.ending, child.take_stderr(), notices) from None
        if not isinstance(message, Died):
            return message
        if (status := message.status) is None:
            child.has_ended(5)
            self.close()
            status = child.process.returncode
        self._tasks_served = 0
        # Its last words travel through another pipe, and may be a moment behind.
        time.sleep(0.005)
        last_words = child.take_stderr()
        raise WorkerDied(Ending.from_status(status, last_words), last_words, notices)


def start_early(preload: str) -> None:
    """Let a process load this module now, for the first `Worker` that asks for it."""
    _started_early[_Launch(preload)] = _Launch(preload).spawn()


def _read_messages(stream: IO[bytes], inbox: _Inbox) -> None:
    with stream, contextlib.suppress(EOFError, OSError, pickle.UnpicklingError):
        while True:
            inbox.put(pickle.load(stream))
    inbox.put(Died())
