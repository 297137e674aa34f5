"""The user's program, with the installed torch-mlir standing in for passes that it cannot run.

That is needed in two cases. With `then_wheel`, the wheel takes over from the first stage that the
program lacks. And a named pipeline may hold upstream passes that the program has no name for, so
that it cannot run them one at a time: `torch-mlir-opt` has three in its TOSA pipeline.
"""

import contextlib
import copy
import re
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Self

from mlirinspect.errors import InputError, SetupError
from mlirinspect.process import Limits, scratch_folder
from mlirinspect.process.interpreter import OWN_PYTHON, Interpreter
from mlirinspect.records.pipeline import Pass
from mlirinspect.records.pipeline.passes import OWN_PASSES
from mlirinspect.toolchain.base import (
    Form,
    InvalidIR,
    LabelledOp,
    PassResult,
    RunOptions,
    Toolchain,
)
from mlirinspect.toolchain.bindings.toolchain import Bindings
from mlirinspect.toolchain.expansion import UnknownPass
from mlirinspect.toolchain.listening.trace import PassTrace
from mlirinspect.toolchain.opt.program import Opt
from mlirinspect.toolchain.opt.toolchain import OptProgram

_TEXT_FORMS = Form.CUSTOM_WITH_WEIGHTS, Form.GENERIC_WITH_WEIGHTS


