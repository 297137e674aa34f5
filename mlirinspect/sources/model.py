"""What all sources that are PyTorch models share: export, then import."""

import contextlib
import gc
import importlib.metadata
import sys
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mlirinspect.process import Limits
from mlirinspect.progress import Progress
from mlirinspect.sources.base import Imported, Source
from mlirinspect.toolchain import Toolchain


@dataclass(frozen=True)
class Model:
    module: Any
    """A `torch.nn.Module`, or a `torch.export.ExportedProgram`."""
    args: tuple[Any, ...] = ()
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    dynamic_shapes: Any = None


class ModelSource(Source):
    is_model = True

    @abstractmethod
    def build(self) -> Model:
        """The model with its example inputs."""

    def load(
        self, bytecode: Path, toolchain: Toolchain, limits: Limits, progress: Progress
    ) -> Imported:
        # A model's prints must not end up in our JSON.
        with _without_collection(), contextlib.redirect_stdout(sys.stderr):
            progress.status(f"loading {self.description}")
            from mlirinspect.sources.importer import import_model

            imported = import_model(self.build(), bytecode, progress)
        loaded = (name for name in ("torch", "transformers") if name in sys.modules)
        return replace(imported, versions={name: _version(name) for name in loaded})


def _version(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return str(sys.modules[package].__version__)


@contextlib.contextmanager
def _without_collection() -> Iterator[None]:
    """Loading torch and tracing make millions of lasting objects, not worth rescanning."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
