"""One run of `iree-compile`, followed phase by phase through the IR that it dumps after each."""

import subprocess
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from mlirinspect.errors import InputError
from mlirinspect.process import Child, Ending, LimitReached, Limits
from mlirinspect.records.iree_flags import as_flags
from mlirinspect.records.pipeline import IREE_PIPELINE, Pass, named_pipelines
from mlirinspect.toolchain.base import Form, PassResult
from mlirinspect.toolchain.iree.transcript import TRACING, Transcript
from mlirinspect.toolchain.opt import printing

END = "end"
"""The last phase writes a module for the runtime, and leaves no IR."""


def all_phases() -> tuple[Pass, ...]:
    return named_pipelines()[IREE_PIPELINE].passes


def options_of(phases: Sequence[Pass]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(option for each in phases for option in each.options))


def flags_for_phases(phases: Sequence[Pass]) -> list[str]:
    """Give the flags that make `iree-compile` run just these phases."""
    known, wanted = ([each.phase for each in some] for some in (all_phases(), phases))
    first = known.index(wanted[0]) if wanted[0] in known else 0
    if wanted != known[first : first + len(wanted)]:
        hint = "Choose where they begin and end with --from and --to."
        raise InputError("IREE's phases cannot be left out, repeated or reordered", hint)
    return [
        *as_flags(options_of(phases)),
        *[f"--compile-from={known[first - 1]}"] * (first > 0),
        *[f"--compile-to={wanted[-1]}"] * (wanted[-1] != END),
    ]


class Compilation:
    """A traced compilation tells which pass fails, but has one thread and gives no snapshots."""

    def __init__(
        self,
        command: Sequence[str],
        phases: Sequence[Pass],
        dumps: Path,
        *,
        traced: bool,
        symbolises: bool,
    ) -> None:
        self._phases, self._dumps = phases, dumps
        self._since = time.time()
        self.transcript = Transcript()
        self.ending: Ending | None = None
        self.was_stopped = False
        watching = [*printing.PRINTING[Form.SNAPSHOT], *TRACING * traced]
        dumps.mkdir()
        self._child = Child(
            [*command, *watching, f"--dump-compilation-phases-to={dumps}"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            # Looking up the symbols of a backtrace takes longer than many experiments.
            environment={} if symbolises else {"LLVM_DISABLE_SYMBOLIZATION": "1"},
            read_stderr=self.transcript.read,
        )

    def results(self, limits: Limits, *, snapshots: bool) -> Iterator[PassResult]:
        """Yield a result for each phase, up to a failure. Each is held to `limits`."""
        given = 0
        try:
            while not self.ending:
                self._wait_for_a_phase(limits)
                # The latest dump may still be growing, and its phase fails if nothing follows it.
                ready = self._completed() - (not self.ending or self.ending.status == 0)
                if self.ending and self.ending.status == 0:
                    ready = len(self._phases) - 1
                for phase in self._phases[given : min(ready, len(self._phases) - 1)]:
                    yield self._result_of(phase, snapshots)
                    given += 1
        finally:
            self._child.kill()
        last, (said, dropped) = self._phases[given], self.transcript.diagnostics
        failure = self.transcript.failure(last, self.ending) if self.ending.status != 0 else None
        result = self._result_of(last, snapshots and not failure)
        yield PassResult(result.seconds, result.ir, said, dropped, failure)

    def stop(self) -> None:
        self.was_stopped = True
        self._child.kill()

    def _wait_for_a_phase(self, limits: Limits) -> None:
        child, before = self._child, self._completed()
        try:
            child.wait_for(lambda wait: child.has_ended(wait) or self._completed() > before, limits)
        except LimitReached as reached:
            self.ending = reached.ending
        else:
            if child.has_ended(0):
                self.ending = Ending.from_status(child.process.returncode, self.transcript.said)

    def _completed(self) -> int:
        """Count the phases up to the last that has a dump. Some flags make IREE skip a phase."""
        dumped = {each.stem.rpartition(".")[2] for each in self._dumps.iterdir()}
        numbered = enumerate(self._phases, 1)
        return max((number for number, each in numbered if each.phase in dumped), default=0)

    def _result_of(self, phase: Pass, snapshot: bool) -> PassResult:
        dump = next(self._dumps.glob(f"*.{phase.phase}.mlir"), None)
        ended = dump.stat().st_mtime if dump else time.time() if self.ending else self._since
        seconds, self._since = max(ended - self._since, 0), max(ended, self._since)
        ir = printing.tidy(dump.read_bytes(), Form.SNAPSHOT) if dump and snapshot else None
        return PassResult(seconds, ir)
