"""What the commands that make a run share: progress, the verdict, the debugger, the status."""

from collections.abc import Callable
from typing import NoReturn

import typer

from mlirinspect.cli.arguments import toolchain_flags
from mlirinspect.cli.debugger import Debugger, start_debugger
from mlirinspect.cli.live import LiveProgress
from mlirinspect.cli.run_json import run_json
from mlirinspect.cli.terminal import print_json, print_lines
from mlirinspect.cli.verdict import verdict_lines
from mlirinspect.options import Options
from mlirinspect.run import Run


def carry_out(
    verb: Callable[..., Run],
    options: Options,
    *,
    json: bool,
    in_full: bool = False,
    debugger: Debugger | None = None,
) -> NoReturn:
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
    raise typer.Exit(1 if run.failure or run.blockers else 0)
