"""Runs the user's own shell command on a file of IR."""

import shlex
import subprocess
import sys

from mlirinspect.process import Finished, Limits, run_program, scratch_folder
from mlirinspect.wording import last_line


def run_on(command: str, ir: str, limits: Limits, suffix: str = ".mlir") -> Finished:
    """Each `{}` stands for the file. A command without one gets it as its last argument."""
    with scratch_folder() as scratch:
        file = scratch / f"input{suffix}"
        file.write_text(ir, encoding="utf-8")
        on_windows = sys.platform == "win32"
        quoted = subprocess.list2cmdline([file]) if on_windows else shlex.quote(str(file))
        line = command.replace("{}", quoted) if "{}" in command else f"{command} {quoted}"
        return run_program(["cmd", "/c", line] if on_windows else ["sh", "-c", line], limits)


def last_words(finished: Finished) -> str:
    said = last_line(finished.stderr)
    return f"it {finished.ending.description}" + (f": {said[:300]}" if said else "")
