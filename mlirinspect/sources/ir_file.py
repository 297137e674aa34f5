"""IR that the user brings: text or bytecode, from a file or standard input."""

import copy
import itertools
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Self

from mlirinspect.errors import InputError
from mlirinspect.files import checksum
from mlirinspect.importing.provenance import Texts, provenance_of
from mlirinspect.importing.result import Imported
from mlirinspect.ir.mending import Mended
from mlirinspect.ir.text import count_ops, embedded_pipeline, resources_without_data
from mlirinspect.process import Limits
from mlirinspect.progress import Progress
from mlirinspect.records.origin import public_path
from mlirinspect.sources.base import NO_WEIGHTS, Source, SplitPart
from mlirinspect.sources.refusal import refusal
from mlirinspect.toolchain import InvalidIR, Toolchain

_SEPARATOR = re.compile(r"^[ \t]*// -----[ \t]*$", re.MULTILINE)
_ELIDED = re.compile(r"(?<=dense_resource<)__elided__(?=>)")


class IRFile(Source):
    def __init__(
        self, file_name: str, content: Mended | bytes | Path, notes: tuple[str, ...] = ()
    ) -> None:
        """Bytecode comes as bytes, or as a path if it can be mapped instead of read."""
        self._file_name = file_name
        self.file = Path(file_name)
        self.description = public_path(file_name)
        self.name = Path(file_name.removesuffix(".gz")).stem
        self._bytecode = None if isinstance(content, Mended) else content
        self.notes = notes + (content.note(self.description) if isinstance(content, Mended) else ())
        self.text = _with_distinct_elisions(content.text) if isinstance(content, Mended) else ""
        self.embedded_pipeline = embedded_pipeline(self.text)

    @property
    def identity(self) -> object:
        """This is the same for two sources if their IR is."""
        return (
            checksum(self._bytecode)
            if isinstance(self._bytecode, Path)
            else self._bytecode or self.text
        )

    @property
    def is_input_of_a_failure(self) -> bool:
        """Tell whether the file is named as torch-mlir names a failed pipeline's input."""
        return self.name.startswith("UnnammedModule")

    @property
    def may_be_input_of_a_failure(self) -> bool:
        """torch-mlir saves a failed pipeline's input with its locations, and people rename it."""
        return self.is_input_of_a_failure or " loc(" in self.text

    @property
    def parts(self) -> list[SplitPart]:
        """List the parts that hold ops. A file without separators has none."""
        pieces = _SEPARATOR.split(self.text) if "// -----" in self.text else []
        lines = itertools.accumulate((piece.count("\n") for piece in pieces), initial=1)
        parts = [
            SplitPart(line, text, partial(self._only, line, text))
            for line, text in zip(lines, pieces, strict=False)
        ]
        return [part for part in parts if count_ops(part.text)] if len(parts) > 1 else []

    def _only(self, line: int, text: str, notes: Sequence[str]) -> Self:
        """Make a source of the part alone, which keeps its line numbers."""
        alone = copy.copy(self)
        alone.text = "\n" * (line - 1) + text
        alone.embedded_pipeline = embedded_pipeline(text)
        alone.notes += tuple(notes)
        return alone

    def load(
        self, bytecode: Path, toolchain: Toolchain, limits: Limits, progress: Progress
    ) -> Imported:
        progress.status(f"reading {self._file_name}")
        try:
            ops = toolchain.ingest(self._bytecode or self.text, bytecode, limits)
        except InvalidIR as invalid:
            raise refusal(self._file_name, self.text, invalid.error, toolchain, limits) from None
        if len(ops) < 2:
            raise InputError(f"{self._file_name} holds no ops", "Check that it is the right file.")
        notes = self.notes
        # A repro leaves its module out on purpose.
        if ops[0].frames == (("-", 0),) and not self.embedded_pipeline:
            notes += (f"{self.description}: wrapped its ops in a module",)
        if not (has_weights := not resources_without_data(self.text)):
            notes += (NO_WEIGHTS,)
        texts = Texts(self.text, lambda line: (self._file_name, line))
        return Imported(provenance_of(ops, texts), has_weights=has_weights, notes=notes)


def _with_distinct_elisions(text: str) -> str:
    """Under one name, CSE would take all elided constants of a shape for the same one."""
    numbers = itertools.count()
    return (
        _ELIDED.sub(lambda _: f"__elided__{next(numbers)}", text) if "__elided__" in text else text
    )
