"""What all sources that are PyTorch models share: export, then import."""

import contextlib
import gc
import sys
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from mlirinspect.importing.result import Imported
from mlirinspect.process import Limits
from mlirinspect.progress import Progress
from mlirinspect.pytorch.model import Model
from mlirinspect.records.options import ImportOptions, Options
from mlirinspect.run import format
from mlirinspect.sources.base import NO_WEIGHTS, Source
from mlirinspect.sources.own_workarounds import WorkaroundsScript
from mlirinspect.sources.siblings import import_first
from mlirinspect.toolchain import Toolchain
from mlirinspect.toolchain.opt.program import torch_mlir_version
from mlirinspect.versions import version_of


class ModelSource(Source):
    is_slow_to_load = True
    _chosen: Mapping[str, Any] = {}
    _workarounds: WorkaroundsScript | None = None

    @abstractmethod
    def build(self) -> Model:
        """Return the model with its example inputs."""

    @cached_property
    def model(self) -> Model:
        for name in self._chosen.get("import_", ()):
            import_first(name)
        model = self.build()
        options = replace(model.options, **self._chosen)
        return replace(model, options=options, workarounds=self._workarounds or model.workarounds)

    def check_options(self, options: Options) -> None:
        self._chosen = ImportOptions.chosen_in(options)
        if (script := options.get("workarounds")) is not None:
            self._workarounds = WorkaroundsScript(script)
        others: Any = {name: each for name, each in options.items() if name not in self._chosen}
        super().check_options(others)

    def load(
        self, bytecode: Path, toolchain: Toolchain, limits: Limits, progress: Progress
    ) -> Imported:
        # A model's prints must not end up in our JSON.
        with _without_collection(), contextlib.redirect_stdout(sys.stderr):
            progress.status(f"loading {self.description}")
            imported = self._import(bytecode, progress)
        self.signature, self.draft = imported.signature, imported.draft
        self.other_shapes = imported.other_shapes
        loaded = (name for name in ("torch", "transformers") if name in sys.modules)
        versions: dict[str, str] = {
            name: version_of(name) or str(sys.modules[name].__version__) for name in loaded
        }
        versions["torch-mlir"] = torch_mlir_version()
        notes = imported.notes + (() if self.model.has_weights else (NO_WEIGHTS,))
        if self._workarounds and imported.original:
            notes += (f"the model is lowered with the workarounds of {self._workarounds.name}",)
            self._keep_original(imported.original, bytecode.with_name(format.PROGRAM))
        has_weights = self.model.has_weights
        return replace(
            imported, versions=versions, has_weights=has_weights, notes=notes, original=None
        )

    def _import(self, bytecode: Path, progress: Progress) -> Imported:
        from mlirinspect.pytorch.importer import import_model

        _age_all_objects()
        return import_model(self.model, bytecode, progress)

    def _keep_original(self, program: Any, file: Path) -> None:
        from mlirinspect.pytorch.saved.saving import keep_original

        if self.model.has_weights and not file.exists():
            keep_original(program, file)

    def close(self) -> None:
        """Only a collection frees the weights: the exported graph holds them in cycles."""
        if vars(self).pop("model", None):
            gc.collect(1)


def _age_all_objects() -> None:
    """Move what exists, torch above all, to the generation that `close` does not scan."""
    if not gc.get_freeze_count():
        gc.freeze()
        gc.unfreeze()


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
