"""Turns the locations of a source's ops into origins, with their lines of text."""

import linecache
import re
import tokenize
from collections.abc import Callable, Iterable, Sequence
from dataclasses import astuple, dataclass, replace
from functools import cache
from itertools import zip_longest
from pathlib import Path

from mlirinspect.ir.text import split_locations
from mlirinspect.records.origin import Frame, Origin, Provenance, public_path
from mlirinspect.toolchain import LabelledOp

_MAX_SOURCE_CHARS = 240
_MACHINERY = re.compile(
    r"[/\\](?:site|dist)-packages[/\\]torch[/\\]|^torch/|[/\\]mlirinspect[/\\]workarounds[/\\]"
)
_DENSE_VALUES = re.compile(r"dense<[^>]{40,}>?")


@dataclass(frozen=True)
class PythonPlace:
    """This is what the exporter knows of an op, which is more than its location says."""

    frames: tuple[tuple[str, int], ...] = ()
    """The innermost file and line come first."""
    module: str | None = None
    decompositions: tuple[str, ...] = ()
    parameters: tuple[str, ...] = ()
    source: str = ""
    """This is the text of the innermost line, if that is in no Python file."""


def users_first(frames: Iterable[tuple[str, int]]) -> list[tuple[str, int]]:
    """Skip to the model's own line, past such frames as `nn.Linear.forward`, if there is one."""
    frames = list(frames)
    own = [frame for frame in frames if not _MACHINERY.search(frame[0])]
    return own or frames[:1]


class Texts:
    """This reads the lines that locations point at. Only Python files are read from the disk."""

    def __init__(
        self, ir_text: str = "", place: Callable[[int], tuple[str, int]] = lambda line: ("", line)
    ) -> None:
        """`place` says in which file, and where, the user has a line of the IR."""
        self._place = place
        self._ir_lines = ir_text.split("\n")
        self._python: dict[str, list[str]] = {}
        self.frame = cache(self._frame)

    def files(self) -> dict[str, str]:
        return {public_path(file): "".join(text) for file, text in self._python.items() if text}

    def _frame(self, file: str, line: int) -> Frame:
        lines = self._ir_lines if file == "-" else self._python_lines(file)
        text = lines[line - 1].strip() if 0 < line <= len(lines) else ""
        if file == "-":
            file, line = self._place(line)
            text = split_locations(_DENSE_VALUES.sub("dense<...>", text))[0]
        return Frame(public_path(file), line, text[:_MAX_SOURCE_CHARS])

    def _python_lines(self, file: str) -> list[str]:
        if file not in self._python:
            self._python[file] = []
            if file.endswith(".py") and Path(file).is_file():
                try:
                    with tokenize.open(file) as stream:
                        self._python[file] = stream.readlines()
                except (OSError, SyntaxError, ValueError):
                    pass
            elif file in linecache.cache:
                # A notebook's cell.
                self._python[file] = linecache.getlines(file)
        return self._python[file]


def provenance_of(
    ops: Sequence[LabelledOp], texts: Texts, places: Sequence[PythonPlace | None] = ()
) -> Provenance:
    """An op without one of the `places` has that of its location."""
    origins = tuple(
        origin_at(origin_id, op.name, place or PythonPlace(op.frames, op.scope), texts, op.operator)
        for origin_id, (op, place) in enumerate(zip_longest(ops, places))
    )
    return Provenance(origins, texts.files())


def origin_at(
    origin_id: int, op: str, place: PythonPlace, texts: Texts, operator: str | None = None
) -> Origin:
    frames = [texts.frame(*frame) for frame in users_first(place.frames)]
    file, line, source = astuple(frames[0]) if frames else (None, None, "")
    source = place.source or source
    origin = Origin(origin_id, op, file, line, place.module, source, operator, tuple(frames[1:]))
    return replace(origin, decompositions=place.decompositions, parameters=place.parameters)
