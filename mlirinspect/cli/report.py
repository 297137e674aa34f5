"""`mlirinspect report`."""

import webbrowser
from pathlib import Path

import click

import mlirinspect
from mlirinspect.cli.common.arguments import (
    option,
    run_argument,
)
from mlirinspect.cli.common.help import PanelCommand
from mlirinspect.views.terminal.console import err, note_line, print_lines, text


@click.command(cls=PanelCommand)
@run_argument
@option("--open", "open_it", is_flag=True, help="Open it in the browser.")
@option(
    "--no-source/--source",
    default=None,
    help="Leave the model's Python out, or put it in. Default: as the run last had it.",
)
def report(folder: Path, open_it: bool, no_source: bool | None) -> None:
    file = mlirinspect.write_report(folder, no_source=no_source)
    print_lines([text("report: ", file)])
    if open_it and not webbrowser.open(url := file.resolve().as_uri()):
        err.print(note_line(f"no browser was found; open {url} in one."))
