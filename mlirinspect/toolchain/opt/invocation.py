"""One run of an `mlir-opt`-like program, followed pass by pass.

A program says nothing when a pass ends, so a harmless pass that does say something goes between
the real ones. It also keeps the pass manager from interleaving passes across functions.
"""

import queue
import re
import subprocess
import time
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import IO

from mlirinspect.process import Child, Ending, LimitReached, Limits
from mlirinspect.records.pipeline import Pass, pipeline_text
from mlirinspect.toolchain.opt.transcript import crash_report

MARKER = Pass("print-op-stats")

_MARK = b"Operations encountered:\n"
_STATISTICS = re.compile(r"\A-+\n(?: *\S+ *, \d+\n)*")
_KEPT_BYTES = 1 << 20
_PATIENCE_SECONDS = 60


@dataclass(frozen=True)
class PassOutput:
    """The time from one marker to the next, or to the program's end."""

    seconds: float
    output: str
    ending: Ending | None = None


def marked_pipeline(passes: Sequence[Pass]) -> str:
    marked = [MARKER]
    for each in passes:
        marked += [MARKER] if each.name == MARKER.name else [each, MARKER]
    return pipeline_text(marked)


class Invocation:
    def __init__(
        self, command: Sequence[str], stdin: IO[bytes], environment: Mapping[str, str]
    ) -> None:
        self._outputs: queue.SimpleQueue[tuple[PassOutput, bool]] = queue.SimpleQueue()
        self._is_dying = False
        self.child = Child(
            command,
            stdin=stdin,
            stdout=subprocess.DEVNULL,
            environment=environment,
            listen=self._split,
        )

    def outputs(self, limits: Limits) -> Generator[PassOutput, None, None]:
        """Each is held to `limits`. The last, and only the last, has an ending."""
        try:
            printed = self._next_output(_patient(limits))
            while not printed.ending:
                yield printed
                printed = self._next_output(limits)
            yield printed
        finally:
            self.child.kill()

    def _next_output(self, limits: Limits) -> PassOutput:
        arrived: list[tuple[PassOutput, bool]] = []

        def arrives(seconds: float) -> bool:
            try:
                arrived.append(self._outputs.get(timeout=seconds))
            except queue.Empty:
                return False
            return True

        try:
            self.child.wait_until(lambda seconds: arrives(seconds) or self._is_dying, limits)
            if not arrived:
                self.child.wait_until(arrives, _patient(limits))
            printed, is_last = arrived[0]
            if not is_last:
                return printed
            self.child.wait_until(self.child.has_ended, _patient(limits))
            ending = _ending(self.child.process.returncode, printed.output)
        except LimitReached as reached:
            printed = arrived[0][0] if arrived or arrives(5) else PassOutput(limits.seconds, "")
            ending = reached.ending
        return PassOutput(printed.seconds, printed.output, ending)

    def _split(self, stderr: Iterator[bytes]) -> None:
        heard, since = bytearray(), time.perf_counter()

        def end_output(output: bytearray, *, is_last: bool) -> None:
            nonlocal since
            text = _STATISTICS.sub("", output.decode(errors="replace"))
            now = time.perf_counter()
            self._outputs.put((PassOutput(now - since, text), is_last))
            since = now

        for chunk in stderr:
            searched = max(len(heard) - len(_MARK), 0)
            heard += chunk.replace(b"\r", b"")
            self._is_dying |= heard.find(b"Stack dump", searched) >= 0
            while (mark := heard.find(_MARK, searched)) >= 0:
                end_output(heard[:mark], is_last=False)
                del heard[: mark + len(_MARK)]
                searched = 0
            if len(heard) > 3 * _KEPT_BYTES:
                del heard[_KEPT_BYTES:-_KEPT_BYTES]
        end_output(heard, is_last=True)


def _patient(limits: Limits) -> Limits:
    """A Debug build can take long to start, or to print a backtrace. That is no hang of a pass."""
    return replace(limits, seconds=max(limits.seconds, _PATIENCE_SECONDS))


def _ending(status: int, output: str) -> Ending:
    if 128 < status < 256 and crash_report(output) is not None:
        # A wrapper turned the signal into a status: a shell as 128 + N, Python as 256 - N.
        status = 128 - status if status < 192 else status - 256
    return Ending.from_status(status, output)
