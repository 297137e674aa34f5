"""Compiles a module with MLIR's ExecutionEngine and calls it, inside a worker."""

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from torch_mlir import ir

from mlirinspect.errors import InputError
from mlirinspect.ir.arrays import Array
from mlirinspect.records.failure import Failure, Kind
from mlirinspect.records.pipeline import Pass
from mlirinspect.runtime.base import Execution
from mlirinspect.runtime.jit.calling import Function
from mlirinspect.runtime.jit.engine import Engine, Refused
from mlirinspect.runtime.jit.runtimes import CALL, JIT
from mlirinspect.toolchain.bindings.tasks import load


def execute(files: tuple[Path, Path], inputs: Sequence[Array]) -> Iterator[Pass | Execution]:
    """Yield `CALL` as the call begins, and then how it ended."""
    try:
        function = _compiled(*files)
    except Refused as why:
        message = f"{JIT.name} refuses the module: {why}"
        yield Execution(failure=Failure(Kind.ERROR, message, JIT.stage))
        return
    yield CALL
    yield Execution(function(inputs))


@cache
def _compiled(typed: Path, lowered: Path) -> Function:
    entry = _entry(load(typed))
    name, type_ = (entry.attributes[key].value for key in ("sym_name", "function_type"))
    if not type_.results:
        raise InputError(
            f"once lowered, @{name} returns nothing, so there is nothing to compare",
            "If the pipeline has refback-munge-calling-conventions, leave it out with --skip.",
        )
    return Engine(load(lowered)).function(name, type_)


def _entry(module: ir.Module) -> ir.OpView:
    functions = (op for op in module.body.operations if op.operation.name == "func.func")
    return next(op for op in functions if "sym_visibility" not in op.attributes)
