"""Lowers a module and runs it with MLIR's ExecutionEngine, inside a worker."""

import contextlib
import ctypes
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from torch_mlir import ir
from torch_mlir.execution_engine import ExecutionEngine
from torch_mlir.passmanager import PassManager

from mlirinspect.errors import InputError
from mlirinspect.ir.arrays import Array
from mlirinspect.toolchain.calling import Signature, call
from mlirinspect.toolchain.modules import first_error
from mlirinspect.toolchain.tasks import Tell, load

# LLVM calls these to round to bf16, and only the newest C runtimes have them.
_BF16_RUNTIME = """
llvm.func @__truncsfbf2(%x: f32) -> bf16 {
  %one = llvm.mlir.constant(1 : i32) : i32
  %shift = llvm.mlir.constant(16 : i32) : i32
  %below_half = llvm.mlir.constant(0x7FFF : i32) : i32
  %nan = llvm.mlir.constant(0x7FC0 : i32) : i32
  %bits = llvm.bitcast %x : f32 to i32
  %kept = llvm.lshr %bits, %shift : i32
  %odd = llvm.and %kept, %one : i32
  %to_even = llvm.add %below_half, %odd : i32
  %sum = llvm.add %bits, %to_even : i32
  %rounded = llvm.lshr %sum, %shift : i32
  %is_nan = llvm.fcmp "uno" %x, %x : f32
  %wide = llvm.select %is_nan, %nan, %rounded : i1, i32
  %narrow = llvm.trunc %wide : i32 to i16
  %result = llvm.bitcast %narrow : i16 to bf16
  llvm.return %result : bf16
}
llvm.func @__truncdfbf2(%x: f64) -> bf16 {
  %single = llvm.fptrunc %x : f64 to f32
  %result = llvm.call @__truncsfbf2(%single) : (f32) -> bf16
  llvm.return %result : bf16
}"""


@dataclass(frozen=True)
class _Entry:
    name: str
    signature: Signature


def execute(
    _: Tell,
    source: Path | str,
    pipelines: Sequence[str],
    lowered: str | None,
    inputs: Sequence[Array],
) -> Iterator[object]:
    """Yield None after each pass and after the JIT, then the outputs; or a message, and stop.

    `lowered` is the source in the LLVM dialect, if another toolchain has taken it there.
    """
    module = load(source)
    declared = latest = _entry(module)
    assert declared and latest
    for pipeline in pipelines:
        try:
            PassManager.parse(pipeline, module.context).run(module.operation)
        except ir.MLIRError as error:
            yield first_error(error).message
            return
        # LLVM's pointers have no element type, so the last signature before them is kept.
        latest = _entry(module) or latest
        yield None
    if lowered:
        module = load(lowered)
    _check_convention(module, declared.name)
    runtime = load(_BF16_RUNTIME)
    for function in runtime.body.operations:
        function.operation.clone(ip=ir.InsertionPoint(module.body))
    _unbuffer_stdout()
    try:
        engine = ExecutionEngine(module)
        address = engine.raw_lookup(declared.name)
    except RuntimeError:
        address = 0
    if not address:
        yield "LLVM's JIT compiler cannot compile or link the module"
        return
    yield None
    yield call(address, latest.signature, declared.signature, inputs)


def _entry(module: ir.Module) -> _Entry | None:
    for op in module.body.operations:
        if op.operation.name == "func.func" and "sym_visibility" not in op.attributes:
            type_ = op.attributes["function_type"].value
            arguments, results = (
                [str(each) for each in types if str(each) != "!torch.none"]
                for types in (type_.inputs, type_.results)
            )
            return _Entry(op.attributes["sym_name"].value, Signature(arguments, results))
    return None


def _check_convention(module: ir.Module, name: str) -> None:
    symbols = ir.SymbolTable(module.operation)
    if name in symbols and "<void (" in str(symbols[name].attributes["function_type"]):
        raise InputError(
            f"once lowered, @{name} returns nothing, so there is nothing to compare",
            "If the pipeline has refback-munge-calling-conventions, leave it out with --skip.",
        )


def _unbuffer_stdout() -> None:
    """A failed assertion prints its message and aborts, which would lose the message."""
    with contextlib.suppress(OSError, TypeError, ValueError):
        libc, unbuffered = ctypes.CDLL(None), 2
        libc.setvbuf(ctypes.c_void_p.in_dll(libc, "stdout"), None, unbuffered, 0)
