"""MLIR's ExecutionEngine, with the runtime that compiled code expects and the wheel lacks."""

import contextlib
import ctypes
import os
import tempfile

import numpy as np
from torch_mlir import ir
from torch_mlir.execution_engine import ExecutionEngine

from mlirinspect.ir.arrays import Array
from mlirinspect.runtime.jit.calling import Function, view_memref
from mlirinspect.toolchain.bindings.tasks import load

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


class Refused(Exception):
    """The JIT cannot make code of the module."""


class Engine:
    """An engine owns the code of one module in the LLVM dialect."""

    def __init__(self, module: ir.Module) -> None:
        _add_runtime(module)
        self._module = module

    def function(self, name: str, type_: ir.FunctionType) -> Function:
        """`type_` is the one that the function had before its types became LLVM's."""
        self._engine, address = _compile(self._module, name)
        if not address:
            raise Refused(_why_it_fails(self._module, name))
        return Function(self, address, list(map(str, type_.inputs)), list(map(str, type_.results)))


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


def _compile(module: ir.Module, name: str) -> tuple[object, int]:
    """Return the engine and the function's address, which is 0 if it cannot be had."""
    try:
        engine = ExecutionEngine(module)
        engine.raw_register_runtime("memrefCopy", ctypes.cast(_copy_memref, ctypes.c_void_p))
        return engine, engine.raw_lookup(name)
    except RuntimeError:
        return None, 0


def _why_it_fails(module: ir.Module, name: str) -> str:
    """The engine tells only stderr. On the first try, that must stay free for last words."""
    with tempfile.TemporaryFile() as said:
        stderr = os.dup(2)
        os.dup2(said.fileno(), 2)
        _compile(module, name)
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
