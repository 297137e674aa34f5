"""What the commands that make a run share: progress, the verdict, the debugger, the status."""

from collections.abc import Callable

from mlirinspect.cli.common.arguments import toolchain_flags
from mlirinspect.cli.common.debugger import Debugger, start_debugger
from mlirinspect.records.options import Options
from mlirinspect.run import Run
from mlirinspect.views.json.run import run_json
from mlirinspect.views.terminal.console import print_json, print_lines
from mlirinspect.views.terminal.live import LiveProgress
from mlirinspect.views.terminal.verdict import verdict_lines


def carry_out(
    verb: Callable[..., Run],
    options: Options,
    *,
    json: bool,
    in_full: bool = False,
    debugger: Debugger | None = None,
) -> int:
    with LiveProgress(announce_culprit=not json) as progress:
        run = verb(progress=progress, **options)
    if json:
        print_json(run_json(run))
    else:
        print_lines(
            verdict_lines(
                run, toolchain_flags(options), announced=progress.announced, in_full=in_full
            )
        )
    if debugger and run.failure:
        start_debugger(run, debugger, options.get("opt"))
    return 0 if run.status == "lowered" and not run.blockers else 1
