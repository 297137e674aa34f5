"""MLIR's ExecutionEngine, with the runtime that compiled code expects and the wheel lacks."""

import contextlib
import ctypes
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from torch_mlir import ir
from torch_mlir.execution_engine import ExecutionEngine

from mlirinspect.ir.arrays import Array
from mlirinspect.records.failure import Failure, Kind
from mlirinspect.records.pipeline import Pass
from mlirinspect.runtime.jit.calling import Function, slot_for, view_memref
from mlirinspect.runtime.jit.runtimes import JIT
from mlirinspect.toolchain.bindings.tasks import load, run_pass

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


class CannotCompile(Exception):
    """No code can be made of the module."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.message)
        self.failure = failure


_engines: list[ExecutionEngine] = []
"""An engine owns its code, which stays for as long as the worker does."""


def lower(module: ir.Module, passes: Sequence[Pass]) -> Iterator[Pass]:
    """Yield each pass as it begins, and at the end `JIT`."""
    for each in passes:
        yield each
        if failure := run_pass(module, each).failure:
            raise CannotCompile(failure)
    yield JIT


def functions_of(
    module: ir.Module,
    types: Mapping[str, ir.FunctionType],
    *,
    opt_level: int = 2,
    borrows: bool = False,
) -> list[Function]:
    """Compile a module in the LLVM dialect. `types` are those that its functions had before."""
    slots = [
        [[slot_for(str(each)) for each in side] for side in (type_.inputs, type_.results)]
        for type_ in types.values()
    ]
    _add_runtime(module)
    if not (addresses := _addresses(module, list(types), opt_level)):
        message = f"{JIT.name} refuses the module: {_why_it_fails(module, list(types))}"
        raise CannotCompile(Failure(Kind.ERROR, message, JIT.stage))
    return [
        Function(at, takes, gives, borrows=borrows)
        for at, (takes, gives) in zip(addresses, slots, strict=True)
    ]


def _add_runtime(module: ir.Module) -> None:
    runtime = load(_BF16_RUNTIME)
    for function in runtime.body.operations:
        function.operation.clone(ip=ir.InsertionPoint(module.body))
    # The conversions of f16 are here, where the JIT does not look by itself.
    with contextlib.suppress(OSError):
        ctypes.CDLL("libgcc_s.so.1", ctypes.RTLD_GLOBAL)
    # A failed assertion prints its message and aborts, which would lose a buffered message.
    with contextlib.suppress(OSError, TypeError, ValueError):
        libc, unbuffered = ctypes.CDLL(None), 2
        libc.setvbuf(ctypes.c_void_p.in_dll(libc, "stdout"), None, unbuffered, 0)


def _addresses(module: ir.Module, names: list[str], opt_level: int) -> list[int]:
    """Compile the module and return these functions' addresses, or none if any is missing."""
    try:
        _engines.append(engine := ExecutionEngine(module, opt_level, enable_object_dump=False))
        engine.raw_register_runtime("memrefCopy", ctypes.cast(_copy_memref, ctypes.c_void_p))
        addresses = list(map(engine.raw_lookup, names))
    except RuntimeError:
        return []
    return addresses if all(addresses) else []


def _why_it_fails(module: ir.Module, names: list[str]) -> str:
    """The engine tells only stderr. On the first try, that must stay free for last words."""
    with tempfile.TemporaryFile() as said:
        stderr = os.dup(2)
        os.dup2(said.fileno(), 2)
        _addresses(module, names, 0)
        os.dup2(stderr, 2)
        os.close(stderr)
        said.seek(0)
        return said.readline().decode(errors="replace").strip() or "it does not say why"


def _copy(element_bytes: int, source: int, target: int) -> None:
    def view(unranked: int) -> Array:
        rank, descriptor = (ctypes.c_int64 * 2).from_address(unranked)
        fields = (ctypes.c_int64 * (3 + 2 * rank)).from_address(descriptor)
        return view_memref(list(fields), np.dtype(f"V{element_bytes}"))

    view(target)[...] = view(source)


_copy_memref = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p)(_copy)
