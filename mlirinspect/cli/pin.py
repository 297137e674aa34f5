"""`mlirinspect pin`."""

from functools import partial

import click

import mlirinspect
from mlirinspect.cli.common.arguments import (
    json_flag,
    source_argument,
    source_options,
)
from mlirinspect.cli.common.debugger import Debugger, debugger_option
from mlirinspect.cli.common.help import PanelCommand
from mlirinspect.cli.common.outcome import carry_out
from mlirinspect.records.options import Options


@click.command(cls=PanelCommand)
@source_argument
@debugger_option
@json_flag
@source_options
def pin(options: Options, source: str, debugger: Debugger | None, json: bool) -> int:
    verb = partial(mlirinspect.pin, source)
    return carry_out(verb, options, json=json, in_full=True, debugger=debugger)
