"""IR that the user brings: text or bytecode, from a file or standard input."""

import re
from pathlib import Path
from typing import Self

from mlirinspect.errors import InputError
from mlirinspect.failure import Diagnostic, headline
from mlirinspect.ir.text import embedded_pipeline, op_name, strip_locations
from mlirinspect.origin import public_path
from mlirinspect.process import Limits
from mlirinspect.progress import Progress
from mlirinspect.sources.base import Imported, Source
from mlirinspect.sources.provenance import Texts, provenance_of
from mlirinspect.toolchain import InvalidIR, Toolchain

_BYTECODE_MAGIC = b"ML\xefR"
_POSITION = re.compile(r'"-":(\d+):(\d+)')
_EXCERPT_CHARS = 160


class IRFile(Source):
    def __init__(self, file_name: str, content: bytes | Path) -> None:
        """`content` is a path for bytecode on the disk, which is mapped instead of read."""
        self._file_name = file_name
        self.description = public_path(file_name)
        self.name = Path(file_name).stem
        self._content: str | bytes | Path = content
        self._text = ""
        if isinstance(content, bytes) and not content.startswith(_BYTECODE_MAGIC):
            self._content = self._text = self._decode(content)
            self.embedded_pipeline = embedded_pipeline(self._text)

    @classmethod
    def open(cls, path: Path) -> Self:
        try:
            with path.open("rb") as stream:
                start = stream.read(len(_BYTECODE_MAGIC))
                mappable = start == _BYTECODE_MAGIC and path.is_file()
                content = path if mappable else start + stream.read()
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None
        return cls(str(path), content)

    def load(
        self, bytecode: Path, toolchain: Toolchain, limits: Limits, progress: Progress
    ) -> Imported:
        progress.status(f"reading {self._file_name}")
        try:
            ops = toolchain.ingest(self._content, bytecode, limits)
        except InvalidIR as invalid:
            raise self._refusal(self._with_own_line(invalid.error, toolchain, limits)) from None
        if len(ops) < 2:
            raise InputError(f"{self._file_name} holds no ops", "Check that it is the right file.")
        return Imported(provenance_of(ops, Texts(self._file_name, self._text)))

    def _decode(self, content: bytes) -> str:
        try:
            return content.decode()
        except UnicodeDecodeError:
            message = f"{self._file_name} is neither MLIR text nor MLIR bytecode"
            raise InputError(message, "`mlirinspect lower --help` lists the sources.") from None

    def _with_own_line(self, error: Diagnostic, toolchain: Toolchain, limits: Limits) -> Diagnostic:
        """The verifier blames an op's `loc(...)`. Without those, it blames the file's line."""
        if self._text and not _POSITION.search(error.location):
            try:
                toolchain.run(strip_locations(self._text, keep_lines=True), (), limits)
            except InvalidIR as invalid:
                return invalid.error
        return error

    def _refusal(self, error: Diagnostic) -> InputError:
        hint = "This is not valid IR for the installed torch-mlir. Mend it, or import it again."
        position = _POSITION.search(error.location)
        if not position or not self._text:
            return InputError(f"{self._file_name}: {headline(error.message)}", hint)
        line, column = int(position[1]), int(position[2])
        text = "".join(self._text.split("\n")[line - 1 : line])
        op = op_name(text)
        start = max(0, column - _EXCERPT_CHARS + 20)
        return InputError(
            f"{self._file_name}:{line}:{column}: {f'in {op}: ' if op else ''}"
            f"{headline(error.message)}\n"
            f"  {text[start : start + _EXCERPT_CHARS]}\n  {'^':>{max(column - start, 1)}}",
            hint,
        )
