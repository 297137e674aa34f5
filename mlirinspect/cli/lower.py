"""`mlirinspect lower`."""

from functools import partial

import click

import mlirinspect
from mlirinspect.cli.common.arguments import (
    json_flag,
    no_diagnose_flag,
    source_argument,
    source_options,
)
from mlirinspect.cli.common.debugger import Debugger, debugger_option
from mlirinspect.cli.common.help import PanelCommand
from mlirinspect.cli.common.outcome import carry_out
from mlirinspect.records.options import Options


@click.command(cls=PanelCommand)
@source_argument
@no_diagnose_flag
@debugger_option
@json_flag
@source_options
def lower(
    options: Options, source: str, no_diagnose: bool, debugger: Debugger | None, json: bool
) -> int:
    verb = partial(mlirinspect.lower, source, diagnose=not no_diagnose)
    return carry_out(verb, options, json=json, debugger=debugger)
