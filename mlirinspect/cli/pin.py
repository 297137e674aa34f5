"""`mlirinspect pin`."""

from functools import partial

import mlirinspect
from mlirinspect.cli.common.arguments import Json, Source, source_options
from mlirinspect.cli.common.debugger import DebuggerOption
from mlirinspect.cli.common.outcome import carry_out
from mlirinspect.records.options import Options


@source_options
def pin(
    options: Options, source: Source, debugger: DebuggerOption = None, json: Json = False
) -> None:
    """List every blocker, each with its line of Python."""
    verb = partial(mlirinspect.pin, source)
    carry_out(verb, options, json=json, in_full=True, debugger=debugger)
