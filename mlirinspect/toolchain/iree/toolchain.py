"""IREE's compiler as a toolchain, whose passes are the phases of `iree-compile`.

The installed torch-mlir works beside it. It reads and prints the source, which it does faster and
without copying weights, and it runs any pass that is no phase, so that the other pipelines can be
compared with IREE's. What only IREE can read is left to `iree-opt`.
"""

import contextlib
import copy
import os
import re
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Self, TypeVar

from mlirinspect.errors import InputError
from mlirinspect.ir.model import Module
from mlirinspect.process import Limits, run_program, scratch_folder
from mlirinspect.process.interpreter import OWN_PYTHON, Interpreter
from mlirinspect.process.worker import Worker
from mlirinspect.records import iree_flags
from mlirinspect.records.failure import Failure, headline
from mlirinspect.records.pipeline import Pass
from mlirinspect.toolchain.base import (
    Alternative,
    Form,
    InvalidIR,
    LabelledOp,
    PassResult,
    RunOptions,
    Toolchain,
    fingerprint_of,
    first_error_message,
)
from mlirinspect.toolchain.bindings.toolchain import Bindings
from mlirinspect.toolchain.expansion import UnknownPass
from mlirinspect.toolchain.iree.alternatives import alternatives_to
from mlirinspect.toolchain.iree.compilation import (
    END,
    Compilation,
    all_phases,
    flags_for_phases,
    options_of,
)
from mlirinspect.toolchain.iree.installation import COMPILE, Installation
from mlirinspect.toolchain.iree.spellings import spellings
from mlirinspect.toolchain.iree.transcript import Transcript
from mlirinspect.toolchain.listening.trace import PassTrace
from mlirinspect.toolchain.opt.toolchain import OptProgram
from mlirinspect.wording import first_line

Answer = TypeVar("Answer")

PARSER = "IREE's parser"

# The tensor fills the widest vectors, so that a CPU which lacks them shows that.
PROBE = """\
func.func @main(%x: tensor<1024xf32>) -> tensor<1024xf32> {
  %y = arith.mulf %x, %x : tensor<1024xf32>
  return %y : tensor<1024xf32>
}"""
_EMPTY_FUNCTION = "func.func @main() { return }"


