"""Lets each call of torch-mlir go ahead as it is, and spools what a run of it needs."""

import contextlib
import inspect
import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from mlirinspect.importing.result import import_failure
from mlirinspect.integrations.inside.arguments import options_of
from mlirinspect.integrations.inside.handover import Handover
from mlirinspect.integrations.inside.iree_calls import IREE_FUNCTIONS, IreeRecorder
from mlirinspect.integrations.inside.watched import WatchedCall, caller
from mlirinspect.integrations.spool import FAILED_IMPORT, PLACES, SpooledCall, State, new_folder_in
from mlirinspect.pytorch.watching import ImportWatch, error_outside_passes, save_bytecode
from mlirinspect.records.failure import Kind

_IMPORTS = ("export_and_import", "stateless_fx_import")
_signature_of = cache(inspect.signature)
_importing = threading.RLock()
"""An import is watched through patches of torch's globals, as torch.export's own are."""


class CallRecorder:
    def __init__(self, spool: Path, keep_all: bool, programs: int) -> None:
        self._spool, self._keep_all, self._programs = spool, keep_all, programs
        self._thread = threading.local()
        self._handover: Handover | None = None
        self._iree = IreeRecorder(spool, keep_all, programs)

    def handle(self, function: str, stock: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        """One of these functions calling another is part of the same call."""
        if function in IREE_FUNCTIONS:
            return self._iree.handle(function, stock, args, kwargs)
        outer: _Watched | None = getattr(self._thread, "call", None)
        if outer and function == "run_pipeline_with_repro_report":
            outer.enter_compiler(args[0] if args else kwargs.get("module"))
        if outer or not (call := self._begin(function, stock, args, kwargs)):
            return stock(*args, **kwargs)
        self._thread.call = call
        try:
            with call.watching():
                result = stock(*args, **kwargs)
        except Exception as error:
            call.raised(error)
            raise
        finally:
            self._thread.call = None
        if function in _IMPORTS:
            self._iree.exports.note(call, result.operation)
        if handover := call.returned(result):
            if self._handover:
                self._handover.drop()
            self._handover = handover
        return result

    def _begin(
        self, function: str, stock: Callable[..., Any], args: Any, kwargs: Any
    ) -> "_Watched | None":
        """Begin to watch a call, unless its arguments are so wrong that torch-mlir will say so."""
        with contextlib.suppress(Exception):
            bound = _signature_of(stock).bind(*args, **kwargs)
            bound.apply_defaults()
            keeps_program = self._keep_all or self._programs > 0
            self._programs -= function == "export_and_import"
            folder = new_folder_in(self._spool)
            call = _Watched(folder, function, bound.arguments, self._keep_all, keeps_program)
            if self._handover:
                call.continue_from(self._handover)
            return call
        return None


class _Watched(WatchedCall):
    """A call of torch-mlir."""

    def __init__(
        self,
        folder: Path,
        function: str,
        given: dict[str, Any],
        keep_all: bool,
        keeps_program: bool,
    ) -> None:
        self._keep_all, self._keeps_program = keep_all, keeps_program
        self._import = ImportWatch(given) if function in _IMPORTS else None
        self._module = given.get("module")
        options, notes = options_of(function, given)
        if self._import and self._import.table:
            options["decomposition_table"] = self._import.table
        name = self._import.name if self._import else function
        super().__init__(SpooledCall(folder, function, name, caller(), options, notes=notes))

    def continue_from(self, handover: Handover) -> None:
        with self.noting("join it to the import"):
            handover.give_to(self.record, self._module)

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        if not self._import:
            self.enter_compiler(self._module)
            yield
            return
        with _importing, self._import.watching():
            yield

    def enter_compiler(self, module: Any) -> None:
        """From here on, the process may be gone at any moment."""
        if self.record.state is not State.IMPORTING:
            return
        with self.noting("keep the IR"):
            self._save_ir(module)
        if self._keeps_program:
            self._save_program()
        self.save(State.COMPILING)

    def returned(self, module: Any) -> Handover | None:
        self.enter_compiler(module)
        handover = None
        with self.noting("tidy up"):
            handover = Handover.of(self.record, module)
            if not self._keep_all:
                self.record.ir_file.unlink(missing_ok=True)
        self.save(State.RETURNED)
        return handover

    def raised(self, error: Exception) -> None:
        if self._import and self.record.state is State.IMPORTING:
            with self.noting("locate the error"):
                self.record.put(FAILED_IMPORT, self._import.failed(error))
                self.record.notes += self._import.notes
        outside = error_outside_passes(error)
        failure = import_failure(outside or error, [self.record.caller])
        self.record.error = replace(failure, kind=Kind.ERROR)
        self.record.raised_in_a_pass = outside is None
        self._save_program()
        self.save(State.RAISED)

    def _save_ir(self, module: Any) -> None:
        if self._import:
            places = self._import.places_in(module)
            self.record.put(PLACES, places)
            self.record.notes += self._import.notes
            if invalid := self._import.if_invalid(module, places, self.record.ir_file):
                self.record.put(FAILED_IMPORT, invalid)
                return
        if not self.record.ir_file.exists():
            save_bytecode(module, self.record.ir_file)

    def _save_program(self) -> None:
        if self._import and not self.record.program_file.exists():
            with self.noting("save the exported program, which check and fix need"):
                self._import.save_program(self.record.program_file)
