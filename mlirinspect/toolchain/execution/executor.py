"""Compiles IR and runs it, in a worker. `tasks.py` is the other end."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from mlirinspect.ir.arrays import RAW_BFLOAT16, Array, is_bfloat16, with_bfloat16
from mlirinspect.process import Limits
from mlirinspect.process.worker import Worker, WorkerDied
from mlirinspect.records.failure import EXECUTION_STAGE, JIT_STAGE, Failure, Kind
from mlirinspect.records.pipeline import Pass
from mlirinspect.toolchain.base import Form, InvalidIR, Toolchain, death_failure
from mlirinspect.toolchain.bindings.toolchain import TASKS

_TASK = "mlirinspect.toolchain.execution.tasks:execute"
# What follows the passes is timed and blamed as they are.
JIT = Pass("LLVM's JIT compiler", stage=JIT_STAGE)
CALL = Pass("the compiled code", stage=EXECUTION_STAGE)


@dataclass(frozen=True)
class Execution:
    outputs: tuple[Array, ...] | None = None
    """None if the code did not return. A scalar is an array without dimensions."""
    failure: Failure | None = None


class Executor(ExitStack):
    """The toolchain runs the passes; the installed ExecutionEngine runs what they make."""

    def __init__(self, toolchain: Toolchain, limits: Limits) -> None:
        super().__init__()
        self._toolchain = toolchain
        self._limits = limits
        self._worker = toolchain.worker or self.enter_context(Worker(TASKS))

    def run(
        self,
        source: Path | str,
        passes: Sequence[Pass],
        inputs: Sequence[Array],
        seconds: float | None = None,
    ) -> Execution:
        """Lower the source to the LLVM dialect, and call its function."""
        limits = replace(self._limits, seconds=seconds or self._limits.seconds)
        # Each new worker would otherwise have to load the package that defines bfloat16.
        inputs = [each.view(RAW_BFLOAT16) if is_bfloat16(each.dtype) else each for each in inputs]
        latest: Pass | Execution = passes[0] if passes else JIT
        lowered = None
        try:
            if not self._toolchain.worker:
                # Printing the weights is slow, but nothing else gets them out of another program.
                outcome = self._toolchain.run(source, passes, limits, form=Form.PLAIN)
                if outcome.failure:
                    return Execution(failure=outcome.failure)
                lowered, passes, latest = outcome.ir, (), JIT
            # Fresh, because wrong code may have written anywhere in the process that ran it.
            arguments = source, passes, lowered, inputs
            for reply in self._worker.call(_TASK, *arguments, limits=limits, fresh=True):
                latest = reply
        except InvalidIR as invalid:
            return Execution(failure=Failure(Kind.VERIFY, invalid.error.message))
        except WorkerDied as death:
            # Code that has written out of bounds may also kill the worker after it has returned.
            if isinstance(latest, Pass):
                failure = death_failure(latest, death.ending, death.last_words)
                name = None if latest in (JIT, CALL) else latest.name
                return Execution(failure=replace(failure, pass_name=name))
        assert isinstance(latest, Execution)
        return replace(latest, outputs=latest.outputs and tuple(map(with_bfloat16, latest.outputs)))
