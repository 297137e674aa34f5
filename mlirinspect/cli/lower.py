"""`mlirinspect lower`."""

from functools import partial

import mlirinspect
from mlirinspect.cli.common.arguments import Json, NoDiagnose, Source, source_options
from mlirinspect.cli.common.debugger import DebuggerOption
from mlirinspect.cli.common.outcome import carry_out
from mlirinspect.records.options import Options


@source_options
def lower(
    options: Options,
    source: Source,
    no_diagnose: NoDiagnose = False,
    debugger: DebuggerOption = None,
    json: Json = False,
) -> None:
    """Capture every pass; on failure, pin and reduce; write the report."""
    verb = partial(mlirinspect.lower, source, diagnose=not no_diagnose)
    carry_out(verb, options, json=json, debugger=debugger)
