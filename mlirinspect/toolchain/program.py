"""The user's own `mlir-opt`-like program as a toolchain."""

import contextlib
import copy
import re
import tempfile
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Self

from mlirinspect.errors import SetupError
from mlirinspect.failure import Diagnostic, Failure, Kind, Signature
from mlirinspect.pipeline import Pass, pipeline_text
from mlirinspect.process import Limits, run_program, scratch_folder
from mlirinspect.toolchain.base import (
    Form,
    InvalidIR,
    LabelledOp,
    Outcome,
    PassResult,
    Toolchain,
    death_failure,
    error_failure,
)
from mlirinspect.toolchain.bindings import Bindings
from mlirinspect.toolchain.expansion import Expander, Refused
from mlirinspect.toolchain.invocation import MARKER, Invocation, Stretch, marked_pipeline
from mlirinspect.toolchain.labelling import label_text
from mlirinspect.toolchain.opt import Opt
from mlirinspect.toolchain.printing import (
    BYTECODE,
    DUMP_FOLDER,
    LOCATIONS,
    PRINTING,
    dump_flags,
    take_dump,
    tidy,
)
from mlirinspect.toolchain.transcript import crash_report, read_diagnostics


class Program(Toolchain):
    def __init__(self, opt: Opt) -> None:
        self.opt = opt
        self.expander = Expander(opt.name, self._spell_out, lambda: opt.passes)
        self._running: Invocation | None = None
        self._spelt_out: dict[str, str] = {}
        self._from_verifier: dict[Signature, bool] = {}
        self._translated: dict[Path, str] = {}

    def versions(self) -> dict[str, str]:
        return {"opt": self.opt.name, **self.opt.versions}

    def expand(self, passes: Sequence[Pass]) -> tuple[Pass, ...]:
        return self.expander.expand(passes)

    def ingest(
        self, source: Path | str | bytes, bytecode: Path, limits: Limits
    ) -> list[LabelledOp]:
        with scratch_folder() as folder:
            if isinstance(source, bytes):
                (folder / "source").write_bytes(source)
                source = folder / "source"
            generic = self.run(source, (), limits, form=Form.GENERIC_WITH_WEIGHTS).ir
        labelled, ops = label_text(generic or "")
        self.store(labelled, (), limits, bytecode, as_text=False)
        return ops

    def steps(
        self, source: Path, passes: Sequence[Pass], limits: Limits
    ) -> Generator[PassResult, None, None]:
        self._translate_if_unreadable(source, limits)
        if DUMP_FOLDER not in self.opt.flags or MARKER.name not in self.opt.passes:
            yield from self._steps_one_by_one(source, passes, limits)
            return
        with scratch_folder() as folder:
            flags = dump_flags(folder)
            results = self._invoke(source, passes, limits, folder / "output", flags)
            with contextlib.closing(results):
                for number, result in enumerate(results):
                    yield replace(result, ir=take_dump(folder, number, result.failure))

    def run(
        self,
        source: Path | str,
        passes: Sequence[Pass],
        limits: Limits,
        *,
        form: Form | None = None,
        fresh: bool = False,
    ) -> Outcome:
        with scratch_folder() as folder:
            output = folder / "output"
            flags = PRINTING[form or Form.SNAPSHOT]
            outcome = self._convert(source, passes, limits, output, *flags, backtrace=fresh)
            if outcome.failure or not form:
                return outcome
            return replace(outcome, ir=tidy(output.read_bytes(), form))

    def store(
        self,
        source: Path | str,
        passes: Sequence[Pass],
        limits: Limits,
        file: Path,
        *,
        as_text: bool,
        fresh: bool = False,
    ) -> Outcome:
        """As `run`, but the IR goes to a file, with its weights and locations."""
        flags = (LOCATIONS,) if as_text else (LOCATIONS, BYTECODE)
        return self._convert(source, passes, limits, file, *flags, backtrace=fresh)

    def native_opt(self, passes: Sequence[Pass]) -> Path | None:
        return self.opt.path if {each.name for each in passes} <= self.opt.passes else None

    def clone(self) -> Self:
        twin = copy.copy(self)
        twin._running = None
        return twin

    def close(self) -> None:
        if self._running:
            self._running.kill()

    def _convert(
        self,
        source: Path | str,
        passes: Sequence[Pass],
        limits: Limits,
        output: Path,
        *flags: str,
        backtrace: bool = False,
    ) -> Outcome:
        _, *results = self._invoke(source, passes, limits, output, flags, backtrace=backtrace)
        if results and results[-1].failure:
            return Outcome(len(results) - 1, results[-1].failure)
        return Outcome(len(passes))

    def _spell_out(self, pipeline: str) -> str:
        if pipeline not in self._spelt_out:
            command = [str(self.opt.path), "--dump-pass-pipeline", f"--pass-pipeline={pipeline}"]
            said = run_program(command, Limits(), stdin=b"module {}").stderr
            # Whether the passes then like an empty module is of no interest.
            printed = re.search(r"^builtin\.module\((?:\n.*?^\)|[^\n]*)", said, re.M | re.S)
            if not printed:
                raise Refused(said)
            self._spelt_out[pipeline] = printed[0]
        return self._spelt_out[pipeline]

    def _translate_if_unreadable(self, source: Path, limits: Limits) -> None:
        """Bytecode that the wheel wrote may be too new for the program, where text is not."""
        try:
            self.run(source, (), limits)
        except InvalidIR:
            with Bindings() as wheel, contextlib.suppress(InvalidIR):
                text = wheel.run(source, (), limits, form=Form.GENERIC_WITH_WEIGHTS).ir
                self._translated[source] = text or ""

    def _steps_one_by_one(
        self, source: Path | str, passes: Sequence[Pass], limits: Limits
    ) -> Iterator[PassResult]:
        """For a program that cannot be followed through all its passes at once."""
        yield PassResult(ir=self.run(source, (), limits, form=Form.SNAPSHOT).ir)
        with scratch_folder() as folder:
            for number, each in enumerate(passes):
                output = folder / f"{number % 2}.mlirbc"
                _, result = self._invoke(source, [each], limits, output, (LOCATIONS, BYTECODE))
                if result.failure:
                    yield result
                    return
                source = output
                yield replace(result, ir=self.run(source, (), limits, form=Form.SNAPSHOT).ir)

    def _invoke(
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
        stretches = self._stretches(source, passes, limits, output, flags, backtrace=backtrace)
        with contextlib.closing(stretches):
            reading = next(stretches)
            if reading.ending:
                self.expand(passes)
                raise _unreadable(reading)
            yield PassResult()
            for number, (each, stretch) in enumerate(zip(passes, stretches, strict=False)):
                result = _result_of(each, stretch)
                if result.failure and result.failure.kind is Kind.ERROR:
                    failure = self._classify(result.failure, source, passes[: number + 1], limits)
                    result = replace(result, failure=failure)
                yield result
                if result.failure:
                    return
            printing = next(stretches)
        if printing.ending and printing.ending.status != 0:
            if "IO failure on output stream" in printing.output:
                raise SetupError(f"cannot write {output}", "Free some space on its disk.")
            raise _unreadable(printing)

    def _stretches(
        self,
        source: Path | str,
        passes: Sequence[Pass],
        limits: Limits,
        output: Path,
        flags: Sequence[str],
        *,
        backtrace: bool = False,
    ) -> Generator[Stretch, None, None]:
        """Reading, each pass, then printing, for as long as the program lives."""

        def invoke(start: Path | str, pipeline: str, into: Path, *more: str) -> Iterator[Stretch]:
            command = [str(self.opt.path), "--mlir-disable-threading", "-o", str(into)]
            command += [flag for flag in more if flag.partition("=")[0] in self.opt.flags]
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
                yield from self._running.stretches(limits)

        if isinstance(source, Path):
            source = self._translated.get(source, source)
        if MARKER.name in self.opt.passes:
            yield from invoke(source, marked_pipeline(passes), output, *flags)
            return
        with scratch_folder() as folder:
            for number, alone in enumerate([[], *([each] for each in passes)]):
                stored = folder / f"{number % 2}.mlirbc"
                [stretch] = invoke(source, pipeline_text(alone), stored, *flags, BYTECODE)
                assert stretch.ending
                yield stretch if stretch.ending.status != 0 else replace(stretch, ending=None)
                source = stored
            yield from invoke(source, pipeline_text([]), output, *flags)

    def _classify(
        self, failure: Failure, source: Path | str, passes: Sequence[Pass], limits: Limits
    ) -> Failure:
        """The verifier's errors look like the pass's own, but go away when it is turned off."""
        if failure.signature not in self._from_verifier:
            with scratch_folder() as folder:
                flags = (*PRINTING[Form.SNAPSHOT], "--verify-each=false")
                again = self._stretches(source, passes, limits, folder / "output", flags)
                passed = sum(1 for _ in takewhile(lambda each: not each.ending, again))
                again.close()
            self._from_verifier[failure.signature] = passed > len(passes)
        verifier = self._from_verifier[failure.signature]
        return replace(failure, kind=Kind.VERIFY) if verifier else failure


def _result_of(applied: Pass, stretch: Stretch) -> PassResult:
    diagnostics, dropped = read_diagnostics(stretch.output)
    result = PassResult(stretch.seconds, None, diagnostics, dropped)
    if not stretch.ending:
        return result
    crash = crash_report(stretch.output)
    if stretch.ending.status == 1 and crash is None:
        return replace(result, failure=error_failure(applied, diagnostics, from_verifier=False))
    return replace(result, failure=death_failure(applied, stretch.ending, crash or stretch.output))


def _unreadable(stretch: Stretch) -> InvalidIR:
    assert stretch.ending
    errors = [each for each in read_diagnostics(stretch.output)[0] if each.severity == "error"]
    if errors and not stretch.ending.kind:
        return InvalidIR(errors[0])
    message = f"the compiler {stretch.ending.description} on reading or printing it"
    return InvalidIR(Diagnostic("error", message))
