"""A source that several compilers lower in turn. They all get the very same import."""

import contextlib
from functools import cached_property
from pathlib import Path
from typing import Any

from mlirinspect.files import link_or_copy
from mlirinspect.importing.result import Imported
from mlirinspect.process import Limits
from mlirinspect.progress import Progress
from mlirinspect.pytorch.model import Model
from mlirinspect.run import format
from mlirinspect.sources.base import Source
from mlirinspect.toolchain import Bindings, Form, InvalidIR, Toolchain


class ImportedOnce(Source):
    """The source stays open, since a model that is built again may get other random weights."""

    def __init__(self, source: Source, folder: Path, limits: Limits, progress: Progress) -> None:
        self._source = source
        self.name, self.description = source.name, source.description
        self.file, self.earlier = source.file, source.earlier
        self.original, self.padding = source.original, source.padding
        self.bytecode = folder / format.SOURCE
        with Bindings() as wheel:
            self.imported = source.load(self.bytecode, wheel, limits, progress)

    @property
    def model(self) -> Model | None:
        return self._source.model

    def onnx_model(self) -> Any:
        return self._source.onnx_model()

    @cached_property
    def signature(self) -> Any:
        signature = self._source.signature
        self.other_shapes = self._source.other_shapes
        return signature

    def text(self, form: Form, limits: Limits) -> str:
        """Print the import with the installed torch-mlir. May raise InvalidIR."""
        with Bindings() as wheel:
            return wheel.run(self.bytecode, (), limits, form=form).ir or ""

    def load(
        self, bytecode: Path, toolchain: Toolchain, limits: Limits, progress: Progress
    ) -> Imported:
        if (program := self.bytecode.with_name(format.PROGRAM)).exists():
            link_or_copy(program, bytecode.with_name(format.PROGRAM))
        try:
            toolchain.run(self.bytecode, (), limits)
        except InvalidIR:
            # Bytecode changes with LLVM more often than text does. The ops keep their order.
            for form in (Form.CUSTOM_WITH_WEIGHTS, Form.GENERIC_WITH_WEIGHTS):
                with contextlib.suppress(InvalidIR):
                    toolchain.ingest(self.text(form, limits), bytecode, limits)
                    return self.imported
        link_or_copy(self.bytecode, bytecode)
        return self.imported
