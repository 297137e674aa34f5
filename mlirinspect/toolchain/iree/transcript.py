"""Reads from the standard error of `iree-compile` which pass failed, and in which dispatch.

IREE's errors name no pass, and some failures print nothing at all. So a traced compilation has MLIR
print the IR before each pass and after a failed one, without regions, which makes each dump a line:

    // -----// IR Dump After SPIRVEmulateI64Pass Failed: iree-spirv-emulate-i64 //----- //
    func.func @main$async_dispatch_0_elementwise_3_i64() {...}

The first `Failed` is the real pass; the later ones only ran it. After a crash or a hang, the last
`Before` is the pass that never ended.
"""

import re
from collections import deque
from collections.abc import Iterator
from dataclasses import replace

from mlirinspect.process import Ending
from mlirinspect.records.failure import Diagnostic, Failure
from mlirinspect.records.origin import ids_in, with_public_paths
from mlirinspect.records.pipeline import Pass
from mlirinspect.toolchain.base import death_failure, error_failure
from mlirinspect.toolchain.opt.transcript import crash_report, read_diagnostics

TRACING = (
    "--mlir-disable-threading",
    "--mlir-print-ir-before-all",
    "--mlir-print-ir-after-failure",
    "--mlir-print-skip-regions",
    "--mlir-print-assume-verified",
    "--mlir-print-local-scope",
)

_HEADER = re.compile(
    r"// -----// IR Dump (?:Before|After) (?P<class>.*?)(?P<failed> Failed)?"
    r"(?:(?:: | \()(?P<argument>[\w-]+).*)? //----- //"
)
_PHASE_DUMP = "iree-util-dump-module"
_SYMBOL = re.compile(r'(?:[\w.]+ )+@"?([^\s"(]+)')
_DISPATCH = re.compile(r"@?([\w$]*_dispatch_\d+\w*)")
_LINKER_ERROR = re.compile(r"^\S*(?:lld|ld)(?:\.\w+)?: error: (.*)", re.MULTILINE)
_KEPT_LINES = 2000
_KEPT_CHARACTERS = 20_000


class Transcript:
    """A transcript is filled on another thread, and may be asked once the program has ended."""

    def __init__(self) -> None:
        self.running: str | None = None
        """This pass began last. It is None if the program never got as far as a pass."""
        self._failed: str | None = None
        self._dispatch = self._location = ""
        self._head: list[str] = []
        self._tail: deque[str] = deque(maxlen=_KEPT_LINES)

    def read(self, chunks: Iterator[bytes]) -> None:
        header, in_dump = None, False
        for line in _lines(chunks):
            if header:
                self._take_dump(header, line)
                header, in_dump = None, bool(line)
            elif header := _HEADER.fullmatch(line):
                continue
            elif in_dump:
                in_dump = bool(line)
            else:
                (self._head if len(self._head) < _KEPT_LINES else self._tail).append(line)

    @property
    def said(self) -> str:
        """This is the output without the dumps."""
        return "\n".join([*self._head, *self._tail])

    @property
    def diagnostics(self) -> tuple[tuple[Diagnostic, ...], int]:
        """Give the diagnostics, and how many were over the cap.

        A linker's error comes first, since IREE's own only says that linking failed.
        """
        # A signature drops the name of a dispatch, which changes as the IR shrinks, as a symbol.
        kept, dropped = read_diagnostics(_DISPATCH.sub(r"@\1", self.said))
        if linker := _LINKER_ERROR.search(self.said):
            kept = (Diagnostic("error", with_public_paths(linker[1])), *kept)
        return kept, dropped

    def failure(self, phase: Pass, ending: Ending) -> Failure:
        """Describe how the program failed in this phase."""
        crash, (said, _) = crash_report(self.said), self.diagnostics
        if ending.status == 1 and crash is None:
            inner = replace(phase, name=self._failed or phase.name)
            failure = error_failure(inner, said, from_verifier=False)
            if not self._failed:
                return failure
        else:
            inner = replace(phase, name=self.running or phase.name)
            failure = death_failure(inner, ending, crash or self.said, said)
        if self._dispatch and not ids_in(failure.location):
            failure = replace(failure, location=with_public_paths(self._location))
        return replace(failure, dispatch=self._dispatch)

    def _take_dump(self, header: re.Match[str], op: str) -> None:
        name = header["argument"] or header["class"]
        if header["failed"]:
            self._failed = self._failed or name
        else:
            self.running = "" if name == _PHASE_DUMP else name
        if self._failed and (self._dispatch or not header["failed"]):
            return
        # The module inside an executable has no name, so it belongs to what was named before it.
        if symbol := _SYMBOL.match(op):
            if dispatch := _DISPATCH.fullmatch(symbol[1]):
                self._dispatch, self._location = dispatch[1], op[op.rfind(" loc(") + 1 :]
            elif not op.startswith("hal.executable.variant"):
                self._dispatch = ""
        elif name == _PHASE_DUMP:
            self._dispatch = ""


def _lines(chunks: Iterator[bytes]) -> Iterator[str]:
    unfinished = b""
    for chunk in chunks:
        *lines, unfinished = (unfinished[:_KEPT_CHARACTERS] + chunk).split(b"\n")
        yield from (each[:_KEPT_CHARACTERS].decode(errors="replace").rstrip() for each in lines)
    yield unfinished.decode(errors="replace")
