"""Compiles a module with MLIR's ExecutionEngine and calls it, inside a worker."""

from collections.abc import Generator, Iterator, Sequence

from mlirinspect.errors import InputError
from mlirinspect.ir.arrays import Array, MissingData
from mlirinspect.ir.bytecode import resources_in
from mlirinspect.records.failure import Failure, Kind
from mlirinspect.records.pipeline import Pass
from mlirinspect.runtime.base import Execution
from mlirinspect.runtime.jit.engine import CannotCompile, functions_of, lower
from mlirinspect.runtime.jit.library import OutOfBounds, Routine
from mlirinspect.runtime.jit.runtimes import CALL, OUT_OF_BOUNDS, CompileJob
from mlirinspect.runtime.jit.schedule import Schedule, can_be_scheduled
from mlirinspect.toolchain.bindings.tasks import load, run_pass

_GENERALISE = Pass("linalg-generalize-named-ops", anchors=("func.func",))
_compiled: dict[CompileJob, Routine] = {}


def execute(job: CompileJob, inputs: Sequence[Array]) -> Iterator[Pass | Execution]:
    """Yield each pass as it begins, likewise `JIT` and `CALL`, and then how the call ended."""
    try:
        if job not in _compiled:
            _compiled[job] = yield from _compile(job)
        yield CALL
        yield Execution(tuple(_compiled[job](inputs)))
    except CannotCompile as refused:
        yield Execution(failure=refused.failure)
    except OutOfBounds as error:
        yield Execution(failure=Failure(Kind.CRASH, OUT_OF_BOUNDS, CALL.stage, detail=str(error)))
    except MemoryError as error:
        yield Execution(failure=Failure(Kind.MEMORY, str(error), CALL.stage))
    except MissingData as name:
        raise InputError(f"the constant {name} has no data, so the model cannot be run") from None


def _compile(job: CompileJob) -> Generator[Pass, None, Routine]:
    module = load(job.typed)
    functions = (op for op in module.body.operations if op.operation.name == "func.func")
    entry = next(op for op in functions if "sym_visibility" not in op.attributes).operation
    name, type_ = (entry.attributes[key].value for key in ("sym_name", "function_type"))
    if not type_.results:
        raise InputError(
            f"once lowered, @{name} returns nothing, so there is nothing to compare",
            "If the pipeline has refback-munge-calling-conventions, leave it out with --skip.",
        )
    if job.lowered:
        module = load(job.lowered)
    elif can_be_scheduled(entry):
        run_pass(module, _GENERALISE)
        schedule = Schedule(entry, resources_in(job.typed))
        yield from schedule.kernels.compile(job.passes)
        return schedule
    yield from lower(module, job.passes)
    [function] = functions_of(module, {name: type_})
    return function
