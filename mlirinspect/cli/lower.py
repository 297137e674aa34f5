"""`mlirinspect lower`."""

from typing import Annotated

import typer

import mlirinspect
from mlirinspect.cli.arguments import Json, Source, source_options
from mlirinspect.cli.debugger import DebuggerOption
from mlirinspect.cli.live import LiveProgress
from mlirinspect.cli.outcome import conclude
from mlirinspect.options import Options


@source_options
def lower(
    options: Options,
    source: Source,
    no_diagnose: Annotated[
        bool, typer.Option("--no-diagnose", help="On failure, neither pin nor reduce.")
    ] = False,
    no_source: Annotated[
        bool, typer.Option("--no-source", help="Leave the Python text out of the report.")
    ] = False,
    debugger: DebuggerOption = None,
    json: Json = False,
) -> None:
    """Capture every pass; on failure, pin and reduce; write the report."""
    with LiveProgress(announce_culprit=not json) as progress:
        options["progress"] = progress
        run = mlirinspect.lower(
            source, diagnose=not no_diagnose, source_text=not no_source, **options
        )
    conclude(run, progress, json=json, debugger=debugger, opt=options.get("opt"))
