"""`mlirinspect reduce`."""

from typing import Annotated

import typer

import mlirinspect
from mlirinspect.cli.arguments import Json, Source, source_options
from mlirinspect.cli.debugger import DebuggerOption
from mlirinspect.cli.live import LiveProgress
from mlirinspect.cli.outcome import conclude
from mlirinspect.options import Options


@source_options
def reduce(
    options: Options,
    source: Source,
    test: Annotated[
        str | None,
        typer.Option(
            metavar="CMD", help="Your own check: exits with 0 while the file {} shows the problem."
        ),
    ] = None,
    debugger: DebuggerOption = None,
    json: Json = False,
) -> None:
    """Write the smallest repros of each blocker: IR, a Python script, a lit test, a bug report."""
    with LiveProgress(announce_culprit=not json) as progress:
        options["progress"] = progress
        run = mlirinspect.reduce(source, test=test, **options)
    conclude(run, progress, json=json, in_full=True, debugger=debugger, opt=options.get("opt"))
