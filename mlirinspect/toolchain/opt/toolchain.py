"""The user's own `mlir-opt`-like program as a toolchain."""

import contextlib
import copy
import re
import tempfile
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import Self

from mlirinspect.errors import SetupError
from mlirinspect.process import Limits, run_program, scratch_folder
from mlirinspect.records.failure import Failure, Kind, Signature
from mlirinspect.records.pipeline import Pass, pipeline_text
from mlirinspect.toolchain.base import (
    Form,
    InvalidIR,
    LabelledOp,
    PassResult,
    RunOptions,
    Toolchain,
    death_failure,
    death_outside_passes,
    error_failure,
    fingerprint_of,
)
from mlirinspect.toolchain.expansion import DESCRIBES_TARGET, Expander, PipelineRefused
from mlirinspect.toolchain.listening import logs
from mlirinspect.toolchain.listening.trace import PassTrace, PatternAttempt
from mlirinspect.toolchain.opt import printing
from mlirinspect.toolchain.opt.invocation import MARKER, Invocation, PassOutput, marked_pipeline
from mlirinspect.toolchain.opt.labelling import label_text
from mlirinspect.toolchain.opt.program import Opt
from mlirinspect.toolchain.opt.transcript import crash_report, read_diagnostics


class OptProgram(Toolchain):
    def __init__(self, opt: Opt) -> None:
        self.opt = opt
        self.program_name = opt.name
        self.expander = Expander(opt.name, cache(self._spell_out), lambda: opt.passes)
        self._running: Invocation | None = None
        self._from_verifier: dict[Signature, bool] = {}

    def versions(self) -> dict[str, str]:
        return {"opt": self.opt.name, **self.opt.versions}

    def fingerprint(self) -> str:
        return fingerprint_of(self.opt.binaries, self.versions())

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
        list(self.results(labelled, (), limits, RunOptions(file=bytecode)))
        return ops

    def results(
        self, source: Path | str, passes: Sequence[Pass], limits: Limits, options: RunOptions
    ) -> Generator[PassResult, None, None]:
        with (
            scratch_folder() as folder,
            contextlib.closing(self._outputs(source, passes, limits, options, folder)) as outputs,
        ):
            for number, (each, printed) in enumerate(zip((None, *passes), outputs, strict=False)):
                if not each and printed.ending:
                    self.opt.require_working()
                    self.expander.spelt_out(passes)
                    raise _unreadable(printed)
                result = _result_of(each, printed) if each else PassResult()
                failure = result.failure and self._classify(
                    result.failure, source, passes[:number], limits
                )
                snapshot = (
                    printing.take_dump(folder, number, failure) if options.snapshots else None
                )
                yield replace(result, ir=snapshot, failure=failure)
                if failure:
                    return
            if (printed := next(outputs)).ending and printed.ending.status != 0:
                if "IO failure on output stream" in printed.output:
                    raise SetupError(
                        f"cannot write {options.file or folder}", "Free some space on its disk."
                    )
                raise _unreadable(printed)
            if options.form:
                yield PassResult(ir=printing.tidy((folder / "output").read_bytes(), options.form))
        if options.snapshots and options.file:
            # The flags that keep weights out of snapshots would keep them out of the file too.
            list(self.results(source, passes, limits, replace(options, snapshots=False)))

    def listen(self, source: str, passes: Sequence[Pass], limits: Limits) -> list[PassTrace]:
        has_debug_log, ended = self.opt.has_debug_log, list[PassOutput]()
        with scratch_folder() as folder:
            (actions := folder / "actions").touch()
            flags = [logs.DEBUG_FLAG if has_debug_log else f"--log-actions-to={actions}"]
            flags += ["--allow-unregistered-dialect"]
            outputs = self._outputs(source, passes, limits, RunOptions(), folder, *flags)
            with contextlib.closing(outputs):
                for printed in outputs:
                    ended.append(printed)
                    if printed.ending:
                        break
            action_log = actions.read_text(errors="replace")
        if ended[0].ending:
            raise _unreadable(ended[0])
        whole = list(takewhile(_is_whole, ended[1:]))
        attempts: Iterator[tuple[PatternAttempt, ...]]
        if has_debug_log:
            attempts, deaf = (logs.read_debug_log(each.output) for each in whole), ""
        else:
            attempts = logs.read_action_log(action_log)
            deaf = f"{self.opt.name} was built without assertions"
        return [
            PassTrace(each, next(attempts, ()), bool(printed.ending), deaf)
            for each, printed in zip(passes, whole, strict=False)
        ]

    def native_opt(self, passes: Sequence[Pass]) -> Path | None:
        return self.opt.path if {each.name for each in passes} <= self.opt.passes else None

    def clone(self) -> Self:
        """The clone shares what was learnt about the program."""
        twin = copy.copy(self)
        twin._running = None
        return twin

    def close(self) -> None:
        if self._running:
            self._running.child.kill()

    def _outputs(
        self,
        source: Path | str,
        passes: Sequence[Pass],
        limits: Limits,
        options: RunOptions,
        folder: Path,
        *more_flags: str,
    ) -> Generator[PassOutput, None, None]:
        """Yield the output of reading, of each pass and of printing, while the program lives."""

        def invoke(
            start: Path | str, pipeline: str, into: Path, *flags: str
        ) -> Iterator[PassOutput]:
            command = [str(self.opt.path), "--mlir-disable-threading", "-o", str(into)]
            command += [f for f in (*flags, *more_flags) if f.partition("=")[0] in self.opt.flags]
            command += [f"--pass-pipeline={pipeline}"]
            # Looking up the symbols of a backtrace takes longer than a hundred experiments.
            environment = {} if options.fresh else {"LLVM_DISABLE_SYMBOLIZATION": "1"}
            with tempfile.TemporaryFile() as stdin:
                if isinstance(start, Path):
                    command.append(str(start.absolute()))
                else:
                    stdin.write(start.encode())
                    stdin.seek(0)
                self._running = Invocation(command, stdin, environment)
                yield from self._running.outputs(limits)

        no_passes = pipeline_text([])
        output, flags = folder / "output", printing.PRINTING[options.form or Form.SNAPSHOT]
        if options.file and not options.snapshots:
            output, flags = options.file, printing.AS_BYTECODE
        dumps = printing.dump_flags(folder) if options.snapshots else ()
        if MARKER.name in self.opt.passes and (not dumps or printing.DUMP_FOLDER in self.opt.flags):
            yield from invoke(source, marked_pipeline(passes), output, *flags, *dumps)
            return
        # This program cannot be followed through all its passes, so it is started for each.
        for number, alone in enumerate([[], *([each] for each in passes)]):
            stored = folder / f"{number % 2}.mlirbc"
            [printed] = invoke(source, pipeline_text(alone), stored, *printing.AS_BYTECODE)
            if printed.ending and printed.ending.status == 0:
                printed = replace(printed, ending=None)
                if dumps:
                    list(invoke(stored, no_passes, folder / printing.dump_name(number), *flags))
            yield printed
            source = stored
        yield from invoke(source, no_passes, output, *flags)

    def _classify(
        self, failure: Failure, source: Path | str, passes: Sequence[Pass], limits: Limits
    ) -> Failure:
        """The verifier's errors look like the pass's own, but go away when it is turned off."""
        if failure.kind is Kind.ERROR and failure.signature not in self._from_verifier:
            with scratch_folder() as folder:
                again = self._outputs(
                    source, passes, limits, RunOptions(), folder, "--verify-each=false"
                )
                passed = sum(1 for _ in takewhile(lambda each: not each.ending, again))
                again.close()
            self._from_verifier[failure.signature] = passed > len(passes)
        verifier = self._from_verifier.get(failure.signature)
        return replace(failure, kind=Kind.VERIFY) if verifier else failure

    def _spell_out(self, pipeline: str) -> str:
        command = [str(self.opt.path), "--dump-pass-pipeline", f"--pass-pipeline={pipeline}"]
        finished = run_program(command, Limits(), stdin=b"module {}")
        said = finished.stderr
        if not (printed := re.search(r"^builtin\.module\((?:\n.*?^\)|[^\n]*)", said, re.M | re.S)):
            self.opt.require_working()
            raise PipelineRefused(said)
        # Whether other passes like an empty module is of no interest.
        if DESCRIBES_TARGET in pipeline and finished.ending.status:
            raise PipelineRefused(said[printed.end() :])
        return printed[0]


def _is_whole(printed: PassOutput) -> bool:
    return not (printed.is_abridged or (printed.ending and printed.ending.kind))


def _result_of(applied: Pass, printed: PassOutput) -> PassResult:
    diagnostics, dropped = read_diagnostics(printed.output)
    result = PassResult(printed.seconds, None, diagnostics, dropped)
    if not printed.ending:
        return result
    crash = crash_report(printed.output)
    if printed.ending.status == 1 and crash is None:
        return replace(result, failure=error_failure(applied, diagnostics, from_verifier=False))
    failure = death_failure(applied, printed.ending, crash or printed.output, diagnostics)
    return replace(result, failure=failure)


def _unreadable(printed: PassOutput) -> InvalidIR:
    assert printed.ending
    errors = [each for each in read_diagnostics(printed.output)[0] if each.severity == "error"]
    if errors and not printed.ending.kind:
        return InvalidIR(errors[0])
    return death_outside_passes(printed.ending)
