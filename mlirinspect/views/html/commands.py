"""The commands that a page suggests, both beside its run and as a copy that has left it."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from mlirinspect.records.options import flags_for
from mlirinspect.run import Run
from mlirinspect.views.next_step import next_and_fix, options_of, source_as_stored, with_toolchain
from mlirinspect.views.workarounds import fix_command

Words = list[str | None]
"""The words are quoted for a shell. None stands for the run's folder, which no page holds."""

_TAKE_ANY_SOURCE = ("lower", "pin", "bisect", "fix")


@dataclass(frozen=True)
class Suggestion:
    label: str
    in_run: Words
    elsewhere: Words
    """This names the run's source instead of its folder, where that does the same."""


def suggested_commands(run: Run) -> list[Suggestion]:
    typed = source_as_stored(run) if _has_source(run) else None
    following, fix = next_and_fix(run, typed, fix_command(run, typed))
    commands = {"Next": following, "For workarounds": fix}
    return [
        Suggestion(label, _words(run, arguments), _words(run, _from_source(run, arguments)))
        for label, arguments in commands.items()
        if arguments
    ]


def needed_elsewhere(run: Run, suggestions: Sequence[Suggestion]) -> str:
    """Say what the commands of a page that has left its run need, unless that is nothing."""
    if any(None in each.elsewhere for each in suggestions):
        return "This page alone is not enough: put the folder of its run in the place of `RUN`."
    source = run.manifest.source
    return "" if source.startswith("hf:") else f"This needs `{source}` in the working folder."


def _has_source(run: Run) -> bool:
    """The source of a live model is only the name of its class, which no command takes."""
    return run.manifest.source not in (run.name, "stdin") and not run.manifest.recorded_by


def _from_source(run: Run, arguments: Sequence[str]) -> Sequence[str]:
    """Put the source and the options that made a run in the place of its folder, if possible."""
    verb, subject, *flags = arguments
    if subject != str(run.path) or verb not in _TAKE_ANY_SOURCE or run.fix or not _has_source(run):
        return arguments
    options = options_of(run)
    if "--pipeline" in flags:
        # These name stages and passes of the pipeline that is being left.
        options |= dict.fromkeys(("pipeline", "pass_pipeline", "set", "skip", "to"))
    return [verb, run.manifest.source, *flags_for(options), *flags]


def _words(run: Run, arguments: Sequence[str]) -> Words:
    words = ("mlirinspect", *with_toolchain(arguments, list(_toolchain_flags(run))))
    return [None if word == str(run.path) else shlex.quote(word) for word in words]


def _toolchain_flags(run: Run) -> Iterator[str]:
    """Yield the flags without which a command would use another compiler than the run did."""
    if program := run.manifest.versions.get("opt"):
        yield from ("--opt", program)
    if "--then-wheel" in run.manifest.command.split():
        yield "--then-wheel"
