"""The runtimes that use MLIR's JIT, in the toolchain's worker. `tasks.py` is the other end."""

import contextlib
from abc import abstractmethod
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from mlirinspect.ir.arrays import RAW_BFLOAT16, Array, is_bfloat16, with_bfloat16
from mlirinspect.ir.text import dialect_of
from mlirinspect.process import Limits, scratch_folder
from mlirinspect.process.worker import Worker, WorkerDied
from mlirinspect.records.failure import EXECUTION_STAGE, JIT_STAGE, Failure, Kind
from mlirinspect.records.pipeline import LLVM_STAGE, Pass, Pipeline, shipped_pipeline_file
from mlirinspect.runtime.base import Executable, Execution, Runtime
from mlirinspect.toolchain import InvalidIR, Toolchain
from mlirinspect.toolchain.base import death_failure

_TASK = "mlirinspect.runtime.jit.tasks:execute"
# What follows the passes is timed and blamed as they are.
JIT = Pass("LLVM's JIT compiler", stage=JIT_STAGE)
CALL = Pass("the compiled code", stage=EXECUTION_STAGE)
_ERASE_TYPES = ("convert-func-to-llvm", "convert-to-llvm")


OUT_OF_BOUNDS = "the compiled code accesses memory out of bounds"


class CompileJob(NamedTuple):
    """What the worker is to compile."""

    typed: Path
    """This IR still has the function's signature. LLVM's pointers have no element type."""
    passes: tuple[Pass, ...] = ()
    lowered: Path | None = None
    """The toolchain has lowered the IR to this file, unless `passes` are left for the worker."""


class _Jit(Runtime):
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
        with scratch_folder() as scratch:
            try:
                job = self._prepare(toolchain, source, passes, limits, scratch)
            except InvalidIR as invalid:
                job = Failure(Kind.VERIFY, invalid.error.message)
            yield _InWorker(toolchain.worker, job, replace(limits, seconds=seconds))

    @abstractmethod
    def _prepare(
        self,
        toolchain: Toolchain,
        source: Path | str,
        passes: Sequence[Pass],
        limits: Limits,
        scratch: Path,
    ) -> CompileJob | Failure: ...


class PlainJit(_Jit):
    """This runtime runs the very code that the pipeline makes, with its weights as globals."""

    name = "jit"

    def _prepare(
        self,
        toolchain: Toolchain,
        source: Path | str,
        passes: Sequence[Pass],
        limits: Limits,
        scratch: Path,
    ) -> CompileJob | Failure:
        passes = _with_bounds_checks(passes, toolchain)
        before = list(takewhile(lambda each: each.name not in _ERASE_TYPES, passes))
        typed, lowered = scratch / "typed", scratch / "lowered"
        return (
            toolchain.hand_over(source, before, typed, limits)
            or toolchain.hand_over(typed, passes[len(before) :], lowered, limits)
            or CompileJob(typed, lowered=lowered)
        )


class LibraryJit(_Jit):
    """From linalg on, NumPy does the matmuls and convolutions, and the `llvm` stage the rest."""

    name = "jit with library kernels"
    first_stage = "linalg"

    @staticmethod
    def suits(plan: Pipeline, toolchain: Toolchain) -> bool:
        """What the user has added after linalg, changed there or built is what they want to run."""
        if toolchain.program_name or plan.stage_names[-2:] != (LibraryJit.first_stage, LLVM_STAGE):
            return False
        shipped = toolchain.expand(shipped_pipeline_file("stages/llvm.toml").passes)
        return [each.text for each in plan.stages[-1].passes] == [each.text for each in shipped]

    def _prepare(
        self,
        toolchain: Toolchain,
        source: Path | str,
        passes: Sequence[Pass],
        limits: Limits,
        scratch: Path,
    ) -> CompileJob | Failure:
        before = list(takewhile(lambda each: each.stage != LLVM_STAGE, passes))
        rest = [each for each in passes[len(before) :] if each.name != "llvm-request-c-wrappers"]
        checked, typed = _with_bounds_checks(rest, toolchain), scratch / "linalg"
        if isinstance(source, Path) and not before:
            return CompileJob(source.absolute(), checked)
        return toolchain.hand_over(source, before, typed, limits) or CompileJob(typed, checked)


def _with_bounds_checks(passes: Sequence[Pass], toolchain: Toolchain) -> tuple[Pass, ...]:
    [checks] = shipped_pipeline_file("stages/bounds-checks.toml").stages
    for place, loops in enumerate(passes):
        if loops.name == "convert-linalg-to-loops":
            # The user's program may be too old for the options.
            added = (
                replace(
                    each, stage=loops.stage, options=() if toolchain.program_name else each.options
                )
                for each in checks.passes
            )
            return (*passes[:place], *added, *passes[place:])
    return tuple(passes)


class _InWorker:
    """The worker compiles at the first call, and again if it has died or served others since."""

    def __init__(self, worker: Worker, job: CompileJob | Failure, limits: Limits) -> None:
        self._worker, self._job, self._limits = worker, job, limits
        self._last_call = -1

    def __call__(self, inputs: Sequence[Array]) -> Execution:
        if isinstance(self._job, Failure):
            return Execution(failure=self._job)
        execution = self._execute(inputs)
        if execution.failure and execution.failure.stage != EXECUTION_STAGE:
            self._job = execution.failure
        return execution

    def _execute(self, inputs: Sequence[Array]) -> Execution:
        raw = [each.view(RAW_BFLOAT16) if is_bfloat16(each.dtype) else each for each in inputs]
        # Wrong code may write anywhere, and other modules would change the names of resources.
        fresh, self._last_call = self._last_call != self._worker.calls, self._worker.calls + 1
        replies = self._worker.call(
            _TASK, self._job, raw, limits=self._limits, fresh=fresh, spoils=True
        )
        running, done = JIT, Execution()
        try:
            for reply in replies:
                running, done = (reply, done) if isinstance(reply, Pass) else (running, reply)
        except InvalidIR as invalid:
            return Execution(failure=Failure(Kind.VERIFY, invalid.error.message))
        except WorkerDied as death:
            failure = death_failure(running, death.ending, death.last_words)
            if "Runtime op verification failed" in death.last_words:
                failure = replace(failure, message=OUT_OF_BOUNDS)
            is_a_pass = running not in (JIT, CALL)
            return Execution(failure=failure if is_a_pass else replace(failure, pass_name=None))
        return replace(done, outputs=done.outputs and tuple(map(with_bfloat16, done.outputs)))
