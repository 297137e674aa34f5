"""`mlirinspect pin`."""

import mlirinspect
from mlirinspect.cli.arguments import Json, Source, source_options
from mlirinspect.cli.debugger import DebuggerOption
from mlirinspect.cli.live import LiveProgress
from mlirinspect.cli.outcome import conclude
from mlirinspect.options import Options


@source_options
def pin(
    options: Options, source: Source, debugger: DebuggerOption = None, json: Json = False
) -> None:
    """List every blocker, each with its line of Python."""
    with LiveProgress(announce_culprit=not json) as progress:
        options["progress"] = progress
        run = mlirinspect.pin(source, **options)
    conclude(run, progress, json=json, in_full=True, debugger=debugger, opt=options.get("opt"))
