"""Long output: colour without rich, which takes seconds over 25,000 lines, and a pager."""

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from rich.style import Style
from rich.text import Text

from mlirinspect.views.terminal.console import out

_COMMAND_NOT_FOUND = 127


class When(StrEnum):
    AUTO = "auto"
    ALWAYS = "always"
    NEVER = "never"


def wants_colour(when: When = When.AUTO) -> bool:
    if when is When.AUTO:
        return out.color_system is not None and not out.no_color
    return when is When.ALWAYS


@dataclass(frozen=True)
class Painter:
    colour: bool

    def __call__(self, text: str, style: str) -> str:
        return Style.parse(style).render(text) if self.colour and style else text

    def line(self, line: Text) -> str:
        """Paint a line that `terminal.text` made, whose styles never overlap."""
        plain, end = line.plain, 0
        painted: list[str] = []
        for span in line.spans:
            painted += plain[end : span.start], self(plain[span.start : span.end], str(span.style))
            end = span.end
        return "".join(painted) + plain[end:]


def page(lines: Iterable[str], no_pager: bool = False) -> None:
    """Print lines, through `$PAGER` if they go to a terminal."""
    output = "".join(f"{line}\n" for line in lines)
    pager = os.environ.get("PAGER", "less" if shutil.which("less") else "")
    if no_pager or not pager.strip() or not sys.stdout.isatty():
        sys.stdout.write(output)
        sys.stdout.flush()
        return
    # As git has it: quit if it fits one screen, pass colours on, and leave the text on the screen.
    process = subprocess.Popen(
        pager,
        shell=True,
        stdin=subprocess.PIPE,
        env={"LESS": "FRX", **os.environ},
        encoding=sys.stdout.encoding,
        errors="backslashreplace",
    )
    # Ctrl-C is for the pager, which owns the terminal until it ends.
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        process.communicate(output)
    finally:
        signal.signal(signal.SIGINT, handler)
    if process.returncode == _COMMAND_NOT_FOUND:
        sys.stdout.write(output)
