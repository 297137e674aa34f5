"""A child process that is watched for time and memory, and that never outlives us."""

import contextlib
import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple, TypeVar

import psutil

from mlirinspect.errors import SetupError
from mlirinspect.process import reaper
from mlirinspect.process.ending import Ending
from mlirinspect.process.machine import usable_memory
from mlirinspect.records.failure import Kind
from mlirinspect.records.options import LoweringOptions

_T = TypeVar("_T")
_POLL_SECONDS = 0.05
_LONGEST_POLL_SECONDS = 0.25
"""A poll that seems to take longer was paused, or had no processor, as the child may not have."""
_NOT_WAITING = (psutil.STATUS_RUNNING, psutil.STATUS_STOPPED)
_FAMILY_SECONDS = 1.0
"""Listing a process's children scans all of /proc, so the list is kept for this long."""
_KEPT_OUTPUT_BYTES = 256 << 10


@dataclass(frozen=True)
class Limits:
    seconds: float = LoweringOptions.timeout
    memory: int | None = None
    """The limit is on resident bytes. None stands for half of the memory that we may use.

    A cap on address space would not do: it kills a healthy JIT, and hides why a runaway ended.
    """

    @classmethod
    def of(cls, options: LoweringOptions) -> "Limits":
        return cls(options.timeout, options.memory_limit)

    @property
    def memory_bytes(self) -> int:
        return self.memory or usable_memory() // 2


class LimitReached(Exception):
    """The child reached a limit, and was killed for it."""

    def __init__(self, ending: Ending) -> None:
        super().__init__(ending.description)
        self.ending = ending


class _Usage(NamedTuple):
    resident_bytes: int = 0
    processor_seconds: float = 0
    is_waiting: bool = True
    """A process waits if it needs input or a timer, as in a deadlock.

    It does not if it only needs a processor, or a signal to go on.
    """


class Child:
    """A child has its own session, so that Ctrl-C reaches only us and is not taken for a crash."""

    def __init__(
        self,
        command: Sequence[str],
        *,
        stdin: int | IO[bytes] = subprocess.PIPE,
        stdout: int | IO[bytes] = subprocess.PIPE,
        environment: Mapping[str, str] | None = None,
        folder: Path | None = None,
        read_stderr: Callable[[Iterator[bytes]], None] | None = None,
    ) -> None:
        """`read_stderr` runs on another thread. Without it, stderr is kept for `take_stderr`."""
        try:
            self.process = subprocess.Popen(
                command,
                stdin=stdin,
                stdout=stdout,
                stderr=subprocess.PIPE,
                env={**os.environ, **(environment or {})},
                cwd=folder,
                start_new_session=True,
            )
        except OSError as error:
            raise SetupError(f"cannot start {command[0]}: {error.strerror}") from None
        reaper.watch(self.process.pid)
        self._killed = False
        self._family: list[psutil.Process] = []
        self._family_expires = 0.0
        self._head, self._tail = bytearray(), bytearray()
        self._drain = threading.Thread(
            target=read_stderr or self._keep, args=[self._stderr()], daemon=True
        )
        self._drain.start()

    def wait_for(self, poll: Callable[[float], _T | None], limits: Limits) -> _T:
        """Call `poll(seconds to wait)` until it gives something, or a limit is reached.

        Only the time that the child had counts: not Ctrl-Z or a machine's sleep, and not the
        share of a busy machine that went to other processes.
        """
        spent, last, before = 0.0, time.monotonic(), None
        while not (result := poll(_POLL_SECONDS)):
            now, usage = time.monotonic(), self._usage()
            passed = min(now - last, _LONGEST_POLL_SECONDS)
            computed = usage.processor_seconds - (before or usage).processor_seconds
            spent += passed if usage.is_waiting else max(0, min(passed, computed))
            last, before = now, usage
            if spent > limits.seconds:
                ending = Ending(f"did not finish within {limits.seconds:.3g} s", Kind.TIMEOUT)
            elif usage.resident_bytes > limits.memory_bytes:
                size = f"{limits.memory_bytes >> 20:,} MB"
                ending = Ending(f"used more than {size} of memory", Kind.MEMORY)
            else:
                continue
            self.kill()
            raise LimitReached(ending)
        return result

    def has_ended(self, seconds: float) -> bool:
        # The end of stderr wakes us at once, where Popen.wait would sleep and poll.
        self._drain.join(seconds)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(0 if self._drain.is_alive() else seconds)
        return self.process.returncode is not None

    def take_stderr(self) -> str:
        """Return what the child wrote since the last call.

        Of a flood, only the two ends are kept.
        """
        head, tail = self._head, self._tail
        self._head, self._tail = bytearray(), bytearray()
        return (head + tail).decode(errors="replace")

    def kill(self) -> None:
        if not self._killed:
            self._killed = True
            reaper.kill_group(self.process.pid)
            self.process.wait()
            reaper.forget(self.process.pid)
            self._drain.join(1)

    def _stderr(self) -> Iterator[bytes]:
        assert self.process.stderr
        with self.process.stderr as stream:
            while chunk := os.read(stream.fileno(), 1 << 16):
                yield chunk

    def _keep(self, chunks: Iterator[bytes]) -> None:
        for chunk in chunks:
            if len(self._head) < _KEPT_OUTPUT_BYTES:
                self._head += chunk
            else:
                self._tail = (self._tail + chunk)[-_KEPT_OUTPUT_BYTES:]

    def _usage(self) -> _Usage:
        try:
            if time.monotonic() > self._family_expires:
                root = psutil.Process(self.process.pid)
                self._family = [root, *root.children(recursive=True)]
                self._family_expires = time.monotonic() + _FAMILY_SECONDS
            return _Usage(
                max(each.memory_info().rss for each in self._family),
                sum(sum(each.cpu_times()[:2]) for each in self._family),
                not any(each.status() in _NOT_WAITING for each in self._family),
            )
        except psutil.Error:
            self._family_expires = 0.0
            return _Usage()


@dataclass(frozen=True)
class Finished:
    ending: Ending
    stdout: bytes
    stderr: str


def run_program(
    command: Sequence[str],
    limits: Limits,
    *,
    stdin: bytes = b"",
    environment: Mapping[str, str] | None = None,
    folder: Path | None = None,
) -> Finished:
    """Run a program to its end, or to a limit."""
    with tempfile.TemporaryFile() as source, tempfile.TemporaryFile() as sink:
        source.write(stdin)
        source.seek(0)
        child = Child(command, stdin=source, stdout=sink, environment=environment, folder=folder)
        ending = None
        try:
            child.wait_for(child.has_ended, limits)
        except LimitReached as reached:
            ending = reached.ending
        finally:
            child.kill()
        stderr = child.take_stderr()
        sink.seek(0)
        ending = ending or Ending.from_status(child.process.returncode, stderr)
        return Finished(ending, sink.read(), stderr)
