"""A model with its workarounds, as a source. Importing this file does not load torch."""

from dataclasses import replace
from typing import Any

from mlirinspect.pytorch.model import Model
from mlirinspect.records.options import Options
from mlirinspect.sources import Source
from mlirinspect.sources.model import ModelSource


class FixedSource(ModelSource):
    def __init__(self, original: Source, model: Model, program: Any) -> None:
        """`program` is decomposed already."""
        self.name, self.description = original.name, original.description
        self.file, self.earlier = original.file, original.earlier
        options = replace(model.options, decomposition_table={})
        self._model = Model(program, has_weights=model.has_weights, options=options)

    def check_options(self, options: Options) -> None:
        """They have had their effect on the original."""

    def build(self) -> Model:
        return self._model
