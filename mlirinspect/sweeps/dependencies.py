"""The files that a model's runs depend on: to send to a worker, and to notice a change in."""

import ast
import contextlib
import hashlib
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from mlirinspect.records.pipeline import load_pipeline
from mlirinspect.run import format, is_run
from mlirinspect.sweeps.models import SweptModel
from mlirinspect.versions import IMPORTERS, IREE, version_of

_MOST_BYTES_HASHED = 16 << 20
_CHANGE_NO_RESULT = ("jobs", "torch_mlir")


def source_files(model: SweptModel) -> list[Path]:
    roots = [*model.files, *filter(None, [model.inputs])]
    if script := model.workarounds:
        roots += _with_local_imports(script)
    if path := model.path:
        if is_run(path) and model.is_checked:
            # Its reference may be any of several files.
            roots.append(path)
        elif is_run(path):
            roots += [path / name for name in (format.MANIFEST, format.SOURCE, format.ORIGINS)]
        elif path.suffix == ".py":
            roots += _with_local_imports(path)
        elif path.suffix == ".onnx":
            # The names under which exporters keep weights outside the file.
            roots += [path, *(path.with_name(path.name + end) for end in (".data", "_data"))]
        else:
            roots.append(path)
    files = (file for root in roots for file in (root, *root.rglob("*")) if file.is_file())
    return sorted({file for file in files if not {"__pycache__", ".git"} & set(file.parts)})


def fingerprints(model: SweptModel, *also: object) -> list[str]:
    """Give each of the model's pipelines a hash that changes when its result might."""
    files = [(file.name, _stamp(file)) for file in source_files(model)]
    options = {
        name: value for name, value in model.options.items() if name not in _CHANGE_NO_RESULT
    }
    program = model.options.get("opt")
    built = Path(program).stat().st_mtime_ns if program and Path(program).is_file() else None
    if model.is_checked:
        also += (sorted(model.comparison.items()),)
    shared: tuple[object, ...]
    shared = model.name, model.description, files, sorted(options.items()), built, _versions(), also
    pipelines = [each and load_pipeline(each) for each in model.pipelines]
    if options.get("iree_flags") or any(each and each.has_phases for each in pipelines):
        shared += (*map(version_of, IREE),)
    return [hashlib.sha256(ascii((shared, each)).encode()).hexdigest()[:16] for each in pipelines]


def _stamp(file: Path) -> object:
    status = file.stat()
    if status.st_size > _MOST_BYTES_HASHED:
        return status.st_size, status.st_mtime_ns
    with contextlib.suppress(OSError):
        return hashlib.sha256(file.read_bytes()).hexdigest()
    return None


@cache
def _versions() -> list[str | None]:
    return [version_of(package) for package in ("mlirinspect", *IMPORTERS)]


def _with_local_imports(script: Path) -> list[Path]:
    """List the script, and the modules and packages beside it that it imports, directly or not."""
    found = [script]
    for entry in found:
        for file in entry.rglob("*.py") if entry.is_dir() else [entry]:
            for name in _imported_names(file):
                beside = script.with_name(f"{name}.py"), script.with_name(name)
                found += [each for each in beside if each not in found and _is_python(each)]
    return found


def _is_python(path: Path) -> bool:
    return any(path.rglob("*.py")) if path.is_dir() else path.suffix == ".py" and path.is_file()


def _imported_names(file: Path) -> Iterator[str]:
    try:
        tree = ast.parse(file.read_bytes())
    except (OSError, SyntaxError, ValueError, RecursionError, MemoryError):
        return  # Its run will say what is wrong.
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]
