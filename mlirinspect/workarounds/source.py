"""A model with its workarounds, as a source. Importing this file does not load torch."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from mlirinspect.importing.result import Imported
from mlirinspect.progress import Progress
from mlirinspect.pytorch.model import Model
from mlirinspect.records.sizes import Sizes
from mlirinspect.sources import Source
from mlirinspect.sources.model import ModelSource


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
        self.file, self.earlier = original.file, original.earlier
        self._programs, self._sizes = programs, sizes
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
