"""Lets each call of IREE's compiler, and of turbine's exporter, go ahead, and spools it."""

import contextlib
import sys
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from weakref import WeakKeyDictionary

from mlirinspect.importing.result import import_failure
from mlirinspect.integrations.inside.exports import Exports, lend
from mlirinspect.integrations.inside.watched import WatchedCall, caller
from mlirinspect.integrations.spool import FAILED_IMPORT, SpooledCall, State, new_folder_in
from mlirinspect.pytorch.watching import ImportWatch
from mlirinspect.records import iree_flags
from mlirinspect.records.failure import Kind
from mlirinspect.records.pipeline import IREE_PIPELINE, SOURCE_STAGE
from mlirinspect.records.pipeline.stages import COMPILED_STAGE
from mlirinspect.run.format import BYTECODE_MAGIC

Stock = Callable[..., Any]

_EXECUTE, _EXPORT = "Invocation.execute", "export"
IREE_FUNCTIONS = ("compile_str", "compile_file", _EXECUTE, _EXPORT)

_NO_FILES = SimpleNamespace(alloc_optional=lambda *_, **__: None)
"""With this in the place of its keeper of temporary files, IREE builds a command and no more."""
_NO_TARGET = "the call's flags name no whole target, so this run is for this CPU"
_DEFAULTS = ("iree-input-type=auto", "iree-llvmcpu-embedded-linker-path=")


class IreeRecorder:
    def __init__(self, spool: Path, keep_all: bool, programs: int) -> None:
        self._spool, self._keep_all, self._programs = spool, keep_all, programs
        self.exports = Exports()
        self._exported_in: WeakKeyDictionary[Any, SpooledCall] = WeakKeyDictionary()
        """Turbine makes a session for each export, and compiles the export in it."""

    def handle(self, function: str, stock: Stock, args: Any, kwargs: Any) -> Any:
        if function == _EXPORT:
            return self._export(stock, args, kwargs) if args else stock(*args, **kwargs)
        call = None
        # Arguments that are wrong are for IREE to complain about.
        with contextlib.suppress(Exception):
            begin = self._begin_invocation if function == _EXECUTE else self._begin_tool
            call = begin(function, *args, **kwargs)
        if not call:
            return stock(*args, **kwargs)
        call.save(State.COMPILING)
        try:
            result = stock(*args, **kwargs)
        except Exception as error:
            _failed(call, error, in_a_pass=type(error).__name__ == "CompilerToolError")
            raise
        if result is False:
            _failed(call, RuntimeError("the invocation failed"), in_a_pass=True)
            return result
        if not self._keep_all:
            call.record.ir_file.unlink(missing_ok=True)
        call.save(State.RETURNED)
        return result

    def _begin(self, function: str, flags: Iterable[str]) -> WatchedCall | None:
        """The compilation of a single dispatch is no lowering of a model."""
        given = iree_flags.options_in(flags)
        if iree_flags.value_of("compile-mode", given) not in (None, "std"):
            return None
        record = SpooledCall(
            new_folder_in(self._spool), function, function, caller(), _options_of(given)
        )
        record.notes += [_NO_TARGET] * (iree_flags.with_target(given) != given)
        return WatchedCall(record)

    def _begin_tool(self, function: str, *args: Any, **kwargs: Any) -> WatchedCall | None:
        [source] = args or [kwargs.pop("input_str", None) or kwargs.pop("input_file")]
        core = sys.modules["iree.compiler.tools.core"]
        command = core.build_compile_command_line("-", _NO_FILES, core.CompilerOptions(**kwargs))
        if not (call := self._begin(function, map(str, command[2:]))):
            return None
        with call.noting("keep the IR"):
            if function == "compile_file":
                call.record.name, source = Path(source).stem, Path(source).read_bytes()
            content = source.encode() if isinstance(source, str) else bytes(source)
            call.record.ir_file.write_bytes(content)
            if not content.startswith(BYTECODE_MAGIC):
                self.exports.lend_to(call.record, content.decode(errors="replace"))
        return call

    def _begin_invocation(
        self, function: str, invocation: Any, pipeline: int = 0
    ) -> WatchedCall | None:
        """Record an invocation, but only of pipeline 0, which is the whole compiler."""
        session = invocation.session
        if pipeline or not (call := self._begin(function, session.get_flags(True))):
            return None
        with call.noting("keep the IR"):
            api = sys.modules["iree.compiler.api.ctypes_dl"]
            output = api.Output.open_file(str(call.record.ir_file))
            invocation.output_ir_bytecode(output)
            output.keep()
            output.close()
            if export := self._exported_in.get(session):
                lend(export, call.record)
        return call

    def _export(self, stock: Stock, args: Any, kwargs: Any) -> Any:
        watch, options = (
            ImportWatch({"f": args[0]}),
            {"pipeline": IREE_PIPELINE, "to": SOURCE_STAGE},
        )
        name = getattr(args[0], "__name__", watch.name)
        call = WatchedCall(
            SpooledCall(new_folder_in(self._spool), "aot.export", name, caller(), options)
        )
        try:
            with watch.watching():
                exported = stock(*args, **kwargs)
        except Exception as error:
            with call.noting("locate the error"):
                call.record.put(FAILED_IMPORT, watch.failed(error))
                call.record.notes += watch.notes
            _failed(call, error, in_a_pass=False)
            raise
        if self._keep_all or self._programs > 0:
            self._programs -= 1
            with call.noting("save the exported program, which check and fix need"):
                watch.save_program(call.record.program_file)
        self.exports.note(call, exported.mlir_module)
        self._exported_in[exported.session] = call.record
        call.save(State.RETURNED)
        return exported


def _failed(call: WatchedCall, error: Exception, *, in_a_pass: bool) -> None:
    call.record.error = replace(import_failure(error, [call.record.caller]), kind=Kind.ERROR)
    call.record.raised_in_a_pass = in_a_pass
    call.save(State.RAISED)


def _options_of(given: tuple[str, ...]) -> dict[str, Any]:
    """Turn the call's flags into the options that make `lower` do the same."""
    own = (e for e in given if not (iree_flags.is_about_output(e) or e.startswith(_DEFAULTS)))
    start, stop = (iree_flags.value_of(f"compile-{each}", given) for each in ("from", "to"))
    options = {
        "pipeline": IREE_PIPELINE,
        "iree_flags": iree_flags.flags_text(own) or None,
        "from_": None if start == "start" else start,
        "to": COMPILED_STAGE if stop in (None, "end") else stop,
    }
    return {name: value for name, value in options.items() if value}
