"""The installed torch-mlir, driven through its Python bindings in a worker."""

import contextlib
import time
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, Self

from mlirinspect.errors import InputError
from mlirinspect.process import Limits
from mlirinspect.process.worker import Worker, WorkerDied
from mlirinspect.records.pipeline import Pass, pipeline_text
from mlirinspect.toolchain.base import (
    Form,
    LabelledOp,
    Outcome,
    PassResult,
    Toolchain,
    death_failure,
    death_outside_passes,
    error_failure,
    fingerprint_of,
)
from mlirinspect.toolchain.expansion import Expander, Refused
from mlirinspect.toolchain.opt.program import (
    bundled,
    bundled_opt,
    native_libraries,
    torch_mlir_version,
)

_TASKS = "mlirinspect.toolchain.bindings.tasks"


class Bindings(Toolchain):
    worker: Worker

    def __init__(self) -> None:
        self.worker = Worker()

    def versions(self) -> dict[str, str]:
        opt = bundled()
        return {"torch-mlir": torch_mlir_version(), **(opt.versions if opt else {})}

    def fingerprint(self) -> str:
        return fingerprint_of(native_libraries(), self.versions())

    def expand(self, passes: Sequence[Pass]) -> tuple[Pass, ...]:
        return Expander("torch-mlir", self._spell_out, _bundled_passes).expand(passes)

    def ingest(
        self, source: Path | str | bytes, bytecode: Path, limits: Limits
    ) -> list[LabelledOp]:
        # Fresh, so that resource names do not depend on what the worker parsed before.
        replies = self.worker.call(f"{_TASKS}:ingest", source, bytecode, limits=limits, fresh=True)
        with _blaming_the_ir():
            [labelled] = replies
        return list(labelled)

    def steps(
        self, source: Path, passes: Sequence[Pass], limits: Limits
    ) -> Generator[PassResult, None, None]:
        replies = self._start(source, passes, limits, Form.SNAPSHOT, every_step=True, fresh=True)
        with contextlib.closing(replies):
            with _blaming_the_ir():
                snapshot = next(replies)
            yield PassResult(ir=snapshot)
            for each in passes:
                result = self._await_pass(replies, each)
                try:
                    result = replace(result, ir=next(replies, None))
                except WorkerDied as death:
                    printing = death_failure(each, death.ending, death.last_words)
                    result = replace(result, failure=result.failure or printing)
                yield result
                if result.failure:
                    break
            next(replies, None)

    def run(
        self,
        source: Path | str,
        passes: Sequence[Pass],
        limits: Limits,
        *,
        form: Form | None = None,
        fresh: bool = False,
    ) -> Outcome:
        return self._run(source, passes, limits, form, fresh)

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
        outcome = self._run(
            source, passes, limits, Form.GENERIC_WITH_WEIGHTS if as_text else file, fresh
        )
        if outcome.ir:
            file.write_bytes(outcome.ir.encode())
        return replace(outcome, ir=None)

    def native_opt(self, passes: Sequence[Pass]) -> Path | None:
        return bundled_opt() if {each.name for each in passes} <= _bundled_passes() else None

    def clone(self) -> Self:
        return type(self)()

    def close(self) -> None:
        self.worker.close()

    def _run(
        self,
        source: Path | str,
        passes: Sequence[Pass],
        limits: Limits,
        form: Form | Path | None,
        fresh: bool,
    ) -> Outcome:
        replies = self._start(source, passes, limits, form, every_step=False, fresh=fresh)
        with contextlib.closing(replies), _blaming_the_ir():
            for completed, each in enumerate(passes):
                if failure := self._await_pass(replies, each).failure:
                    next(replies, None)
                    return Outcome(completed, failure)
            printed = list(replies)
        return Outcome(len(passes), ir=printed[0] if printed else None)

    def _start(
        self,
        source: Path | str,
        passes: Sequence[Pass],
        limits: Limits,
        form: Form | Path | None,
        *,
        every_step: bool,
        fresh: bool,
    ) -> Generator[Any, None, None]:
        pipelines = [_alone(each) for each in passes]
        replies = self.worker.call(
            f"{_TASKS}:run_passes", source, pipelines, form, every_step, limits=limits, fresh=fresh
        )
        with _blaming_the_ir():
            next(replies)
        return replies

    def _await_pass(self, replies: Iterator[Any], running: Pass) -> PassResult:
        start = time.perf_counter()
        try:
            seconds, verdict, dropped = next(replies)
        except WorkerDied as death:
            failure = death_failure(running, death.ending, death.last_words)
            said = tuple(self.worker.take_asides())
            return PassResult(time.perf_counter() - start, diagnostics=said, failure=failure)
        result = PassResult(seconds, None, tuple(self.worker.take_asides()), dropped)
        if verdict == "ok":
            return result
        failure = error_failure(running, result.diagnostics, from_verifier=verdict == "invalid")
        return replace(result, failure=failure)

    def _spell_out(self, pipeline: str) -> str:
        try:
            [text] = self.worker.call(f"{_TASKS}:expand", pipeline, limits=Limits())
        except InputError as error:
            raise Refused(error.message) from None
        except WorkerDied as death:
            raise Refused(death.last_words or str(death)) from None
        return str(text)


@cache
def _alone(one: Pass) -> str:
    return pipeline_text([one])


@contextlib.contextmanager
def _blaming_the_ir() -> Iterator[None]:
    """Outside a pass, only reading or printing the IR can have killed the worker."""
    try:
        yield
    except WorkerDied as death:
        raise death_outside_passes(death.ending) from None


def _bundled_passes() -> frozenset[str]:
    opt = bundled()
    return opt.passes if opt else frozenset()
