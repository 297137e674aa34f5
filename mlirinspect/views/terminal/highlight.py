"""Colours IR with plain escape codes: rich would take seconds over a step of 25,000 ops."""

import re

from mlirinspect.ir.lexer import STRING

_COLOURS = {
    "comment": "2",
    "op": "1;34",
    "string": "32",
    "value": "36",
    "type": "35",
    "number": "33",
}
_TOKEN = re.compile(
    rf"""(?P<comment>//.*)
      | (?P<op>"[a-z_]\w*\.[\w.]+"(?=\() | (?<![\w.!\#<@%])[a-z_]\w*\.[a-zA-Z_][\w.]*)
      | (?P<string>{STRING})
      | (?P<value>[%^@][\w.$\#-]+)
      | (?P<type>[!\#][\w.]+ | \b(?:tensor|memref|vector|index|[su]?i\d+|b?f\d+)\b)
      | (?P<number>\b\d[\w.+-]*)""",
    re.VERBOSE,
)


def highlight(ir: str) -> str:
    return _TOKEN.sub(lambda token: f"\x1b[{_COLOURS[token.lastgroup or '']}m{token[0]}\x1b[0m", ir)
