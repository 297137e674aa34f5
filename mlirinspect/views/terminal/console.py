"""The two output streams. Users' text reaches them as text: never as markup or escape codes."""

import json
import re
import shlex
from collections.abc import Iterable

from rich.console import Console
from rich.text import Text

out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
err = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(raw: object) -> str:
    return _CONTROL.sub(lambda char: ascii(char[0])[1:-1], str(raw))


def text(*parts: object) -> Text:
    """Join parts, each a plain value or a (value, style) pair."""
    pairs = (part if isinstance(part, tuple) else (part, "") for part in parts)
    return Text.assemble(*((printable(value), style) for value, style in pairs))


def command(*words: object) -> str:
    """Spell a command so that it can be pasted into a shell."""
    return shlex.join(["mlirinspect", *map(str, words)])


def print_lines(lines: Iterable[Text]) -> None:
    out.print(Text("\n").join(lines))


def print_json(value: object) -> None:
    print(json.dumps(value, indent=1))


def note_line(message: str) -> Text:
    return text(("note: ", "bold cyan"), message)


def print_error(message: str, hint: str = "") -> None:
    err.print(text(("error: ", "bold red"), message))
    if hint:
        err.print(text(("hint: ", "bold cyan"), hint))


def stage_width(stages: Iterable[str]) -> int:
    """Give the width of a column of these stages' names, with the gap after it."""
    return max([14, *(len(each) + 2 for each in stages)])
