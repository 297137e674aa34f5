"""Lends toolchains to threads, and starts more of them only where that pays."""

import contextlib
import queue
import threading
import time
from collections.abc import Iterator

from mlirinspect.toolchain import Toolchain

_SECONDS_TO_START = 0.3
_POLL_SECONDS = 0.02


class ToolchainPool:
    """A clone is made once threads have waited as long, in all, as it takes to start one.

    So a small file is diagnosed on the worker that is already warm, and a model on all cores.
    """

    def __init__(self, first: Toolchain, most: int) -> None:
        self.clones: list[Toolchain] = []
        self._first, self._most = first, most
        self._idle: queue.LifoQueue[Toolchain] = queue.LifoQueue()
        self._idle.put(first)
        self._waited = 0.0
        self._growing = threading.Lock()

    @contextlib.contextmanager
    def borrow(self) -> Iterator[Toolchain]:
        toolchain = self._take()
        try:
            yield toolchain
        finally:
            self._idle.put(toolchain)

    def _take(self) -> Toolchain:
        while True:
            with self._growing:
                may_grow = 1 + len(self.clones) < self._most
                if may_grow and self._waited >= _SECONDS_TO_START:
                    self._waited = 0
                    self.clones.append(self._first.clone())
                    return self.clones[-1]
            start = time.monotonic()
            try:
                return self._idle.get(timeout=_POLL_SECONDS if may_grow else None)
            except queue.Empty:
                continue
            finally:
                self._waited += time.monotonic() - start
