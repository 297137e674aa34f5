"""Lowers a module and runs it with MLIR's ExecutionEngine, inside a worker."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from torch_mlir import ir

from mlirinspect.errors import InputError
from mlirinspect.ir.arrays import Array
from mlirinspect.records.failure import Failure, Kind
from mlirinspect.records.pipeline import Pass
from mlirinspect.toolchain.bindings.tasks import load, run_pass
from mlirinspect.toolchain.execution.calling import FunctionType, call
from mlirinspect.toolchain.execution.executor import CALL, JIT, Execution
from mlirinspect.toolchain.execution.jit import add_runtime, compile_function, why_it_fails


@dataclass(frozen=True)
class _Entry:
    name: str
    type: FunctionType


def execute(
    source: Path | str,
    passes: Sequence[Pass],
    lowered: str | None,
    input_sets: Sequence[Sequence[Array]],
) -> Iterator[Pass | Execution]:
    """Yield each pass as it begins, likewise `JIT` and `CALL`, and how each call ended.

    `lowered` is the source in the LLVM dialect, if another toolchain has taken it there.
    """
    module = load(source)
    declared = latest = _entry(module)
    assert declared and latest
    for each in passes:
        yield each
        if failure := run_pass(module, each).failure:
            yield Execution(failure=failure)
            return
        # LLVM's pointers have no element type, so the last signature before them is kept.
        latest = _entry(module) or latest
    yield JIT
    if lowered:
        module = load(lowered)
    _check_convention(module, declared.name)
    add_runtime(module)
    _engine, address = compile_function(module, declared.name)
    if not address:
        message = f"{JIT.name} refuses the module: {why_it_fails(module, declared.name)}"
        yield Execution(failure=Failure(Kind.ERROR, message, JIT.stage))
        return
    for inputs in input_sets:
        yield CALL
        yield Execution(call(address, latest.type, declared.type, inputs))


def _entry(module: ir.Module) -> _Entry | None:
    for op in module.body.operations:
        if op.operation.name == "func.func" and "sym_visibility" not in op.attributes:
            type_ = op.attributes["function_type"].value
            arguments, results = (
                [str(each) for each in types if str(each) != "!torch.none"]
                for types in (type_.inputs, type_.results)
            )
            return _Entry(op.attributes["sym_name"].value, FunctionType(arguments, results))
    return None


def _check_convention(module: ir.Module, name: str) -> None:
    symbols = ir.SymbolTable(module.operation)
    if name in symbols and "<void (" in str(symbols[name].attributes["function_type"]):
        raise InputError(
            f"once lowered, @{name} returns nothing, so there is nothing to compare",
            "If the pipeline has refback-munge-calling-conventions, leave it out with --skip.",
        )
