"""Runs the user's own shell command on a file of IR."""

from mlirinspect.process import Finished, Limits, run_program, scratch_folder
from mlirinspect.process.shell import in_shell, quoted
from mlirinspect.wording import last_line


def run_on(command: str, ir: str, limits: Limits, suffix: str = ".mlir") -> Finished:
    """Each `{}` stands for the file. A command without one gets it as its last argument."""
    with scratch_folder() as scratch:
        file = scratch / f"input{suffix}"
        file.write_text(ir, encoding="utf-8")
        word = quoted(file)
        line = command.replace("{}", word) if "{}" in command else f"{command} {word}"
        return run_program(in_shell(line), limits)


def last_words(finished: Finished) -> str:
    said = last_line(finished.stderr)
    return f"it {finished.ending.description}" + (f": {said[:300]}" if said else "")
