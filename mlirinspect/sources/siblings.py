"""Imports of the user's own modules: those beside a model's file, and those of `--import`."""

import contextlib
import importlib
import sys
from collections.abc import Collection, Iterator
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType

from mlirinspect.errors import InputError
from mlirinspect.wording import first_line


@contextlib.contextmanager
def imports_beside(file: Path) -> Iterator[None]:
    """The block's modules are forgotten afterwards: the next model may have its own `layers.py`."""
    path, writes_no_bytecode = list(sys.path), sys.dont_write_bytecode
    hidden = _take_modules({name for name in _top_level() if _is_shadowed(name, file.parent)})
    loaded = _top_level()
    sys.path.insert(0, str(file.parent))
    # Cached bytecode misses an edit that keeps a file's size and second.
    sys.dont_write_bytecode = True
    importlib.invalidate_caches()
    try:
        yield
    finally:
        added = {file.parent, *(Path(each).resolve() for each in sys.path if each not in path)}
        _take_modules({name for name in _top_level() - loaded if _root_of(name) in added})
        sys.modules.update(hidden)
        sys.path[:], sys.dont_write_bytecode = path, writes_no_bytecode


def import_first(name: str) -> None:
    """Import a module or a Python file, and keep it loaded, since its ops register only once."""
    file, path = Path(name), list(sys.path)
    folder, module = (file.parent, file.stem) if file.suffix == ".py" else (Path(), name)
    sys.path.insert(0, str(folder.resolve()))
    importlib.invalidate_caches()
    try:
        importlib.import_module(module)
    except (Exception, SystemExit) as error:
        raise InputError(
            f"cannot import {name}: {type(error).__name__}: {first_line(error)}",
            "--import takes the name of a module, or a .py file.",
        ) from None
    finally:
        sys.path[:] = path


def _top_level() -> set[str]:
    return {name for name in list(sys.modules) if "." not in name}


def _take_modules(packages: Collection[str]) -> dict[str, ModuleType]:
    names = [name for name in list(sys.modules) if name.partition(".")[0] in packages]
    return {name: sys.modules.pop(name) for name in names}


def _root_of(name: str) -> Path | None:
    """Find the entry of `sys.path` under which a loaded module was found."""
    spec = getattr(sys.modules[name], "__spec__", None)
    places = spec and (spec.submodule_search_locations or [spec.origin] * spec.has_location)
    return next((Path(each).parent.resolve() for each in places or ()), None)


def _is_shadowed(name: str, folder: Path) -> bool:
    """Tell whether the caller has loaded a module of this name from outside installed packages."""
    spec = PathFinder.find_spec(name, [str(folder)])
    if not (spec and spec.has_location) or name in ("__main__", "mlirinspect"):
        return False
    root = _root_of(name)
    is_installed = root and (root.name.endswith("-packages") or name in sys.stdlib_module_names)
    return root not in (None, folder) and not is_installed
