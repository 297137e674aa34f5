"""Gets between a function and its callers, and waits for modules, without a trace in either."""

import contextlib
import importlib.util
import sys
from collections.abc import Callable, Iterator, Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import FunctionType, ModuleType, TracebackType
from typing import Any

Handler = Callable[[Callable[..., Any], tuple[Any, ...], dict[str, Any]], Any]
"""A handler takes the function as it was, and the arguments of a call."""

PACKAGE = str(Path(__file__).parents[2])


@contextlib.contextmanager
def intercepted(function: Any, handler: Handler) -> Iterator[None]:
    """Send each call of a plain function to `handler`.

    The function's code is exchanged, not its name in its module. That also reaches callers who
    hold it already, as after `from torch_mlir.fx import export_and_import`.
    """
    before = function.__code__, function.__defaults__, function.__kwdefaults__
    stock = FunctionType(function.__code__, function.__globals__, argdefs=function.__defaults__)
    stock.__kwdefaults__, stock.__annotations__ = function.__kwdefaults__, function.__annotations__
    function.__wrapped__ = stock
    function.__kwdefaults__ = {"_interception": (handler, stock, _without_our_frames)}
    function.__code__, function.__defaults__ = _redirect.__code__, None
    try:
        yield
    finally:
        function.__code__, function.__defaults__, function.__kwdefaults__ = before
        del function.__wrapped__


def _redirect(*args: Any, _interception: Any, **kwargs: Any) -> Any:
    # It runs with the intercepted function's globals, so it may use none of this file's.
    handler, stock, tidy = _interception
    try:
        return handler(stock, args, kwargs)
    except BaseException as error:
        error.__traceback__ = tidy(error.__traceback__)
        raise


def _without_our_frames(entry: TracebackType | None) -> TracebackType | None:
    kept = []
    while entry:
        if not entry.tb_frame.f_code.co_filename.startswith(PACKAGE):
            kept.append(entry)
        entry = entry.tb_next
    for each in reversed(kept):
        each.tb_next, entry = entry, each
    return entry


@contextlib.contextmanager
def when_imported(name: str, then: Callable[[ModuleType], None]) -> Iterator[None]:
    """Hand the module to `then` as soon as it is there. Nothing is imported for it."""
    if name in sys.modules:
        then(sys.modules[name])
        yield
        return
    sys.meta_path.insert(0, finder := _Finder(name, then))
    try:
        yield
    finally:
        with contextlib.suppress(ValueError):
            sys.meta_path.remove(finder)


class _Finder:
    def __init__(self, name: str, then: Callable[[ModuleType], None]) -> None:
        self._name, self._then = name, then
        self._is_searching = False

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != self._name or self._is_searching:
            return None
        self._is_searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._is_searching = False
        if spec and spec.loader:
            loader: Any = spec.loader
            execute = loader.exec_module

            def execute_and_tell(module: ModuleType) -> None:
                del loader.exec_module
                execute(module)
                self._then(module)

            loader.exec_module = execute_and_tell
        return spec
