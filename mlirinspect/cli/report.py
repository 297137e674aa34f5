"""`mlirinspect report`."""

import webbrowser
from typing import Annotated

import typer

import mlirinspect
from mlirinspect.cli.common.arguments import RunFolder
from mlirinspect.views.terminal.console import err, note_line, print_lines, text


def report(
    folder: RunFolder,
    open_it: Annotated[bool, typer.Option("--open", help="Open it in the browser.")] = False,
    no_source: Annotated[
        bool | None,
        typer.Option(
            "--no-source/--source",
            help="Leave the model's Python out, or put it in. Default: as the run last had it.",
            show_default=False,
        ),
    ] = None,
) -> None:
    """Write a run's HTML report again, from the run alone."""
    file = mlirinspect.write_report(folder, no_source=no_source)
    print_lines([text("report: ", file)])
    if open_it and not webbrowser.open(url := file.resolve().as_uri()):
        err.print(note_line(f"no browser was found; open {url} in one."))
