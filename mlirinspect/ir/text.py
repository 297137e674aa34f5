"""What can be told from IR text line by line, in custom or generic syntax, without parsing it."""

import re
from collections import Counter
from collections.abc import Mapping

from mlirinspect.ir.lexer import FINAL_LOCATION, METADATA, NAME, STRING, closing
from mlirinspect.records.origin import LABEL

LOCATION_ALIAS = re.compile(rf"^(#{NAME}) = loc\((.*)\)[ \t]*$\n?", re.MULTILINE)

# It starts with a literal, which makes it twice as fast to search for.
_OP_NAME = re.compile(
    r"""\n[ \t]*+(?:%[^=\n(]*+=[ \t]*+"?([\w.$]+)
                  | "?([a-zA-Z_][\w$]*+\.[\w.$]+|module|return|call)\b(?!:))""",
    re.VERBOSE,
)
# Custom syntax leaves out the dialect of these.
_FULL_NAMES = {name: f"func.{name}" for name in ("return", "call", "call_indirect", "constant")} | {
    "module": "builtin.module",
    "unrealized_conversion_cast": "builtin.unrealized_conversion_cast",
}
_LOCATION_OR_STRING = re.compile(rf"{STRING}|( ?\bloc\()")
_ALIAS_USE = re.compile(rf"{STRING}|(#{NAME})")
_EMPTY_METADATA = re.compile(r"\n*\{-#\s*#-\}\s*$")
_REPRODUCER = re.compile(rf"mlir_reproducer:\s*\{{[^{{}}]*?pipeline:\s*({STRING})")


def full_name(op: str) -> str:
    return _FULL_NAMES.get(op, op)


def op_name(line: str) -> str | None:
    """Name the op that starts on this line, if one does."""
    match = _OP_NAME.match(f"\n{line}")
    return full_name(match[1] or match[2]) if match else None


def count_ops(text: str) -> dict[str, int]:
    """Count ops by name. A body or terminator that custom syntax hides is not counted."""
    counts: Counter[str] = Counter()
    for (with_results, without), count in Counter(_OP_NAME.findall(f"\n{text}")).items():
        counts[full_name(with_results or without)] += count
    return dict(sorted(counts.items()))


def dialect_of(op: str) -> str:
    return op.partition(".")[0]


def count_dialects(op_counts: Mapping[str, int]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for op, count in op_counts.items():
        counts[dialect_of(op)] += count
    return counts


def without_empty_metadata(text: str) -> str:
    """Drop the `{-# #-}` that the printer leaves when it elides every resource."""
    start = max(len(text) - 40, 0)
    return text[:start] + _EMPTY_METADATA.sub("\n", text[start:])


def resources_without_data(text: str) -> set[str]:
    code, _, metadata = text.partition(METADATA)
    stored = re.findall(r'^[ \t]*"?([^\s"]+)"?: "0x', metadata, re.MULTILINE)
    return set(re.findall(r'dense_resource<"?([^\s">]+)', code)).difference(stored)


def strip_locations(text: str, *, keep_lines: bool = False) -> str:
    """Remove the text's locations. With `keep_lines`, every op stays on its line."""
    text = FINAL_LOCATION.sub("", LOCATION_ALIAS.sub("\n" if keep_lines else "", text))
    lines = text.split("\n")
    return "\n".join(split_locations(line)[0] if "loc(" in line else line for line in lines)


def split_locations(line: str) -> tuple[str, list[str]]:
    """Take the `loc(...)`s out of a line, and return the line and what each of them held."""
    kept, locations, position = [], [], 0
    for match in _LOCATION_OR_STRING.finditer(line):
        if match[1] and match.start() >= position:
            end = closing(line, match.end() - 1)
            kept.append(line[position : match.start()])
            locations.append(line[match.end() : end])
            position = end + 1
    return "".join(kept) + line[position:], locations


class OriginIndex:
    """An index resolves the locations of one text, through its aliases, to origin ids."""

    def __init__(self, text: str) -> None:
        self._resolved: dict[str, tuple[int, ...]] = {}
        # The printer defines an alias after those that it uses, so this never recurses deeply.
        for alias, location in LOCATION_ALIAS.findall(text):
            self._resolved[alias] = self.ids(location)

    def ids(self, location: str) -> tuple[int, ...]:
        if location in self._resolved:
            return self._resolved[location]
        found = [int(number) for number in LABEL.findall(location)]
        for alias in _ALIAS_USE.findall(location):
            found += self._resolved.get(alias, ())
        return tuple(dict.fromkeys(found))


def embedded_pipeline(text: str) -> str | None:
    """Read the pipeline of the text's `mlir_reproducer` resource, if it has one."""
    match = _REPRODUCER.search(text, max(text.rfind("mlir_reproducer:"), 0))
    return unquote(match[1]) if match else None


def quote(text: str) -> str:
    """Write the text as an MLIR string literal."""
    return '"' + re.sub(r'["\\\n]', lambda char: f"\\{ord(char[0]):02X}", text) + '"'


def unquote(literal: str) -> str:
    def unescape(match: re.Match[bytes]) -> bytes:
        if len(match[1]) == 2:
            return bytes.fromhex(match[1].decode())
        return {b"n": b"\n", b"t": b"\t"}.get(match[1], match[1])

    escaped = literal[1:-1].encode()
    return re.sub(rb"\\([0-9A-Fa-f]{2}|.)", unescape, escaped).decode(errors="replace")
