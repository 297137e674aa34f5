"""Runs the user's own Python: a file, the modules beside it, and those of `--import`."""

import contextlib
import hashlib
import importlib
import importlib.util
import sys
import traceback
from collections.abc import Collection, Iterator
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from mlirinspect.errors import InputError
from mlirinspect.wording import first_line


def execute_file(file: Path) -> dict[str, Any]:
    """Run a file as a module of its own, and return what it defines."""
    path = file.resolve()
    name = f"mlirinspect_model_{hashlib.sha256(bytes(path)).hexdigest()[:8]}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec
    # torch.export looks classes up by their module's name.
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return vars(module)


@contextlib.contextmanager
def running_users_code(file: Path, hint: str) -> Iterator[None]:
    """Turn what the block raises into an InputError, with the line of `file` that it came from."""
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if frame.filename == str(file.resolve())]
        where = f"{file}:{own[-1].lineno}" if own else str(file)
        line = f"\n  {own[-1].line}" if own else ""
        raise InputError(f"{where}: {type(error).__name__}: {error}{line}", hint) from None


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
