"""Finds the C++ that a rewrite pattern may run when it is offered one op.

That is the pattern's class, its base classes, and every function that these name, and so on. Two
things are left out, because they serve other ops: specialisations such as
`ConvertAtenOp<AtenGeluOp>`, and branches such as `if (auto gelu = dyn_cast<AtenGeluOp>(op))`.
ONNX's operators share one pattern, so there the operator's own `onOp("Resize", ...)` is added.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from mlirinspect.diagnose.upstream.cpp import UNQUALIFIED_NAME, CppFile, Definition, Span

_CAN_DECLINE = re.compile("Rewriter|emitError|emitOpError")
_NOT_A_MEMBER = re.compile(r"(?<![\w.])(?<!->)[A-Za-z_]\w*")
_IF = re.compile(r"\bif\s*(?:constexpr\s*)?\(")
_OP_TEST = re.compile(
    r"""(?:auto\s+\w+\s*=\s*)?(?:\w+::)*
    (?: (?:isa|dyn_cast)<(?P<classes>[^<>]*)>\(\s*\*?op\s*\)
      | is_same(?:_v)?<(?P<compared>[^<>]*)>(?:\(\)|::value)? )""",
    re.VERBOSE,
)
TORCH_OP_CLASS = re.compile(r"(?:Aten|Prim)\w+Op")
_NEVER = re.compile(r"(?:^|&&)\s*false\s*(?:$|&&)")
_REGISTRATION = re.compile(r"\bonOp\(")


class CppExcerpt(NamedTuple):
    file: CppFile
    span: Span


class PassSource:
    """The definitions that the patterns of one pass can use, by name."""

    def __init__(self, files: Sequence[CppFile]) -> None:
        self._files = [each for each in files if _CAN_DECLINE.search(each.text)]
        definitions = [each for file in self._files for each in file.definitions]
        classes = {each.name for each in definitions if each.is_class}
        self._named: dict[str, list[Definition]] = defaultdict(list)
        for each in definitions:
            self._named[each.owner if each.owner in classes else each.name].append(each)

    def definitions_of(self, pattern: str) -> list[Definition]:
        """Find a pattern's class and its methods. The most specialised comes first."""
        name, *arguments = UNQUALIFIED_NAME.findall(pattern) or [""]
        found = self._applying(name, set(arguments))
        return sorted(found, key=lambda each: (not each.specialised_for, not each.is_class))

    def converters_of(self, operator: str) -> list[Definition]:
        """Find the calls that register a converter for an operator such as `onnx.Resize`."""
        found = []
        for file in self._files:
            for call in _REGISTRATION.finditer(file.code):
                span = Span(call.start(), file.closing(call.end() - 1))
                if [f"onnx.{each.text}" for each in file.literals_in(span)[:1]] == [operator]:
                    found.append(Definition(file, operator, span))
        return found

    def reached_from(
        self, roots: Iterable[Definition], pattern: str, op_class: str | None
    ) -> list[CppExcerpt]:
        arguments = {*UNQUALIFIED_NAME.findall(pattern), op_class or ""}
        reached = list(roots)
        excerpts = []
        for definition in reached:
            file = definition.file
            live = list(_without_other_ops(file, definition.span, op_class))
            excerpts += [CppExcerpt(file, span) for span in live]
            names = {name for span in live for name in _NOT_A_MEMBER.findall(file.code, *span)}
            # A template argument may be a function, which the pattern calls by another name.
            for name in sorted((names | arguments) & self._named.keys()):
                named = self._applying(name, arguments)
                beside = [each for each in named if each.file is file]
                reached += (each for each in beside or named if each not in reached)
        return excerpts

    def _applying(self, name: str, arguments: set[str]) -> list[Definition]:
        """A helper such as `getConstTensor<float>` gets its arguments where it is called."""
        return [
            each
            for each in self._named.get(name, ())
            if each.specialised_for <= arguments or (each.name == name and not each.is_class)
        ]


def _without_other_ops(file: CppFile, span: Span, op_class: str | None) -> Iterator[Span]:
    """Split a span around the branches that an op of this class never takes."""
    start = span.start
    for branch in _IF.finditer(file.code, *span) if op_class else ():
        if branch.start() < start:
            continue
        body = file.closing(branch.end() - 1)
        if _excludes(file.code[branch.end() : body - 1], op_class or ""):
            yield Span(start, branch.start())
            start = _end_of_statement(file, body)
    yield Span(start, span.end)


def _excludes(condition: str, op_class: str) -> bool:
    """A condition excludes the op if each of its alternatives asks for another op."""

    def outcome(test: re.Match[str]) -> str:
        asked = TORCH_OP_CLASS.findall(test["classes"] or test["compared"] or "")
        return "false" if asked and op_class not in asked else "unknown"

    decided = _OP_TEST.sub(outcome, condition)
    return "!(" not in decided and all(map(_NEVER.search, decided.split("||")))


def _end_of_statement(file: CppFile, start: int) -> int:
    end = re.compile("[{;]|$").search(file.code, start)
    assert end
    return file.closing(end.start()) if end[0] == "{" else end.end()
