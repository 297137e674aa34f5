"""A model with its workarounds, as a source. Importing this file does not load torch."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from mlirinspect.importing.result import Imported
from mlirinspect.progress import Progress
from mlirinspect.pytorch.model import Model
from mlirinspect.records.sizes import Padding, Sizes
from mlirinspect.sources import Source
from mlirinspect.sources.model import ModelSource


class TranslatedSource(ModelSource):
    """IR or ONNX, as the model that was traced from it."""

    def __init__(self, source: Source, model: Model, original: Path, padding: Padding) -> None:
        self.name, self.description = source.name, source.description
        self.file, self.earlier, self.original = source.file, source.earlier, original
        self._model, self.padding = model, padding or source.padding

    def build(self) -> Model:
        return self._model


class FixedSource(ModelSource):
    def __init__(
        self,
        original: Source,
        model: Model,
        programs: Mapping[int | None, Any],
        sizes: Sizes | None,
    ) -> None:
        """The programs are decomposed already, so their import gets an empty table."""
        self.name, self.description = original.name, original.description
        self.file, self.earlier, self.original = original.file, original.earlier, original.original
        self._programs, self._sizes, self.padding = programs, sizes, original.padding
        options = replace(model.options, decomposition_table={})
        first = next(iter(programs.values()))
        self._model = Model(first, has_weights=model.has_weights, options=options)

    def build(self) -> Model:
        return self._model

    def _import(self, bytecode: Path, progress: Progress) -> Imported:
        from mlirinspect.pytorch.export import with_own_graph
        from mlirinspect.pytorch.importer import import_by_size

        progress.status("importing into the torch dialect")
        copies = {size: with_own_graph(each) for size, each in self._programs.items()}
        return replace(import_by_size(copies, bytecode, self._model.options), sizes=self._sizes)
