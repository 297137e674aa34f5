"""Reads just enough of C++ to tell which function or class holds a string.

Comments and the insides of strings are blanked first, with every offset kept. After that, brackets
can be matched by counting, and any other search sees only code. A real parser would need the
build's headers, or take longer over torch-mlir's largest files than the whole look-up may.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

_NOT_CODE = re.compile(
    r"""//[^\n]* | /\*.*?\*/ | \#(?:\\\n|[^\n])*
      | R"(?P<mark>\w*)\((?P<raw>.*?)\)(?P=mark)"
      | "(?P<plain>[^"\\\n]*(?:\\.[^"\\\n]*)*)"
      | '(?<!\d')(?:\\.|[^'\\\n])'""",
    re.DOTALL | re.VERBOSE,
)
_ESCAPES = {"n": "\n", "t": "\t", "\n": ""}
_BRACKETS = {"{": re.compile("[{}]"), "(": re.compile("[()]"), "<": re.compile("[<>]")}
_DELIMITER = re.compile("[{};]")
_NAMESPACE = re.compile(r'\s*(?:inline\s+)?(?:namespace|extern\s*"[^"]*"\s*$)')
_TEMPLATE = re.compile(r"\s*template\s*<")
_CLASS = re.compile(r"\s*(?:class|struct)\s+(?:\w+::)*(?P<name>\w+)\s*(?:<(?P<of>[^>]*)>)?")
_FUNCTION = re.compile(
    r"\b(?:(?P<owner>\w+)(?:<(?P<of>[^<>]*)>)?::\s*)?(?P<name>\w+)(?:<(?P<own>[^<>]*)>)?\s*\("
)
UNQUALIFIED_NAME = re.compile(r"\b[A-Za-z_]\w*\b(?!::)")


class Span(NamedTuple):
    start: int
    end: int


class StringLiteral(NamedTuple):
    """Literals that follow each other count as one, as they do for the compiler."""

    start: int
    end: int
    text: str


@dataclass(frozen=True)
class Definition:
    """A function or a class. The methods that are written inside a class are part of it."""

    file: "CppFile"
    name: str
    span: Span
    is_class: bool = False
    owner: str = ""
    """The name is qualified with this class or namespace."""
    specialised_for: frozenset[str] = frozenset()
    """These are the template arguments of an explicit specialisation, without namespaces."""


class CppFile:
    def __init__(self, path: str, text: str) -> None:
        self.path = path
        self.folder = path.rpartition("/")[0]
        self.text = text

    @property
    def code(self) -> str:
        """The code is the text with spaces for comments, directives and the insides of strings."""
        return self._scanned[0]

    def literals_in(self, span: Span) -> list[StringLiteral]:
        literals = self._scanned[1]
        first, last = (bisect_left(literals, at, key=lambda each: each.start) for at in span)
        return literals[first:last]

    def line_at(self, offset: int) -> int:
        return self.text.count("\n", 0, offset) + 1

    def closing(self, opening: int) -> int:
        """Find the offset just past the bracket that closes the one at `opening`."""
        depth, bracket = 0, self.code[opening]
        for each in _BRACKETS[bracket].finditer(self.code, opening):
            depth += 1 if each[0] == bracket else -1
            if not depth:
                return each.end()
        return len(self.code)

    def statement_start(self, offset: int) -> int:
        return max(self.code.rfind(each, 0, offset) for each in "{};") + 1

    @cached_property
    def definitions(self) -> list[Definition]:
        return list(self._definitions())

    def _definitions(self) -> Iterator[Definition]:
        start = 0
        while delimiter := _DELIMITER.search(self.code, start):
            end = delimiter.end()
            if delimiter[0] == "{" and not _NAMESPACE.match(self.code, start, delimiter.start()):
                end = self._end_of_body(start, delimiter.start())
                if definition := self._definition(Span(start, end), delimiter.start()):
                    yield definition
            start = end

    def _end_of_body(self, start: int, brace: int) -> int:
        """A brace among the parameters belongs to a default value, and the body comes later."""
        while self.code.count("(", start, brace) > self.code.count(")", start, brace):
            if (brace := self.code.find("{", self.closing(brace))) < 0:
                return len(self.code)
        return self.closing(brace)

    def _definition(self, span: Span, brace: int) -> Definition | None:
        start, is_specialised = span.start, False
        while template := _TEMPLATE.match(self.code, start):
            start = self.closing(template.end() - 1)
            is_specialised = start == template.end() + 1
        head = _CLASS.match(self.code, start, brace) or _FUNCTION.search(self.code, start, brace)
        if not head:
            return None
        parts = head.groupdict("")
        arguments = f"{parts['of']} {parts.get('own', '')}" if is_specialised else ""
        return Definition(
            self,
            head["name"],
            Span(head.start("name"), span.end),
            is_class=head.re is _CLASS,
            owner=parts.get("owner", ""),
            specialised_for=frozenset(UNQUALIFIED_NAME.findall(arguments)),
        )

    @cached_property
    def _scanned(self) -> tuple[str, list[StringLiteral]]:
        pieces: list[StringLiteral] = []

        def blank(match: re.Match[str]) -> str:
            if not match.lastgroup:
                return " " * len(match[0])
            text = match["raw"] if match["plain"] is None else _unescaped(match["plain"])
            pieces.append(StringLiteral(*match.span(), text))
            return '"' + " " * (len(match[0]) - 2) + '"'

        code = _NOT_CODE.sub(blank, self.text)
        literals: list[StringLiteral] = []
        for piece in pieces:
            if literals and not code[literals[-1].end : piece.start].strip():
                before = literals.pop()
                piece = StringLiteral(before.start, piece.end, before.text + piece.text)
            literals.append(piece)
        return code, literals


def _unescaped(text: str) -> str:
    return re.sub(r"(?s)\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), text)
