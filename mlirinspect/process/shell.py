"""Runs a line of the user's in the platform's own shell."""

import shlex
import subprocess
import sys
from pathlib import Path


def in_shell(line: str) -> list[str]:
    return ["cmd", "/c", line] if sys.platform == "win32" else ["sh", "-c", line]


def quoted(file: Path) -> str:
    return subprocess.list2cmdline([file]) if sys.platform == "win32" else shlex.quote(str(file))
