"""Turns recording on. Until the program imports a compiler itself, this loads next to nothing."""

import contextlib
import os
import sys
from collections.abc import Callable
from functools import cached_property, partial
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, ClassVar, Self

from mlirinspect.integrations.inside.interception import intercepted, when_imported
from mlirinspect.pytorch.saved import kernels

if TYPE_CHECKING:
    from mlirinspect.integrations.inside.recorder import CallRecorder

SPOOL_VARIABLE, ALL_VARIABLE = "MLIRINSPECT_SPOOL", "MLIRINSPECT_RECORD_ALL"
FIRST_PROGRAMS = 5
"""The first few calls keep their exported program even if they succeed, or kill the process."""

_FUNCTIONS = {
    "torch_mlir.fx": ("export_and_import", "stateless_fx_import"),
    "torch_mlir.compiler_utils": ("lower_mlir_module", "run_pipeline_with_repro_report"),
    "iree.compiler.tools.core": ("compile_str", "compile_file"),
    "iree.compiler.api.ctypes_dl": ("Invocation.execute",),
    "iree.turbine.aot.exporter": ("export",),
}


class Hooks:
    """Hooks record calls while they are entered. Of several, the innermost gets the calls."""

    _entered: ClassVar[list["Hooks"]] = []
    _installed: ClassVar = contextlib.ExitStack()

    def __init__(self, spool: Path, *, keep_all: bool, programs: int = FIRST_PROGRAMS) -> None:
        self._settings = spool, keep_all, programs

    @cached_property
    def _recorder(self) -> "CallRecorder | None":
        try:
            from mlirinspect.integrations.inside.recorder import CallRecorder
        except Exception as error:
            # A module beside the script can hide one of ours. The script must still run.
            print(f"mlirinspect cannot record this process: {error!r}", file=sys.stderr)
            return None
        return CallRecorder(*self._settings)

    def __enter__(self) -> Self:
        if not self._entered:
            for module in _FUNCTIONS:
                self._installed.enter_context(when_imported(module, self._intercept))
            self._installed.enter_context(when_imported("torch.library", self._watch_kernels))
        self._entered.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        self._entered.remove(self)
        if not self._entered:
            self._installed.close()

    @classmethod
    def _intercept(cls, module: ModuleType) -> None:
        for name in _FUNCTIONS[module.__name__]:
            handler = partial(cls._handle, name)
            cls._installed.enter_context(intercepted(attrgetter(name)(module), handler))

    @classmethod
    def _watch_kernels(cls, library: ModuleType) -> None:
        def registering(stock: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> None:
            stock(*args, **kwargs)
            kernels.note(*args, **kwargs)

        cls._installed.enter_context(intercepted(library.Library.impl, registering))

    @classmethod
    def _handle(
        cls, name: str, stock: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        recorder = cls._entered[-1]._recorder
        return recorder.handle(name, stock, args, kwargs) if recorder else stock(*args, **kwargs)


def record_until_exit(spool: str) -> None:
    Hooks(Path(spool), keep_all=bool(os.environ.get(ALL_VARIABLE))).__enter__()
