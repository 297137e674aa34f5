"""The module as a dump log last showed it. Without module scope, a dump holds one op of it."""

import re
from bisect import bisect_right
from dataclasses import dataclass
from itertools import accumulate

from mlirinspect.ir.lexer import METADATA, NAME, STRING
from mlirinspect.sources.dump_log.reader import MODULE, Dump

_HEX_CONSTANT = re.compile(r'dense<"0x[0-9A-Fa-f]*">')
_MAP_DEFINITION = re.compile(r"^(#(?:map|set)\d*) = (.*)$", re.MULTILINE)
_MAP_USE = re.compile(r"#(?:map|set)\d*\b")
# An op with a symbol, in custom or generic syntax.
_SYMBOL_OP = re.compile(
    rf"""^(?P<indent>\ +) (?: (?P<op>\w+\.[\w.]+) (?:\ \w+)*\ @(?P<symbol>{NAME}|{STRING})
                          | "(?P<generic>[\w.]+)"\(\)[^\n]*?sym_name\ =\ (?P<name>{STRING}) )""",
    re.MULTILINE | re.VERBOSE,
)
_UNSEEN = "module {\n}\n"


@dataclass(frozen=True)
class _Piece:
    text: str
    file: str
    line: int

    def between(self, start: int, end: int | None) -> "_Piece":
        return _Piece(self.text[start:end], self.file, self.line + self.text.count("\n", 0, start))


class DumpedModule:
    def __init__(self) -> None:
        self._pieces = [_Piece(_UNSEEN, "", 0)]
        self._places: dict[tuple[str, str], tuple[int, str]] | None = None
        """This maps an op and symbol to its piece's index and its indent, once that is needed."""

    @property
    def text(self) -> str:
        return "".join(piece.text for piece in self._pieces)

    def place(self, line: int) -> tuple[str, int]:
        """Say where a line of `text` is in the log."""
        starts = list(accumulate((piece.text.count("\n") for piece in self._pieces), initial=1))
        index = min(max(bisect_right(starts, line) - 1, 0), len(self._pieces) - 1)
        piece = self._pieces[index]
        return piece.file, piece.line + line - starts[index] if piece.file else 0

    def update(self, dump: Dump, text: str) -> None:
        text = text.rstrip("\n") + "\n"
        if dump.op == MODULE:
            self._pieces, self._places = [_Piece(text, dump.file, dump.line)], None
            return
        if self._places is None:
            self._places = self._split()
        if (dump.op, dump.symbol) not in self._places:
            self._places[dump.op, dump.symbol] = len(self._pieces) - 1, "  "
            self._pieces.insert(-1, _Piece("", "", 0))
        index, indent = self._places[dump.op, dump.symbol]
        indented = indent + text[:-1].replace("\n", f"\n{indent}") + "\n"
        self._pieces[index] = _Piece(indented, dump.file, dump.line)

    def _split(self) -> dict[tuple[str, str], tuple[int, str]]:
        """Make a piece of each op at the module's top that has a symbol, and of its end."""
        [module], pieces, places, position = self._pieces, [], {}, 0
        closing = module.text.rfind("\n}", 0, len(module.text.partition(METADATA)[0])) + 1
        while op := _SYMBOL_OP.search(module.text, position, closing):
            inside = re.compile(rf"\n(?!{op['indent']}[ ^}}]|\n)")
            end = inside.search(module.text, op.end())
            pieces.append(module.between(position, op.start()))
            position = end.end() if end else closing
            key = op["op"] or op["generic"], (op["symbol"] or op["name"]).strip('"')
            places[key] = len(pieces), op["indent"]
            pieces.append(module.between(op.start(), position))
        self._pieces = [*pieces, module.between(position, closing), module.between(closing, None)]
        return places


def without_weights(text: str) -> str:
    code = text.partition(METADATA)[0].rstrip("\n") + "\n"
    return _HEX_CONSTANT.sub("dense_resource<__elided__>", code) if '<"0x' in code else code


def with_maps_inline(text: str) -> str:
    """A dump of one op has no aliases. With them in the others, every map would seem to change."""
    maps = dict(_MAP_DEFINITION.findall(text))
    if not maps:
        return text
    used = _MAP_DEFINITION.sub("", text).lstrip("\n")
    return _MAP_USE.sub(lambda use: maps.get(use[0], use[0]), used)
