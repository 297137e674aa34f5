"""The script of `--workarounds`, which changes a model's graph on its way to the importer."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from mlirinspect.errors import InputError, did_you_mean
from mlirinspect.pytorch.model import Prepared
from mlirinspect.records.file_limits import MAX_SETTINGS_BYTES, refuse_larger
from mlirinspect.records.options import StrPath
from mlirinspect.records.origin import public_path
from mlirinspect.run import format
from mlirinspect.sources.siblings import execute_file, imports_beside, running_users_code

_HINT = "The workarounds could not be applied. `mlirinspect fix` writes new ones for the model."


class WorkaroundsScript:
    def __init__(self, file: StrPath) -> None:
        self._path = path = Path(file)
        self.name = public_path(str(path))
        if not (path.is_file() and path.suffix == ".py"):
            what = "is not a Python file" if path.exists() else "does not exist"
            near = [*path.glob(format.WORKAROUNDS), *path.parent.glob("*.py")]
            hint = f"Give --workarounds the {format.WORKAROUNDS} that `mlirinspect fix` wrote."
            raise InputError(f"{path} {what}", did_you_mean(str(path), map(str, near)) or hint)
        refuse_larger(path, path.stat().st_size, MAX_SETTINGS_BYTES)

    def exporter(self) -> Callable[..., Any] | None:
        with imports_beside(self._path.resolve()), running_users_code(self._path, _HINT):
            export: Callable[..., Any] | None = execute_file(self._path).get("export_each_path")
        return export

    def prepare(self, traced: Any, chosen_table: Mapping[Any, Any] | str | None) -> Prepared:
        from mlirinspect.pytorch.scripted import prepared_by

        with imports_beside(self._path.resolve()), running_users_code(self._path, _HINT):
            execute = partial(execute_file, self._path)
            return prepared_by(str(self._path), execute, traced, chosen_table)
