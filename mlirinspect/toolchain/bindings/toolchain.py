"""The installed torch-mlir, driven through its Python bindings in a worker."""

import contextlib
import time
from collections.abc import Collection, Generator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

from mlirinspect.process import Limits
from mlirinspect.process.interpreter import OWN_PYTHON, Interpreter
from mlirinspect.process.worker import Worker, WorkerDied
from mlirinspect.records.failure import Diagnostic
from mlirinspect.records.pipeline import Pass
from mlirinspect.toolchain.base import (
    InvalidIR,
    LabelledOp,
    PassResult,
    RunOptions,
    Toolchain,
    death_failure,
    death_outside_passes,
    fingerprint_of,
)
from mlirinspect.toolchain.expansion import Expander, PipelineRefused
from mlirinspect.toolchain.listening import wheel
from mlirinspect.toolchain.listening.trace import Deaf, PassTrace
from mlirinspect.toolchain.opt.program import (
    bundled,
    native_libraries,
    torch_mlir_version,
)
from mlirinspect.toolchain.opt.toolchain import OptProgram

TASKS = "mlirinspect.toolchain.bindings.tasks"


class Bindings(Toolchain):
    def __init__(self, python: Interpreter = OWN_PYTHON) -> None:
        self._python = python
        self.worker = Worker(TASKS, python=python)

    def versions(self) -> dict[str, str]:
        opt = bundled(self._python)
        return {"torch-mlir": torch_mlir_version(self._python), **(opt.versions if opt else {})}

    def fingerprint(self) -> str:
        return fingerprint_of(native_libraries(self._python), self.versions())

    def expand(self, passes: Sequence[Pass]) -> tuple[Pass, ...]:
        return Expander("torch-mlir", self._spell_out, self._bundled_passes).expand(passes)

    def ingest(
        self, source: Path | str | bytes, bytecode: Path, limits: Limits
    ) -> list[LabelledOp]:
        # Fresh, so that resource names do not depend on what the worker parsed before.
        replies = self.worker.call(f"{TASKS}:ingest", source, bytecode, limits=limits, fresh=True)
        try:
            [labelled] = replies
        except WorkerDied as death:
            raise death_outside_passes(death.ending) from None
        return list(labelled)

    def results(
        self, source: Path | str, passes: Sequence[Pass], limits: Limits, options: RunOptions
    ) -> Generator[PassResult, None, None]:
        task, upcoming = f"{TASKS}:results", iter(passes)
        replies = self.worker.call(
            task, source, passes, options, limits=limits, fresh=options.fresh
        )
        running, start = None, 0.0
        try:
            with contextlib.closing(replies):
                for result in replies:
                    if result.failure:
                        # Callers stop here, and a worker that is left in mid-task is killed.
                        with contextlib.suppress(WorkerDied):
                            next(replies, None)
                    yield result
                    running, start = next(upcoming, None), time.perf_counter()
        except WorkerDied as death:
            if not running:
                raise death_outside_passes(death.ending) from None
            yield result_of_death(running, death, time.perf_counter() - start)

    def save_with_data(self, text: str, names: Collection[str], file: Path, limits: Limits) -> bool:
        """Store the IR with made-up data for these resources, if that can be done."""
        task = "mlirinspect.toolchain.bindings.made_up_data:save_with_data"
        with contextlib.suppress(InvalidIR, WorkerDied):
            # The context would hold on to the data.
            [is_saved] = self.worker.call(task, text, names, file, limits=limits, fresh=True)
            return bool(is_saved)
        return False

    def listen(self, source: str, passes: Sequence[Pass], limits: Limits) -> list[PassTrace]:
        opt = bundled(self._python)
        if opt and opt.has_debug_log and self.native_opt(passes):
            return OptProgram(opt).listen(source, passes, limits)
        try:
            return wheel.listen(self.worker, source, passes, limits)
        except Deaf as why:
            known = [each for each in passes if each.name in self._bundled_passes()]
            traces = OptProgram(opt).listen(source, known, limits) if opt else []
            return [replace(each, deaf=str(why)) for each in traces or map(PassTrace, passes)]

    def native_opt(self, passes: Sequence[Pass]) -> Path | None:
        opt = bundled(self._python)
        return opt.path if opt and {each.name for each in passes} <= opt.passes else None

    def clone(self) -> Self:
        return type(self)(self._python)

    def close(self) -> None:
        self.worker.close()

    def _bundled_passes(self) -> frozenset[str]:
        opt = bundled(self._python)
        return opt.passes if opt else frozenset()

    def _spell_out(self, pipeline: str) -> str:
        try:
            [text] = self.worker.call(f"{TASKS}:spell_out", pipeline, limits=Limits())
        except WorkerDied as death:
            raise PipelineRefused(death.last_words or str(death)) from None
        return str(text)


def result_of_death(running: Pass, death: WorkerDied, seconds: float) -> PassResult:
    """The task's notices hold its diagnostics, and its result if only the printing died."""
    said = tuple(each for each in death.notices if isinstance(each, Diagnostic))
    failed = (each for each in death.notices if isinstance(each, PassResult) and each.failure)
    failure = death_failure(running, death.ending, death.last_words, said)
    return next(failed, PassResult(seconds, diagnostics=said, failure=failure))
