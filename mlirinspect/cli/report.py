"""`mlirinspect report`."""

import webbrowser
from typing import Annotated

import typer

from mlirinspect.api import reporting
from mlirinspect.cli.arguments import RunFolder
from mlirinspect.cli.terminal import err, print_lines, text


def report(
    folder: RunFolder,
    open_it: Annotated[bool, typer.Option("--open", help="Open it in the browser.")] = False,
    no_source: Annotated[
        bool, typer.Option("--no-source", help="Leave out the text of the model's Python.")
    ] = False,
) -> None:
    """Write a run's HTML report again, from the run alone."""
    file = reporting.write_report(folder, source=not no_source)
    print_lines([text("report: ", file)])
    if open_it and not webbrowser.open(url := file.resolve().as_uri()):
        err.print(text(("note: ", "bold cyan"), f"no browser was found; open {url} in one."))
