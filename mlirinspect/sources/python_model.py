"""Models that the user built: a live object, a Python file, or a saved export."""

import contextlib
import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mlirinspect.errors import InputError, suggest
from mlirinspect.pytorch.model import Model, model_of
from mlirinspect.pytorch.saved.kernels import noting_kernels
from mlirinspect.records.origin import public_path
from mlirinspect.sources.model import ModelSource
from mlirinspect.sources.siblings import execute_file, imports_beside, running_users_code

_NOT_BUILT = "The model could not be built. Mend the file."
_CONTRACT = "It must return (module, example_args) or (module, example_args, dynamic_shapes)."


class LiveModel(ModelSource):
    def __init__(
        self, module: object, args: Any, kwargs: Mapping[str, Any] | None, dynamic_shapes: Any
    ) -> None:
        self._model = model_of(module, args, dynamic_shapes, kwargs or {})
        self.name = self.description = type(self._model.module).__name__

    def build(self) -> Model:
        return self._model


class PythonFile(ModelSource):
    def __init__(self, path: Path, function: str) -> None:
        self._path = path
        self._function = function
        self._imports = contextlib.ExitStack()
        self.name = path.stem
        self.description = public_path(str(path)) + ("" if function == "build" else f":{function}")

    def build(self) -> Model:
        # Until `close`: a model may import inside `forward`, as it is exported or run.
        self._imports.enter_context(imports_beside(self._path.resolve()))
        with running_users_code(self._path, _NOT_BUILT), noting_kernels():
            names = execute_file(self._path)
        if not callable(names.get(self._function)):
            functions = (name for name, value in names.items() if inspect.isfunction(value))
            hint = f"{suggest(self._function, functions)} {_CONTRACT}".strip()
            raise InputError(f"{self._path} has no function '{self._function}'", hint)
        with running_users_code(self._path, _NOT_BUILT):
            built = names[self._function]()
        if not isinstance(built, tuple | list) or len(built) not in (2, 3):
            got = type(built).__name__
            raise InputError(f"{self._function}() in {self._path} returned a {got}", _CONTRACT)
        return model_of(built[0], built[1], built[2] if len(built) == 3 else None, {})

    def close(self) -> None:
        self._imports.close()
        super().close()


class ExportedFile(ModelSource):
    def __init__(self, path: Path) -> None:
        self._path = path
        self.name = path.stem
        self.description = public_path(str(path))

    def build(self) -> Model:
        from mlirinspect.pytorch.saved.loading import load_saved

        return load_saved(self._path)