class OptWithWheel(Toolchain):
    def __init__(
        self, opt: Opt, python: Interpreter = OWN_PYTHON, *, then_wheel: bool = False
    ) -> None:
        self.opt = opt
        self.program_name = opt.name
        self._then_wheel = then_wheel
        self._program = OptProgram(opt)
        self._wheel = Bindings(python)
        self._unnamed: set[str] = set(OWN_PASSES)
        self.worker = self._wheel.worker
        # Remembered, so that an experiment with a few passes runs them where the lowering did.
        self._taken_over: set[Pass] = set()

    def versions(self) -> dict[str, str]:
        return self._program.versions()

    def fingerprint(self) -> str:
        return self._program.fingerprint()[:8] + self._wheel.fingerprint()[:8]

    def expand(self, passes: Sequence[Pass]) -> tuple[Pass, ...]:
        try:
            return tuple(self._expand(passes))
        except UnknownPass:
            if not self._then_wheel:
                raise
        return self._wheel.expand(passes)

    def ingest(
        self, source: Path | str | bytes, bytecode: Path, limits: Limits
    ) -> list[LabelledOp]:
        return self._program.ingest(source, bytecode, limits)

    def results(
        self, source: Path | str, passes: Sequence[Pass], limits: Limits, options: RunOptions
    ) -> Generator[PassResult, None, None]:
        segments = self._segments(passes)
        if not passes and self._taken_over:
            # IR from a late stage may have dialects that only the wheel knows.
            with contextlib.suppress(InvalidIR):
                yield from list(self._read_and_run(self._program, source, (), limits, options))
                return
            segments = [(self._wheel, [])]
        with scratch_folder() as folder:
            for number, (runner, segment) in enumerate(segments):
                handover = folder / str(number)
                is_last = number == len(segments) - 1
                own = options if is_last else replace(options, form=None, file=handover)
                results = self._read_and_run(runner, source, segment, limits, own)
                with contextlib.closing(results):
                    if number:
                        self._skip_reading(results, options)
                    for result in results:
                        yield result
                if result.failure:
                    return
                source = handover

    def listen(self, source: str, passes: Sequence[Pass], limits: Limits) -> list[PassTrace]:
        traces: list[PassTrace] = []
        for runner, segment in self._segments(passes):
            heard = runner.listen(source, segment, limits)
            traces += heard
            if len(heard) < len(segment) or len(traces) == len(passes) or heard[-1].failed:
                break
            source = runner.run(source, segment, limits, form=Form.GENERIC).ir or ""
        return traces

    def native_opt(self, passes: Sequence[Pass]) -> Path | None:
        (runner, _), *others = self._segments(passes)
        return None if others else runner.native_opt(passes)

    def clone(self) -> Self:
        twin = copy.copy(self)
        twin._program, twin._wheel = self._program.clone(), self._wheel.clone()
        twin.worker = twin._wheel.worker
        return twin

    def close(self) -> None:
        self._program.close()
        self._wheel.close()

    def left_to_the_wheel(self, passes: Sequence[Pass]) -> list[Pass]:
        return [
            each
            for runner, segment in self._segments(passes)
            if runner is self._wheel
            for each in segment
        ]

    def _expand(self, passes: Sequence[Pass]) -> Iterator[Pass]:
        for is_unnamed, group in groupby(passes, lambda each: each.name in self._unnamed):
            own = list(group)
            if is_unnamed:
                yield from self._wheel.expand(own)
                continue
            spelt_out = self._program.expander.spelt_out(own)
            unnamed = [each for each in spelt_out if each.name not in self.opt.passes]
            if not unnamed:
                yield from self._program.expand(own)
            elif len(own) > 1:
                yield from (each for one in own for each in self._expand([one]))
            elif self._can_stand_in_for(unnamed):
                self._unnamed.update(each.name for each in unnamed)
                yield from self._expand(spelt_out)
            else:
                yield from own

    def _can_stand_in_for(self, passes: Sequence[Pass]) -> bool:
        with contextlib.suppress(InputError):
            return self._versions_apart <= 1 and bool(self._wheel.expand(passes))
        return False

    @cached_property
    def _versions_apart(self) -> int:
        """Count the releases of LLVM between the program and the wheel."""
        own, wheel = (
            int(re.sub(r"\D.*", "", each.versions().get("llvm", "")) or 0)
            for each in (self._program, self._wheel)
        )
        return abs(own - wheel)

    def _segments(self, passes: Sequence[Pass]) -> list[tuple[Toolchain, list[Pass]]]:
        foreign = (each for each in passes if each.name not in self.opt.passes)
        lacking = (each for each in foreign if each.name not in self._unnamed)
        if self._then_wheel and (first := next(lacking, None)):
            stages = [each.stage for each in passes]
            self._taken_over.update(passes[stages.index(first.stage) :])

        def runner_of(one: Pass) -> Toolchain:
            is_own = one.name in self.opt.passes and one not in self._taken_over
            return self._program if is_own else self._wheel

        segments = [(runner, list(segment)) for runner, segment in groupby(passes, runner_of)]
        return segments or [(self._program, [])]

    def _read_and_run(
        self,
        runner: Toolchain,
        source: Path | str,
        passes: Sequence[Pass],
        limits: Limits,
        options: RunOptions,
    ) -> Generator[PassResult, None, None]:
        """If the runner cannot read bytecode that the other compiler wrote, it is given text.

        Bytecode is far quicker for weights, but two builds of one LLVM release can differ in it.
        """
        writer = self._wheel if runner is self._program else self._program
        refusals: list[InvalidIR] = []
        for form in (None, *_TEXT_FORMS) if isinstance(source, Path) else (None,):
            try:
                readable = writer.run(source, (), limits, form=form).ir if form else source
                results = runner.results(readable or "", passes, limits, options)
                reading = next(results)
            except InvalidIR as invalid:
                refusals.append(invalid)
                continue
            with contextlib.closing(results):
                yield reading
                yield from results
            return
        raise refusals[0]

    def _skip_reading(self, results: Iterator[PassResult], options: RunOptions) -> None:
        """A later segment begins by reading what the one before it has made."""
        try:
            next(results)
        except InvalidIR as invalid:
            if not options.snapshots:
                raise
            raise SetupError(
                f"{self.opt.name} and the installed torch-mlir cannot read each other's IR: "
                f"{invalid.error.message}",
                "The source is not at fault. Stop earlier with --to, "
                "or put the bindings of that build on PYTHONPATH.",
            ) from None
