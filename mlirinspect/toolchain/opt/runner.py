"""Runs passes in an `mlir-opt`-like program, and tells how each of them ended."""

import contextlib
import copy
import tempfile
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Self

from mlirinspect.errors import SetupError
from mlirinspect.process import Limits, scratch_folder
from mlirinspect.records.failure import Failure, Kind, Signature
from mlirinspect.records.pipeline import Pass, pipeline_text
from mlirinspect.toolchain.base import (
    Form,
    InvalidIR,
    PassResult,
    death_failure,
    death_outside_passes,
    error_failure,
)
from mlirinspect.toolchain.expansion import Expander
from mlirinspect.toolchain.opt.invocation import MARKER, Invocation, PassOutput, marked_pipeline
from mlirinspect.toolchain.opt.printing import (
    BYTECODE,
    PRINTING,
)
from mlirinspect.toolchain.opt.program import Opt
from mlirinspect.toolchain.opt.transcript import crash_report, read_diagnostics


class PassRunner:
    def __init__(self, opt: Opt, expander: Expander) -> None:
        self._opt = opt
        self._expander = expander
        self._running: Invocation | None = None
        self._from_verifier: dict[Signature, bool] = {}
        self.translated: dict[Path, str] = {}
        """The text that stands in for bytecode which the program cannot read."""

    def clone(self) -> Self:
        """It shares what was learnt about the program."""
        twin = copy.copy(self)
        twin._running = None
        return twin

    def close(self) -> None:
        if self._running:
            self._running.child.kill()

    def results(
        self,
        source: Path | str,
        passes: Sequence[Pass],
        limits: Limits,
        output: Path,
        flags: Sequence[str],
        *,
        backtrace: bool = True,
    ) -> Generator[PassResult, None, None]:
        """A result for reading the source, then one for each pass, up to a failure."""
        outputs = self._outputs(source, passes, limits, output, flags, backtrace=backtrace)
        with contextlib.closing(outputs):
            reading = next(outputs)
            if reading.ending:
                self._expander.expand(passes)
                raise _unreadable(reading)
            yield PassResult()
            for number, (each, printed) in enumerate(zip(passes, outputs, strict=False)):
                result = _result_of(each, printed)
                if result.failure and result.failure.kind is Kind.ERROR:
                    failure = self._classify(result.failure, source, passes[: number + 1], limits)
                    result = replace(result, failure=failure)
                yield result
                if result.failure:
                    return
            printing = next(outputs)
        if printing.ending and printing.ending.status != 0:
            if "IO failure on output stream" in printing.output:
                raise SetupError(f"cannot write {output}", "Free some space on its disk.")
            raise _unreadable(printing)

    def _outputs(
        self,
        source: Path | str,
        passes: Sequence[Pass],
        limits: Limits,
        output: Path,
        flags: Sequence[str],
        *,
        backtrace: bool = False,
    ) -> Generator[PassOutput, None, None]:
        """Reading, each pass, then printing, for as long as the program lives."""

        def invoke(
            start: Path | str, pipeline: str, into: Path, *more: str
        ) -> Iterator[PassOutput]:
            command = [str(self._opt.path), "--mlir-disable-threading", "-o", str(into)]
            command += [flag for flag in more if flag.partition("=")[0] in self._opt.flags]
            command += [f"--pass-pipeline={pipeline}"]
            # Looking up the symbols of a backtrace takes longer than a hundred experiments.
            environment = {} if backtrace else {"LLVM_DISABLE_SYMBOLIZATION": "1"}
            with tempfile.TemporaryFile() as stdin:
                if isinstance(start, Path):
                    command.append(str(start.absolute()))
                else:
                    stdin.write(start.encode())
                    stdin.seek(0)
                self._running = Invocation(command, stdin, environment)
                yield from self._running.outputs(limits)

        if isinstance(source, Path):
            source = self.translated.get(source, source)
        if MARKER.name in self._opt.passes:
            yield from invoke(source, marked_pipeline(passes), output, *flags)
            return
        with scratch_folder() as folder:
            for number, alone in enumerate([[], *([each] for each in passes)]):
                stored = folder / f"{number % 2}.mlirbc"
                [printed] = invoke(source, pipeline_text(alone), stored, *flags, BYTECODE)
                assert printed.ending
                yield printed if printed.ending.status != 0 else replace(printed, ending=None)
                source = stored
            yield from invoke(source, pipeline_text([]), output, *flags)

    def _classify(
        self, failure: Failure, source: Path | str, passes: Sequence[Pass], limits: Limits
    ) -> Failure:
        """The verifier's errors look like the pass's own, but go away when it is turned off."""
        if failure.signature not in self._from_verifier:
            with scratch_folder() as folder:
                flags = (*PRINTING[Form.SNAPSHOT], "--verify-each=false")
                again = self._outputs(source, passes, limits, folder / "output", flags)
                passed = sum(1 for _ in takewhile(lambda each: not each.ending, again))
                again.close()
            self._from_verifier[failure.signature] = passed > len(passes)
        verifier = self._from_verifier[failure.signature]
        return replace(failure, kind=Kind.VERIFY) if verifier else failure


def _result_of(applied: Pass, printed: PassOutput) -> PassResult:
    diagnostics, dropped = read_diagnostics(printed.output)
    result = PassResult(printed.seconds, None, diagnostics, dropped)
    if not printed.ending:
        return result
    crash = crash_report(printed.output)
    if printed.ending.status == 1 and crash is None:
        return replace(result, failure=error_failure(applied, diagnostics, from_verifier=False))
    return replace(result, failure=death_failure(applied, printed.ending, crash or printed.output))


def _unreadable(printed: PassOutput) -> InvalidIR:
    assert printed.ending
    errors = [each for each in read_diagnostics(printed.output)[0] if each.severity == "error"]
    if errors and not printed.ending.kind:
        return InvalidIR(errors[0])
    return death_outside_passes(printed.ending)
