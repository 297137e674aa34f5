"""The parent's side of a worker: a warm process that runs tasks under limits."""

import contextlib
import pickle
import queue
import sys
import threading
import time
from collections.abc import Generator
from pathlib import Path
from typing import IO, Any

from mlirinspect.errors import SetupError
from mlirinspect.process import Child, Ending, LimitReached, Limits
from mlirinspect.process.messages import Aside, Died, Done, Request, send
from mlirinspect.wording import last_line

# Every parse leaves attributes and resource names in the context, which slow later ones.
_TASKS_PER_PROCESS = 300
_STARTUP = Limits(seconds=300)


class WorkerDied(Exception):
    def __init__(self, ending: Ending, last_words: str) -> None:
        super().__init__(ending.description)
        self.ending = ending
        self.last_words = last_words


class Worker:
    """Starts when it is first needed, and again after it has died."""

    def __init__(self) -> None:
        self._child: Child | None = None
        self._inbox: queue.SimpleQueue[object] = queue.SimpleQueue()
        self._asides: list[Any] = []
        self._tasks_served = 0

    def call(
        self, task: str, *arguments: object, limits: Limits, fresh: bool = False
    ) -> Generator[Any, None, None]:
        """Yield what the task yields, each within `limits`. Raises WorkerDied."""
        if self._child and self._tasks_served >= (1 if fresh else _TASKS_PER_PROCESS):
            with contextlib.suppress(WorkerDied):
                self._send(None)
                self._receive(_STARTUP)
        if not self._child:
            self._start()
        self._asides.clear()
        self._tasks_served += 1
        # We may have changed our working directory since the worker started.
        anchored = (each.absolute() if isinstance(each, Path) else each for each in arguments)
        self._send(Request(task, tuple(anchored)))
        try:
            while not isinstance(message := self._receive(limits), Done):
                yield message.value
        except WorkerDied:
            raise
        except BaseException:
            # The task was abandoned midway, and its replies would be taken for the next one's.
            self.close()
            raise
        if message.error:
            raise message.error

    def take_asides(self) -> list[Any]:
        asides, self._asides = self._asides, []
        return asides

    def close(self) -> None:
        child, self._child = self._child, None
        if child:
            child.kill()
            assert child.process.stdin
            with contextlib.suppress(OSError):
                child.process.stdin.close()

    def _start(self) -> None:
        # -P keeps the user's files in the working directory from shadowing our imports.
        self._child = Child([sys.executable, "-P", "-m", "mlirinspect.toolchain.bindings.serve"])
        self._inbox = queue.SimpleQueue()
        self._tasks_served = 0
        stream = self._child.process.stdout
        threading.Thread(target=_read_messages, args=(stream, self._inbox), daemon=True).start()
        try:
            self._receive(_STARTUP)
        except WorkerDied as death:
            cause = last_line(death.last_words) or death.ending.description
            hint = "Check that `python -c 'import torch_mlir.ir'` works in this environment."
            raise SetupError(f"cannot load torch-mlir: {cause}", hint) from None

    def _send(self, request: Request | None) -> None:
        assert self._child and self._child.process.stdin
        self._child.take_stderr()
        # If the worker is gone, the wait for its reply will say how it ended.
        with contextlib.suppress(OSError):
            send(self._child.process.stdin, request)

    def _receive(self, limits: Limits) -> Any:
        child, message = self._child, None
        assert child

        def arrived(seconds: float) -> bool:
            nonlocal message
            try:
                while isinstance(message := self._inbox.get(timeout=seconds), Aside):
                    self._asides.append(message.value)
            except queue.Empty:
                return False
            return True

        try:
            child.wait_until(arrived, limits)
        except LimitReached as reached:
            self.close()
            raise WorkerDied(reached.ending, child.take_stderr()) from None
        if message is None:
            child.has_ended(5)
            self.close()
            message = Died(child.process.returncode)
        if not isinstance(message, Died):
            return message
        self._tasks_served = 0
        # Its last words travel through another pipe, and may be a moment behind.
        time.sleep(0.005)
        last_words = child.take_stderr()
        raise WorkerDied(Ending.from_status(message.status, last_words), last_words)


def _read_messages(stream: IO[bytes], inbox: queue.SimpleQueue[object]) -> None:
    with stream, contextlib.suppress(EOFError, OSError, pickle.UnpicklingError):
        while True:
            inbox.put(pickle.load(stream))
    inbox.put(None)
