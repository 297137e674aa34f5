"""`mlirinspect reduce`."""

from functools import partial
from typing import Annotated

import typer

import mlirinspect
from mlirinspect.cli.common.arguments import Json, Source, source_options
from mlirinspect.cli.common.debugger import DebuggerOption
from mlirinspect.cli.common.outcome import carry_out
from mlirinspect.records.options import Options


@source_options
def reduce(
    options: Options,
    source: Source,
    test: Annotated[
        str | None,
        typer.Option(
            metavar="CMD", help="Your own test: exits with 0 while the file {} shows the problem."
        ),
    ] = None,
    debugger: DebuggerOption = None,
    json: Json = False,
) -> None:
    """Write the smallest repros of each blocker: IR, a Python script, a lit test, a bug report."""
    verb = partial(mlirinspect.reduce, source, test=test)
    carry_out(verb, options, json=json, in_full=True, debugger=debugger)
