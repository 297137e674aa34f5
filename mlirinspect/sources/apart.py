"""Exports a model in a process that then ends, so that the passes get PyTorch's memory."""

import math
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from mlirinspect.errors import SetupError
from mlirinspect.importing.result import Imported
from mlirinspect.process import Limits
from mlirinspect.process.serve import reply
from mlirinspect.process.worker import Worker, WorkerDied
from mlirinspect.progress import Progress
from mlirinspect.pytorch.model import Model
from mlirinspect.sources.base import Source
from mlirinspect.sources.huggingface import HuggingFaceModel
from mlirinspect.toolchain import Bindings, Toolchain
from mlirinspect.wording import last_line

_NO_LIMITS = Limits(math.inf, sys.maxsize)


def apart_if_possible(source: Source) -> Source:
    """For a command that only lowers. Where PyTorch is loaded already, nothing would be gained."""
    suits = isinstance(source, HuggingFaceModel) and source.is_needed_only_once
    return _ExportedApart(source) if suits and "torch" not in sys.modules else source


class _ExportedApart(Source):
    is_slow_to_load = True

    def __init__(self, source: Source) -> None:
        self._source = source
        self.name, self.description = source.name, source.description

    @property
    def model(self) -> Model | None:
        return self._source.model

    def load(
        self, bytecode: Path, toolchain: Toolchain, limits: Limits, progress: Progress
    ) -> Imported:
        with Worker() as worker:
            task = f"{__name__}:_load"
            try:
                for said in worker.call(task, self._source, bytecode, limits=_NO_LIMITS):
                    if isinstance(said, str):
                        progress.status(said)
            except WorkerDied as death:
                message = f"the export of {self.description} {death.ending.description}"
                hint = last_line(death.last_words) or "If memory ran out, try --no-weights."
                raise SetupError(message, hint) from None
        assert isinstance(said, Imported)
        self.draft = said.draft
        return said

    def close(self) -> None:
        self._source.close()


class _Replying(Progress):
    def status(self, message: str, done: int = 0, total: int = 0) -> None:
        reply(message)


def _load(source: Source, bytecode: Path) -> Iterator[Imported]:
    # A model imports with the bindings of this process, and never starts the toolchain's.
    imported = source.load(bytecode, Bindings(), _NO_LIMITS, _Replying())
    yield replace(imported, signature=None)
