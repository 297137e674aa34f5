"""Reads MLIR's generic form, as any toolchain prints it: an op to a line."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from mlirinspect.errors import InputError
from mlirinspect.ir.lexer import ALIAS, FINAL_LOCATION, METADATA, NAME, STRING, closing, split_list
from mlirinspect.ir.model import Block, Module, Op, Region, Value, new_id
from mlirinspect.ir.text import OriginIndex, split_locations

MAX_REGIONS = 100
"""The edits of a module recurse into its regions, and Python's stack is short."""
_HEAD = re.compile(r'(?:(%[^=]*) = )?"([^"]+)"\(([^)]*)\)(\[[^\]]*\])?')
_LABEL = re.compile(rf"(\^{NAME})(?:\((.*)\))?:\s*(?://.*)?")
_DEFINITION = re.compile(rf"({ALIAS.pattern}) = (.*)")
_BLOB = re.compile(rf'^\s*({STRING}|{NAME}): "(0x[0-9A-Fa-f]*)"', re.MULTILINE)


class UnreadableIR(ValueError):
    """The text is not generic form."""


class TooDeep(InputError):
    def __init__(self) -> None:
        hint = "Such IR can be lowered and shown, but not searched or run."
        super().__init__(f"the IR nests more than {MAX_REGIONS} regions deep", hint)


def parse_generic(text: str) -> Module:
    body, _, metadata = text.partition(METADATA)
    aliases, lines = {}, []
    for line in body.split("\n"):
        if alias := _DEFINITION.fullmatch(line):
            aliases[alias[1]] = alias[2]
        elif (line := line.strip()) and not line.startswith("//"):
            lines.append(line)
    reader = _Reader(iter(lines), OriginIndex(body))
    try:
        root = reader.op(reader.next_line())
    except (ValueError, IndexError) as error:
        raise UnreadableIR(str(error)) from None
    return Module(root, aliases, dict(_BLOB.findall(metadata)))


class _Tail(NamedTuple):
    attributes: str
    operand_types: list[str]
    result_types: list[str]


class _Reader:
    def __init__(self, lines: Iterator[str], origins: OriginIndex) -> None:
        self._lines = lines
        self._origins = origins
        self._ids: dict[str, int] = {}
        self._defined: list[str] = []
        self._depth = 0

    def next_line(self) -> str:
        if (line := next(self._lines, None)) is None:
            raise ValueError("the text ends early")
        return line

    def op(self, line: str) -> Op:
        head = _HEAD.match(line)
        if not head:
            raise ValueError(f"not an op: {line[:80]!r}")
        result_names, name, operand_names, successors = head.groups("")
        operand_ids = [self._id(each.strip()) for each in operand_names.split(",") if each]
        rest, properties = line[head.end() :], ""
        if rest.startswith(" <{"):
            end = closing(rest, 1)
            properties, rest = rest[3 : end - 1], rest[end + 1 :]
        regions = []
        while rest in (" ({", ", {"):
            region, rest = self._region()
            regions.append(region)
        rest, location = _split_location(rest.removeprefix(")"))
        tail = _read_tail(rest)
        results = zip(_expand(result_names), tail.result_types, strict=True)
        return Op(
            name,
            tuple(Value(*pair) for pair in zip(operand_ids, tail.operand_types, strict=True)),
            tuple(self._define(*pair) for pair in results),
            properties,
            tail.attributes,
            tuple(regions),
            successors,
            self._origins.ids(location),
        )

    def _region(self) -> tuple[Region, str]:
        """Read blocks up to the closing brace, and return them with the rest of its line."""
        outer, self._defined = self._defined, []
        self._depth += 1
        if self._depth > MAX_REGIONS:
            raise TooDeep
        blocks: list[tuple[str, tuple[Value, ...], list[Op]]] = []
        while not (line := self.next_line()).startswith("}"):
            if label := _LABEL.fullmatch(line):
                pairs = (each.split(": ", 1) for each in split_list(label[2] or ""))
                arguments = (self._define(name, _split_location(rest)[0]) for name, rest in pairs)
                blocks.append((label[1], tuple(arguments), []))
                continue
            if not blocks:
                blocks.append(("^bb0", (), []))
            blocks[-1][2].append(self.op(line))
        # Sibling regions may use the same names again.
        for name in self._defined:
            self._ids.pop(name, None)
        self._defined = outer
        self._depth -= 1
        return tuple(Block(args, tuple(ops), label) for label, args, ops in blocks), line[1:]

    def _id(self, name: str) -> int:
        """A use may come before its definition, in a later block."""
        return self._ids.setdefault(name, new_id())

    def _define(self, name: str, type_: str) -> Value:
        self._defined.append(name)
        return Value(self._id(name), type_)


def _expand(result_names: str) -> Iterator[str]:
    for group in filter(None, result_names.split(", ")):
        name, _, count = group.partition(":")
        yield from (f"{name}#{index}" for index in range(int(count))) if count else [name]


def _split_location(text: str) -> tuple[str, str]:
    if aliased := FINAL_LOCATION.search(text):
        return text[: aliased.start()], aliased[1]
    # Only the last is the op's: an attribute may hold a location too.
    locations = split_locations(text)[1]
    if locations and text.endswith(suffix := f" loc({locations[-1]})"):
        return text.removesuffix(suffix), locations[-1]
    return text, ""


@lru_cache(maxsize=4096)
def _read_tail(text: str) -> _Tail:
    attributes = ""
    if text.startswith(" {"):
        end = closing(text, 1)
        attributes, text = text[2:end], text[end + 1 :]
    if (end := closing(text, len(" : "))) == len(text):
        raise ValueError(f"an op has no type: {text[:80]!r}")
    results = text[end + len(") -> ") :]
    if results.startswith("(") and closing(results, 0) == len(results) - 1:
        results = results[1:-1]
    return _Tail(attributes, split_list(text[len(" : (") : end]), split_list(results))
