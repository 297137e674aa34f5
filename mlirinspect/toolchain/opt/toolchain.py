"""The user's own `mlir-opt`-like program as a toolchain."""

import contextlib
import copy
import re
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

from mlirinspect.process import Limits, run_program, scratch_folder
from mlirinspect.records.pipeline import Pass
from mlirinspect.toolchain.base import (
    Form,
    InvalidIR,
    LabelledOp,
    Outcome,
    PassResult,
    Toolchain,
    fingerprint_of,
)
from mlirinspect.toolchain.bindings.toolchain import Bindings
from mlirinspect.toolchain.expansion import Expander, Refused
from mlirinspect.toolchain.opt.invocation import MARKER
from mlirinspect.toolchain.opt.labelling import label_text
from mlirinspect.toolchain.opt.printing import (
    BYTECODE,
    DUMP_FOLDER,
    LOCATIONS,
    PRINTING,
    dump_flags,
    take_dump,
    tidy,
)
from mlirinspect.toolchain.opt.program import Opt
from mlirinspect.toolchain.opt.runner import PassRunner


class OptProgram(Toolchain):
    def __init__(self, opt: Opt) -> None:
        self.opt = opt
        self.program_name = opt.name
        self.expander = Expander(opt.name, self._spell_out, lambda: opt.passes)
        self._runner = PassRunner(opt, self.expander)
        self._spelt_out: dict[str, str] = {}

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
            results = self._runner.results(source, passes, limits, folder / "output", flags)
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
        twin._runner = self._runner.clone()
        return twin

    def close(self) -> None:
        self._runner.close()

    def _convert(
        self,
        source: Path | str,
        passes: Sequence[Pass],
        limits: Limits,
        output: Path,
        *flags: str,
        backtrace: bool = False,
    ) -> Outcome:
        _, *results = self._runner.results(
            source, passes, limits, output, flags, backtrace=backtrace
        )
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
                self._runner.translated[source] = text or ""

    def _steps_one_by_one(
        self, source: Path | str, passes: Sequence[Pass], limits: Limits
    ) -> Iterator[PassResult]:
        """For a program that cannot be followed through all its passes at once."""
        yield PassResult(ir=self.run(source, (), limits, form=Form.SNAPSHOT).ir)
        with scratch_folder() as folder:
            for number, each in enumerate(passes):
                output = folder / f"{number % 2}.mlirbc"
                _, result = self._runner.results(
                    source, [each], limits, output, (LOCATIONS, BYTECODE)
                )
                if result.failure:
                    yield result
                    return
                source = output
                yield replace(result, ir=self.run(source, (), limits, form=Form.SNAPSHOT).ir)
