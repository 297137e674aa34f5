"""One run of an `mlir-opt`-like program, followed pass by pass.

A program says nothing when a pass ends, so a harmless pass that does say something goes between
the real ones. It also keeps the pass manager from interleaving passes across functions.
"""

import contextlib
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


@dataclass(frozen=True)
class PassOutput:
    """This is what happened from one marker to the next, or to the program's end."""

    seconds: float
    output: str
    is_last: bool = False
    ending: Ending | None = None

    @property
    def is_abridged(self) -> bool:
        """Tell whether the middle of the output may have been dropped."""
        return len(self.output) > _KEPT_BYTES


def marked_pipeline(passes: Sequence[Pass]) -> str:
    marked = [MARKER]
    for each in passes:
        marked += [MARKER] if each.name == MARKER.name else [each, MARKER]
    return pipeline_text(marked)


class Invocation:
    def __init__(
        self, command: Sequence[str], stdin: IO[bytes], environment: Mapping[str, str]
    ) -> None:
        self._outputs: queue.SimpleQueue[PassOutput] = queue.SimpleQueue()
        self._next: PassOutput | None = None
        self._is_dying = False
        self.child = Child(
            command,
            stdin=stdin,
            stdout=subprocess.DEVNULL,
            environment=environment,
            read_stderr=self._split,
        )

    def outputs(self, limits: Limits) -> Generator[PassOutput, None, None]:
        """Each output is held to `limits`. The last, and only the last, has an ending."""
        try:
            printed = self._next_output(_at_least_a_minute(limits))
            while not printed.ending:
                yield printed
                printed = self._next_output(limits)
            yield printed
        finally:
            self.child.kill()

    def _next_output(self, limits: Limits) -> PassOutput:
        printed = None
        try:
            self.child.wait_for(lambda wait: self._poll(wait) or self._is_dying, limits)
            printed = self.child.wait_for(self._poll, _at_least_a_minute(limits))
            self._next = None
            if not printed.is_last:
                return printed
            self.child.wait_for(self.child.has_ended, _at_least_a_minute(limits))
            ending = _ending(self.child.process.returncode, printed.output)
        except LimitReached as reached:
            printed = printed or self._poll(5) or PassOutput(limits.seconds, "")
            ending = reached.ending
        return replace(printed, ending=ending)

    def _poll(self, seconds: float) -> PassOutput | None:
        with contextlib.suppress(queue.Empty):
            self._next = self._next or self._outputs.get(timeout=seconds)
        return self._next

    def _split(self, stderr: Iterator[bytes]) -> None:
        unsplit, since = bytearray(), time.perf_counter()

        def end_output(output: bytearray, *, is_last: bool) -> None:
            nonlocal since
            text = _STATISTICS.sub("", output.decode(errors="replace"))
            now = time.perf_counter()
            self._outputs.put(PassOutput(now - since, text, is_last))
            since = now

        for chunk in stderr:
            searched = max(len(unsplit) - len(_MARK), 0)
            unsplit += chunk.replace(b"\r", b"")
            self._is_dying |= unsplit.find(b"Stack dump", searched) >= 0
            while (mark := unsplit.find(_MARK, searched)) >= 0:
                end_output(unsplit[:mark], is_last=False)
                del unsplit[: mark + len(_MARK)]
                searched = 0
            if len(unsplit) > 3 * _KEPT_BYTES:
                del unsplit[_KEPT_BYTES:-_KEPT_BYTES]
        end_output(unsplit, is_last=True)


def _at_least_a_minute(limits: Limits) -> Limits:
    """A Debug build can take long to start, or to print a backtrace. That is no hang of a pass."""
    return replace(limits, seconds=max(limits.seconds, 60))


def _ending(status: int, output: str) -> Ending:
    if 128 < status < 256 and crash_report(output) is not None:
        # A wrapper turned the signal into a status: a shell as 128 + N, Python as 256 - N.
        status = 128 - status if status < 192 else status - 256
    return Ending.from_status(status, output)
