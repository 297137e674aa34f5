"""A model with its workarounds, as a source. Importing this file does not load torch."""

from dataclasses import replace
from typing import Any

from mlirinspect.pytorch.model import Model
from mlirinspect.sources import Source
from mlirinspect.sources.model import ModelSource


class FixedSource(ModelSource):
    def __init__(self, original: Source, model: Model, program: Any) -> None:
        """The program is decomposed already, so its import gets an empty table."""
        self.name, self.description = original.name, original.description
        self.file, self.earlier = original.file, original.earlier
        options = replace(model.options, decomposition_table={})
        self._model = Model(program, has_weights=model.has_weights, options=options)

    def build(self) -> Model:
        return self._model
