"""Compiles IR and runs it, in a worker. `execution_tasks.py` is the other end."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from mlirinspect.ir.arrays import RAW_BFLOAT16, Array, is_bfloat16, with_bfloat16
from mlirinspect.process import Limits
from mlirinspect.process.worker import Worker, WorkerDied
from mlirinspect.records.failure import EXECUTION_STAGE, JIT_STAGE, Failure, Kind
from mlirinspect.records.pipeline import Pass, pipeline_text
from mlirinspect.toolchain.base import Form, InvalidIR, Toolchain, death_of

_TASK = "mlirinspect.toolchain.execution.tasks:execute"


@dataclass(frozen=True)
class Execution:
    outputs: tuple[Array, ...] | None = None
    """None if the code did not return. A scalar is an array without dimensions."""
    failure: Failure | None = None


class Executor:
    """The toolchain runs the passes; the installed ExecutionEngine runs what they make."""

    def __init__(self, toolchain: Toolchain, limits: Limits) -> None:
        self._toolchain = toolchain
        self._limits = limits
        self._worker = toolchain.worker or Worker()

    def run(
        self,
        source: Path | str,
        passes: Sequence[Pass],
        inputs: Sequence[Array],
        seconds: float | None = None,
    ) -> Execution:
        """Lower the source to the LLVM dialect, and call its function."""
        limits = replace(self._limits, seconds=seconds or self._limits.seconds)
        try:
            if self._toolchain.worker:
                return self._execute(source, passes, None, inputs, limits)
            # Printing the weights is slow, but nothing else gets them out of another program.
            lowered = self._toolchain.run(source, passes, limits, form=Form.PLAIN)
            if lowered.failure:
                return Execution(failure=lowered.failure)
            return self._execute(source, (), lowered.ir, inputs, limits)
        except InvalidIR as invalid:
            return Execution(failure=Failure(Kind.VERIFY, invalid.error.message))

    def _execute(
        self,
        source: Path | str,
        passes: Sequence[Pass],
        lowered: str | None,
        inputs: Sequence[Array],
        limits: Limits,
    ) -> Execution:
        pipelines = [pipeline_text([each]) for each in passes]
        phases = [
            *((each.name, each.stage, each.name) for each in passes),
            ("LLVM's JIT compiler", JIT_STAGE, None),
            ("the compiled code", EXECUTION_STAGE, None),
        ]
        # Each new worker would otherwise have to load the package that defines bfloat16.
        inputs = [each.view(RAW_BFLOAT16) if is_bfloat16(each.dtype) else each for each in inputs]
        # Fresh, because wrong code may have written anywhere in the process that ran it.
        replies = self._worker.call(
            _TASK, source, pipelines, lowered, inputs, limits=limits, fresh=True
        )
        with contextlib.closing(replies):
            for actor, stage, pass_name in phases:
                try:
                    reply = next(replies)
                except WorkerDied as death:
                    failure = death_of(actor, stage, pass_name, death.ending, death.last_words)
                    return Execution(failure=failure)
                if isinstance(reply, str):
                    break
            # Code that has written out of bounds may yet kill the worker as it tidies up.
            with contextlib.suppress(WorkerDied):
                next(replies, None)
        if isinstance(reply, str):
            return Execution(failure=Failure(Kind.ERROR, reply, stage, pass_name))
        return Execution(tuple(map(with_bfloat16, reply)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if not self._toolchain.worker:
            self._worker.close()
