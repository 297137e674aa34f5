"""What runs inside a worker. `bindings.py` is the other end of each task."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path

from torch_mlir import ir
from torch_mlir.passmanager import PassManager

from mlirinspect.errors import InputError
from mlirinspect.records.failure import Diagnostic
from mlirinspect.toolchain.base import MAX_DIAGNOSTICS, Form, InvalidIR, LabelledOp
from mlirinspect.toolchain.bindings.context import context
from mlirinspect.toolchain.bindings.modules import (
    first_error,
    label_ops,
    print_module,
    save_bytecode,
    to_diagnostic,
)

Tell = Callable[[object], None]

# Made at import, so that every fork of the worker starts with it.
_CONTEXT = context()


def expand(_: Tell, pipeline: str) -> Iterator[str]:
    try:
        yield str(PassManager.parse(pipeline, _CONTEXT))
    except ValueError as error:
        raise InputError(str(error)) from None


def ingest(_: Tell, source: Path | str | bytes, bytecode: Path) -> Iterator[list[LabelledOp]]:
    module = load(source)
    labelled = label_ops(module)
    save_bytecode(module, bytecode)
    yield labelled


def run_passes(
    tell: Tell,
    source: Path | str,
    pipelines: Sequence[str],
    form: Form | Path | None,
    every_step: bool,
) -> Iterator[object]:
    """Yield None once the source is loaded, and for each pass (seconds, verdict, dropped).

    With `every_step` each of those is followed by the IR; otherwise only the last, if it is good.
    A path for `form` stands for bytecode in that file.
    """
    module = load(source)
    yield None
    if isinstance(form, Form) and every_step:
        yield print_module(module, form)
    for pipeline in pipelines:
        seconds, verdict, dropped = _run_pass(tell, module, pipeline)
        yield seconds, verdict, dropped
        if isinstance(form, Form) and every_step:
            with _Listener(None):
                text = print_module(module, form, valid=verdict == "ok")
            yield text
        if verdict != "ok":
            return
    if isinstance(form, Path):
        save_bytecode(module, form)
    elif form and not every_step:
        yield print_module(module, form)


def load(source: Path | str | bytes) -> ir.Module:
    try:
        with _Listener(None, errors=False):
            if isinstance(source, Path):
                return ir.Module.parseFile(str(source), _CONTEXT)
            return ir.Module.parse(source, _CONTEXT)
    except ir.MLIRError as error:
        raise InvalidIR(first_error(error)) from None


@cache
def _pass_manager(pipeline: str) -> PassManager:
    # Kept, because canonicalize spends longer collecting its patterns than running them.
    return PassManager.parse(pipeline, _CONTEXT)


def _run_pass(tell: Tell, module: ir.Module, pipeline: str) -> tuple[float, str, int]:
    manager = _pass_manager(pipeline)
    start = time.perf_counter()
    with _Listener(tell) as listener:
        try:
            manager.run(module.operation)
            verdict = "ok"
        except ir.MLIRError:
            verdict = "failed"
    seconds = time.perf_counter() - start
    if verdict == "failed" and listener.first_error:
        try:
            module.operation.verify()
        except ir.MLIRError as error:
            if first_error(error).message == listener.first_error.message:
                verdict = "invalid"
    return seconds, verdict, listener.dropped


class _Listener:
    """Passes diagnostics on as they come, up to the cap. Without `tell`, silences them."""

    def __init__(self, tell: Tell | None, *, errors: bool = True) -> None:
        self._tell = tell
        self._errors = errors
        self._heard = 0
        self.first_error: Diagnostic | None = None
        self.dropped = 0

    def __enter__(self) -> "_Listener":
        # Otherwise the bindings keep errors to themselves until the pass returns, if it ever does.
        _CONTEXT.emit_error_diagnostics = self._errors
        self._handler = _CONTEXT.attach_diagnostic_handler(self._hear)
        return self

    def __exit__(self, *_: object) -> None:
        self._handler.detach()
        _CONTEXT.emit_error_diagnostics = False

    def _hear(self, reported: ir.Diagnostic) -> bool:
        self._heard += 1
        is_first_error = not self.first_error and reported.severity == ir.DiagnosticSeverity.ERROR
        if self._tell and (is_first_error or self._heard <= MAX_DIAGNOSTICS):
            diagnostic = to_diagnostic(reported)
            if is_first_error:
                self.first_error = diagnostic
            self._tell(diagnostic)
        else:
            self.dropped += 1
        return True
