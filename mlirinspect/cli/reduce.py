"""`mlirinspect reduce`."""

from functools import partial

import click

import mlirinspect
from mlirinspect.cli.common.arguments import (
    json_flag,
    option,
    source_argument,
    source_options,
)
from mlirinspect.cli.common.debugger import Debugger, debugger_option
from mlirinspect.cli.common.help import PanelCommand
from mlirinspect.cli.common.outcome import carry_out
from mlirinspect.records.options import Options


@click.command(cls=PanelCommand)
@source_argument
@option(
    "--test", metavar="CMD", help="Your own test: exits with 0 while the file {} shows the problem."
)
@debugger_option
@json_flag
@source_options
def reduce(
    options: Options, source: str, test: str | None, debugger: Debugger | None, json: bool
) -> int:
    verb = partial(mlirinspect.reduce, source, test=test)
    return carry_out(verb, options, json=json, in_full=True, debugger=debugger)