class Iree(Toolchain):
    least_seconds = 10.0

    def __init__(
        self,
        installation: Installation,
        python: Interpreter = OWN_PYTHON,
        typed: Collection[str] = (),
    ) -> None:
        """`typed` are the options that the user gave to this very command."""
        self.installation = installation
        self.program_name = installation.compiler.name if installation.is_own_build else None
        self._typed = typed
        self._accepted: set[tuple[str, ...]] = set()
        self._own_processes(Bindings(python))

    def _own_processes(self, wheel: Bindings) -> None:
        opt = self.installation.opt
        self._wheel, self.worker = wheel, wheel.worker
        self._readers: list[Toolchain] = [wheel, *([OptProgram(opt)] if opt else [])]
        self._running: Compilation | None = None
        self._runtime: Worker | None = None

    def versions(self) -> dict[str, str]:
        own = {"opt": self.program_name} if self.program_name else {}
        wheel = self._wheel.versions()["torch-mlir"]
        return {"iree": self.installation.version, **own, "torch-mlir": wheel}

    def fingerprint(self) -> str:
        return fingerprint_of(self.installation.compiler.binaries, self.versions())

    def expand(self, passes: Sequence[Pass]) -> tuple[Pass, ...]:
        """Each phase gets the flags of the default target, unless its own name another."""
        others, phases = _parted(passes)
        known = [each.name for each in all_phases()]
        for each in phases:
            if each.name not in known:
                raise UnknownPass(each.name, known)
        phases = [replace(each, options=iree_flags.with_target(each.options)) for each in phases]
        if phases:
            self._require_usable(options_of(phases))
        return (*(self._wheel.expand(others) if others else ()), *phases)

    def ingest(
        self, source: Path | str | bytes, bytecode: Path, limits: Limits
    ) -> list[LabelledOp]:
        return _by_any(self._readers, lambda each: each.ingest(source, bytecode, limits))

    def results(
        self, source: Path | str, passes: Sequence[Pass], limits: Limits, options: RunOptions
    ) -> Generator[PassResult, None, None]:
        others, phases = _parted(passes)
        if not passes:
            yield from self._read(source, limits, options)
            return
        if not phases:
            yield from self._wheel.results(source, others, limits, options)
            return
        with scratch_folder() as folder:
            before = RunOptions(options.snapshots, fresh=options.fresh)
            if others:
                handed_over = replace(before, file=folder / "handed-over")
                for result in self._wheel.results(source, others, limits, handed_over):
                    yield result
                if result.failure:
                    return
                source = folder / "handed-over"
            else:
                yield self._read(source, limits, before)[0] if options.snapshots else PassResult()
            yield from self._compile(source, phases, limits, options, folder)

    def hand_over(
        self, source: Path | str, passes: Sequence[Pass], file: Path, limits: Limits
    ) -> Failure | None:
        *_, last = self.results(source, passes, limits, RunOptions(file=file))
        return last.failure

    def listen(self, source: str, passes: Sequence[Pass], limits: Limits) -> list[PassTrace]:
        if any(each.phase for each in passes):
            return super().listen(source, passes, limits)
        return self._wheel.listen(source, passes, limits)

    def native_opt(self, passes: Sequence[Pass]) -> Path | None:
        return self._wheel.native_opt(passes)

    def driver_command(self, phases: Sequence[Pass], file: str) -> list[str]:
        """The command goes on to the end, as a user's does, and so stops at the same failure."""
        flags = [f for f in flags_for_phases(phases) if not f.startswith("--compile-to=")]
        return [str(self.installation.compiler.path), file, *flags, "-o", f"{Path(file).stem}.vmfb"]

    def dispatch_alone(
        self, source: str, phases: Sequence[Pass], name: str, file: str, limits: Limits
    ) -> tuple[str, list[str]] | None:
        program = str(self.installation.compiler.path)
        with scratch_folder() as folder:
            flags = [f for f in flags_for_phases(phases) if not f.startswith("--compile-to=")]
            dump = f"--iree-hal-dump-executable-sources-to={folder}", "-o", os.devnull
            command = [program, "-", *flags, "--compile-to=executable-sources", *dump]
            run_program(command, limits, stdin=source.encode())
            texts = (each.read_text("utf-8") for each in sorted(folder.iterdir()))
            text = next((each for each in texts if re.search(rf"@{re.escape(name)}\b", each)), None)
        flags = [*iree_flags.as_flags(options_of(phases)), "--compile-mode=hal-executable"]
        return (text, [program, file, *flags, "-o", f"{Path(file).stem}.bin"]) if text else None

    def alternatives(self, passes: Sequence[Pass], module: Module) -> list[Alternative]:
        known = self.installation.compiler.flags
        return list(alternatives_to(passes, module, known)) if _parted(passes)[1] else []

    def runtime_worker(self, preload: str) -> Worker:
        """Give the process in which this release's runtime is loaded."""
        self._runtime = self._runtime or Worker(preload, python=self.installation.python)
        return self._runtime

    def clone(self) -> Self:
        """The clone shares what was learnt about the compiler."""
        twin = copy.copy(self)
        twin._own_processes(self._wheel.clone())
        return twin

    def close(self) -> None:
        if self._running:
            self._running.stop()
        for each in filter(None, (*self._readers, self._runtime)):
            each.close()

    def _read(self, source: Path | str, limits: Limits, options: RunOptions) -> list[PassResult]:
        """IREE prints a repro if it can, since it does not read all of the wheel's syntax."""
        readers = self._readers[::-1] if options.form is Form.PLAIN else self._readers
        return _by_any(readers, lambda each: list(each.results(source, (), limits, options)))

    def _compile(
        self,
        source: Path | str,
        phases: Sequence[Pass],
        limits: Limits,
        options: RunOptions,
        folder: Path,
    ) -> Iterator[PassResult]:
        self._require_usable(options_of(phases))
        wanted = options.checkpoint.file if options.checkpoint else options.file
        output = wanted or (folder / "output" if options.form else None)
        # The last phase leaves the IR as it was, so there is no need to run it for that.
        to_run = phases[:-1] if options.form and phases[-1].phase == END else phases
        for file, flags in spellings(source, self._wheel, self, limits, folder):
            command = [str(self.installation.compiler.path), str(file), *flags]
            command += [*flags_for_phases(to_run), "-o", str(output or os.devnull)]
            command += ["--emit-mlir-bytecode"] * (to_run[-1].phase != END)
            results = self._followed(command, to_run, limits, options, wants_output=bool(output))
            with contextlib.closing(results):
                first = next(results)
                if first.failure and first.failure.pass_name == PARSER:
                    continue
                yield (last := first)
                for last in results:
                    yield last
            if options.form and not last.failure:
                yield from [PassResult()] * (len(phases) - len(to_run))
                yield PassResult(
                    ir=self._readers[-1].run(output or "", (), limits, form=options.form).ir
                )
            return
        yield first

    def _followed(
        self,
        command: Sequence[str],
        phases: Sequence[Pass],
        limits: Limits,
        options: RunOptions,
        *,
        wants_output: bool,
    ) -> Generator[PassResult, None, None]:
        """If more than the verdict is wanted, all threads compile and only a failure is traced."""

        def compile_(*, traced: bool) -> Iterator[PassResult]:
            with scratch_folder() as folder:
                self._running = running = Compilation(
                    command, phases, folder / "phases", traced=traced, symbolises=options.fresh
                )
                for result in running.results(limits, snapshots=options.snapshots and not traced):
                    failure = result.failure
                    if traced and failure and running.transcript.running is None:
                        result = replace(result, failure=replace(failure, pass_name=PARSER))
                    yield result

        if not (options.snapshots or wants_output):
            yield from compile_(traced=True)
            return
        for result in compile_(traced=False):
            if result.failure and self._running and not self._running.was_stopped:
                *_, again = compile_(traced=True)
                if again.failure and again.failure.stage == result.failure.stage:
                    result = replace(again, seconds=result.seconds)
            yield result

    def _require_usable(self, options: tuple[str, ...]) -> None:
        """Refuse flags that no source would get through with, or that are not ours to pass on."""
        if options in self._accepted:
            return
        for option in options:
            flag = f"--{iree_flags.name_of(option)}"
            if iree_flags.is_about_output(option):
                raise InputError(
                    f"{flag} decides what {COMPILE} prints or writes, and the run sees to that",
                    "Leave it out. Stop early with --to, and get any step with `show` or `emit`.",
                )
            if iree_flags.may_run_a_program(option) and option not in self._typed:
                raise InputError(
                    f"{flag} could run a program, so it is not taken from a run or a file",
                    f"If you trust it, give --iree-flags='{iree_flags.flags_text(options)}'.",
                )
        command = [str(self.installation.compiler.path), "-", *iree_flags.as_flags(options)]
        # Only generating code shows that the flags of a target are incomplete.
        trial = PROBE if iree_flags.names_a_target(options) else _EMPTY_FUNCTION
        finished = run_program([*command, "-o", os.devnull], Limits(), stdin=trial.encode())
        if finished.ending.status != 0:
            raise InputError(
                f"{COMPILE} refuses these flags: {_complaint(finished.stderr)}",
                f"The source is not at fault. `{COMPILE} --help` lists the flags.",
            )
        self._accepted.add(options)


def _parted(passes: Sequence[Pass]) -> tuple[list[Pass], list[Pass]]:
    others = list(takewhile(lambda each: not each.phase, passes))
    phases = list(passes[len(others) :])
    if late := next((each for each in phases if not each.phase), None):
        message = f"the pass '{late.name}' cannot run after a phase of {COMPILE}"
        raise InputError(message, "Put it before the first phase.")
    return others, phases


def _by_any(readers: Sequence[Toolchain], ask: Callable[[Toolchain], Answer]) -> Answer:
    """If none of them reads the IR, the last one's reason is given."""
    for each in readers[:-1]:
        with contextlib.suppress(InvalidIR):
            return ask(each)
    return ask(readers[-1])


def _complaint(stderr: str) -> str:
    transcript = Transcript()
    transcript.read(iter([stderr.encode()]))
    error = first_error_message(transcript.diagnostics[0])
    plain = re.sub(rf"(?m)^\S*{COMPILE}\S*: |\s+Try: .*", "", stderr).strip()
    return headline(error) or first_line(plain.replace("\nDid you", " Did you"))
