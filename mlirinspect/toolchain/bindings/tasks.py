"""What runs inside a worker. `toolchain.py` is the other end of each task."""

import contextlib
import os
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import IO

from torch_mlir import ir
from torch_mlir._mlir_libs import _mlir
from torch_mlir.passmanager import PassManager

from mlirinspect.process.serve import notify
from mlirinspect.records.failure import Diagnostic
from mlirinspect.records.pipeline import Pass, pipeline_text
from mlirinspect.toolchain.base import (
    MAX_DIAGNOSTICS,
    Form,
    InvalidIR,
    LabelledOp,
    PassResult,
    RunOptions,
    error_failure,
)
from mlirinspect.toolchain.bindings.context import context
from mlirinspect.toolchain.bindings.modules import (
    first_error,
    label_ops,
    print_module,
    save_bytecode,
    to_diagnostic,
)
from mlirinspect.toolchain.expansion import DESCRIBES_TARGET, PipelineRefused
from mlirinspect.toolchain.own_passes import tosa_profile

# Made at import, so that every fork of the worker starts with it.
_CONTEXT = context()
# Or else a look at a torch value loads a Python class for every op: 0.2 s in each fork.
_mlir.globals.dialect_search_modules = []


def spell_out(pipeline: str) -> Iterator[str]:
    # MLIR says what is wrong with the value of an option on stderr alone.
    with tempfile.TemporaryFile("w+") as said, _stderr_into(said):
        try:
            manager = PassManager.parse(pipeline, _CONTEXT)
            if DESCRIBES_TARGET in pipeline:
                manager.run(load("module {}").operation)
        except (ValueError, ir.MLIRError) as error:
            said.seek(0)
            words = first_error(error).message if isinstance(error, ir.MLIRError) else str(error)
            raise PipelineRefused(said.read().lstrip(": ") or words) from None
    yield str(manager)


@contextlib.contextmanager
def _stderr_into(file: IO[str]) -> Iterator[None]:
    stderr = os.dup(2)
    os.dup2(file.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)


def ingest(source: Path | str | bytes, bytecode: Path) -> Iterator[list[LabelledOp]]:
    module = load(source)
    labelled = label_ops(module)
    save_bytecode(module, bytecode)
    yield labelled


def results(
    source: Path | str, passes: Sequence[Pass], options: RunOptions
) -> Iterator[PassResult]:
    module = load(source)
    for done, each in enumerate((None, *passes)):
        result = run_pass(module, each) if each else PassResult()
        if options.snapshots:
            # Printing broken IR can crash, which must not hide how the pass failed.
            notify(result)
            with handling(lambda _: True):
                snapshot = print_module(module, Form.SNAPSHOT, valid=not result.failure)
            result = replace(result, ir=snapshot)
        yield result
        if result.failure:
            return
        if options.checkpoint and options.checkpoint.passes == done:
            save_bytecode(module, options.checkpoint.file)
    if options.form:
        yield PassResult(ir=print_module(module, options.form))
    elif options.file:
        save_bytecode(module, options.file)


def load(source: Path | str | bytes) -> ir.Module:
    try:
        with handling(lambda _: True, errors=False):
            if isinstance(source, Path):
                return ir.Module.parseFile(str(source), _CONTEXT)
            return ir.Module.parse(source, _CONTEXT)
    except ir.MLIRError as error:
        raise InvalidIR(first_error(error)) from None


def run_pass(module: ir.Module, applied: Pass) -> PassResult:
    kept: list[Diagnostic] = []
    errors: list[Diagnostic] = []
    dropped, failed = 0, False

    def keep(reported: ir.Diagnostic) -> bool:
        nonlocal dropped
        is_first_error = not errors and reported.severity == ir.DiagnosticSeverity.ERROR
        if is_first_error or len(kept) < MAX_DIAGNOSTICS:
            kept.append(to_diagnostic(reported))
            errors.extend(kept[-1:] if is_first_error else ())
            notify(kept[-1])
        else:
            dropped += 1
        return True

    manager, start = pass_manager(applied), time.perf_counter()
    with handling(keep):
        try:
            manager.run(module.operation)
        except ir.MLIRError:
            failed = True
    result = PassResult(time.perf_counter() - start, None, tuple(kept), dropped)
    if not failed:
        return result
    from_verifier = any(each.message == _verifier_complaint(module) for each in errors)
    return replace(result, failure=error_failure(applied, kept, from_verifier=from_verifier))


def _verifier_complaint(module: ir.Module) -> str | None:
    try:
        module.operation.verify()
    except ir.MLIRError as error:
        return first_error(error).message
    return None


@cache
def pass_manager(applied: Pass) -> PassManager:
    """Managers are kept: canonicalize spends longer collecting its patterns than running them."""
    if applied.is_own:
        return tosa_profile.pass_manager(applied.name, _CONTEXT)
    return PassManager.parse(pipeline_text([applied]), _CONTEXT)


@contextlib.contextmanager
def handling(handler: Callable[[ir.Diagnostic], bool], *, errors: bool = True) -> Iterator[None]:
    # Otherwise the bindings keep errors to themselves until the pass returns, if it ever does.
    _CONTEXT.emit_error_diagnostics = errors
    try:
        with _CONTEXT.attach_diagnostic_handler(handler):
            yield
    finally:
        _CONTEXT.emit_error_diagnostics = False
