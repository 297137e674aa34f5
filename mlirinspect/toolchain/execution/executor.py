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
        return self.run_each(source, passes, [inputs], seconds)[0]

    def run_each(
        self,
        source: Path | str,
        passes: Sequence[Pass],
        input_sets: Sequence[Sequence[Array]],
        seconds: float | None = None,
    ) -> list[Execution]:
        """Compile once, and call on each set of inputs. The list ends at the first failure."""
        limits = replace(self._limits, seconds=seconds or self._limits.seconds)
        raw = [list(map(_without_bfloat16, inputs)) for inputs in input_sets]
        running: Pass | None = passes[0] if passes else JIT
        lowered, done = None, []
        try:
            if not self._toolchain.worker:
                # Printing the weights is slow, but nothing else gets them out of another program.
                outcome = self._toolchain.run(source, passes, limits, form=Form.PLAIN)
                if outcome.failure:
                    return [Execution(failure=outcome.failure)]
                # The worker needs only its signature, and may not read the program's bytecode.
                source = self._toolchain.run(source, (), limits, form=Form.SNAPSHOT).ir or ""
                lowered, passes, running = outcome.ir, (), JIT
            # Fresh, because wrong code may have written anywhere in the process that ran it.
            arguments = source, passes, lowered, raw
            for reply in self._worker.call(_TASK, *arguments, limits=limits, fresh=True):
                running = reply if isinstance(reply, Pass) else None
                if not running:
                    outputs = reply.outputs and tuple(map(with_bfloat16, reply.outputs))
                    done.append(replace(reply, outputs=outputs))
        except InvalidIR as invalid:
            done.append(Execution(failure=Failure(Kind.VERIFY, invalid.error.message)))
        except WorkerDied as death:
            # Code that has written out of bounds may also kill the worker after it has returned.
            if running or len(done) < len(input_sets):
                failure = death_failure(running or CALL, death.ending, death.last_words)
                if running in (JIT, CALL, None):
                    failure = replace(failure, pass_name=None)
                done.append(Execution(failure=failure))
        return done


def _without_bfloat16(array: Array) -> Array:
    """Each new worker would otherwise have to load the package that defines the type."""
    return array.view(RAW_BFLOAT16) if is_bfloat16(array.dtype) else array
