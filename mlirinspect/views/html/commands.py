"""The commands that a page suggests."""

import shlex
from collections.abc import Iterator

from mlirinspect.run import Run
from mlirinspect.views.facts import next_command
from mlirinspect.views.workarounds import fix_command

Words = list[str | None]
"""Quoted for a shell. None is the run's folder: a page holds no path, but knows where it lies."""


def suggested_commands(run: Run) -> dict[str, Words]:
    """By their labels."""
    # The source of a live model is only the name of its class, which no command takes.
    fix = fix_command(run) if run.manifest.source != run.name else None
    toolchain = list(_toolchain_flags(run))
    return {
        label: [
            None if word == str(run.path) else shlex.quote(word)
            for word in ("mlirinspect", *arguments, *toolchain)
        ]
        for label, arguments in (("Next", next_command(run)), ("For workarounds", fix))
        if arguments
    }


def _toolchain_flags(run: Run) -> Iterator[str]:
    """Without them, the command would use another compiler than the run did."""
    if program := run.manifest.versions.get("opt"):
        yield from ("--opt", program)
    if "--then-wheel" in run.manifest.command.split():
        yield "--then-wheel"
