"""The runtimes that use MLIR's JIT, in the toolchain's worker. `tasks.py` is the other end."""

import contextlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from mlirinspect.ir.arrays import RAW_BFLOAT16, Array, is_bfloat16, with_bfloat16
from mlirinspect.ir.text import dialect_of
from mlirinspect.process import Limits, scratch_folder
from mlirinspect.process.worker import Worker, WorkerDied
from mlirinspect.records.failure import EXECUTION_STAGE, JIT_STAGE, Failure, Kind
from mlirinspect.records.pipeline import LLVM_STAGE, Pass
from mlirinspect.runtime.base import Executable, Execution, Runtime
from mlirinspect.toolchain import InvalidIR, Toolchain
from mlirinspect.toolchain.base import death_failure

_TASK = "mlirinspect.runtime.jit.tasks:execute"
# What follows the passes is timed and blamed as they are.
JIT = Pass("LLVM's JIT compiler", stage=JIT_STAGE)
CALL = Pass("the compiled code", stage=EXECUTION_STAGE)
_ERASE_TYPES = ("convert-func-to-llvm", "convert-to-llvm")


class PlainJit(Runtime):
    """Runs the very code that the pipeline makes, with its weights as globals."""

    name = "jit"
    last_stage = LLVM_STAGE

    def refusal(self, ops: Collection[str]) -> str:
        left = ", ".join(sorted(set(map(dialect_of, ops)) - {"llvm", "builtin"}))
        return left and f"the pipeline leaves {left} ops, and only the LLVM dialect can be run"

    @contextlib.contextmanager
    def compile(
        self,
        toolchain: Toolchain,
        source: Path | str,
        passes: Sequence[Pass],
        limits: Limits,
        seconds: float,
    ) -> Iterator[Executable]:
        # LLVM's pointers have no element type, so the signature is read before they come in.
        typed = list(takewhile(lambda each: each.name not in _ERASE_TYPES, passes))
        with scratch_folder() as scratch:
            files = scratch / "typed", scratch / "lowered"
            try:
                failure = toolchain.hand_over(source, typed, files[0], limits)
                failure = failure or toolchain.hand_over(
                    files[0], passes[len(typed) :], files[1], limits
                )
            except InvalidIR as invalid:
                failure = Failure(Kind.VERIFY, invalid.error.message)
            yield _InWorker(toolchain.worker, files, replace(limits, seconds=seconds), failure)


class _InWorker:
    """The worker compiles at the first call, and again if a call has killed it."""

    def __init__(
        self, worker: Worker, job: object, limits: Limits, failure: Failure | None
    ) -> None:
        self._worker, self._job, self._limits = worker, job, limits
        self._cannot_compile = failure
        self._is_first = True

    def __call__(self, inputs: Sequence[Array]) -> Execution:
        execution = Execution(failure=self._cannot_compile)
        if not self._cannot_compile:
            execution = self._execute(inputs)
        if execution.failure and execution.failure.stage != EXECUTION_STAGE:
            self._cannot_compile = execution.failure
        return execution

    def _execute(self, inputs: Sequence[Array]) -> Execution:
        # Each new worker would otherwise have to load the package that defines bfloat16.
        raw = [each.view(RAW_BFLOAT16) if is_bfloat16(each.dtype) else each for each in inputs]
        # Wrong code may write anywhere in the process that runs it.
        fresh, self._is_first = self._is_first, False
        running, done = JIT, Execution()
        try:
            for reply in self._worker.call(
                _TASK, self._job, raw, limits=self._limits, fresh=fresh, spoils=True
            ):
                running, done = (reply, done) if isinstance(reply, Pass) else (running, reply)
        except InvalidIR as invalid:
            return Execution(failure=Failure(Kind.VERIFY, invalid.error.message))
        except WorkerDied as death:
            failure = death_failure(running, death.ending, death.last_words)
            return Execution(
                failure=replace(failure, pass_name=None) if running in (JIT, CALL) else failure
            )
        return replace(done, outputs=done.outputs and tuple(map(with_bfloat16, done.outputs)))
