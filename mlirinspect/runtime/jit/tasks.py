"""Compiles a module with MLIR's ExecutionEngine and calls it, inside a worker."""

from collections.abc import Generator, Iterator, Sequence
from functools import cache

from torch_mlir import ir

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
_compiled: dict[tuple[CompileJob, str], Routine] = {}


def execute(job: CompileJob, inputs: Sequence[Array]) -> Iterator[Pass | Execution]:
    """Yield each pass as it begins, likewise `JIT` and `CALL`, and then how the call ended."""
    try:
        functions = _public_functions(job)
        taking = (name for name, each in functions.items() if _takes(each, inputs))
        if (key := (job, next(taking, next(iter(functions))))) not in _compiled:
            _compiled[key] = yield from _compile(*key)
        yield CALL
        yield Execution(tuple(_compiled[key](inputs)))
    except CannotCompile as refused:
        yield Execution(failure=refused.failure)
    except OutOfBounds as error:
        yield Execution(failure=Failure(Kind.CRASH, OUT_OF_BOUNDS, CALL.stage, detail=str(error)))
    except MemoryError as error:
        yield Execution(failure=Failure(Kind.MEMORY, str(error), CALL.stage))
    except MissingData as name:
        raise InputError(f"the constant {name} has no data, so the model cannot be run") from None


@cache
def _loaded(job: CompileJob) -> ir.Module:
    """A second copy would get other names for its resources than they have in the file."""
    return load(job.typed)


def _public_functions(job: CompileJob) -> dict[str, ir.Operation]:
    ops = (each.operation for each in _loaded(job).body.operations)
    public = (op for op in ops if op.name == "func.func" and "sym_visibility" not in op.attributes)
    return {op.attributes["sym_name"].value: op for op in public}


def _takes(function: ir.Operation, inputs: Sequence[Array]) -> bool:
    types = function.attributes["function_type"].value.inputs
    return all(
        size < 0 or size == own
        for type_, array in zip(types, inputs, strict=False)
        for size, own in zip(getattr(type_, "shape", ()), array.shape, strict=False)
    )


def _compile(job: CompileJob, name: str) -> Generator[Pass, None, Routine]:
    entry = _public_functions(job)[name]
    type_ = entry.attributes["function_type"].value
    if not type_.results:
        raise InputError(
            f"once lowered, @{name} returns nothing, so there is nothing to compare",
            "If the pipeline has refback-munge-calling-conventions, leave it out with --skip.",
        )
    if not job.lowered and can_be_scheduled(entry):
        run_pass(_loaded(job), _GENERALISE)
        schedule = Schedule(entry, resources_in(job.typed))
        yield from schedule.kernels.compile(job.passes)
        return schedule
    module = load(job.lowered or job.typed)
    yield from lower(module, job.passes)
    [function] = functions_of(module, {name: type_})
    return function
