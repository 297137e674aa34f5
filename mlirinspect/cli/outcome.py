"""How `lower`, `pin` and `reduce` end: the verdict or its JSON, the debugger, the exit status."""

from typing import NoReturn

import typer

from mlirinspect.cli.debugger import Debugger, start_debugger
from mlirinspect.cli.live import LiveProgress
from mlirinspect.cli.run_json import run_json
from mlirinspect.cli.terminal import print_json, print_lines
from mlirinspect.cli.verdict import verdict_lines
from mlirinspect.options import StrPath
from mlirinspect.run import Run


def conclude(
    run: Run,
    progress: LiveProgress,
    *,
    json: bool,
    in_full: bool = False,
    debugger: Debugger | None = None,
    opt: StrPath | None = None,
) -> NoReturn:
    if json:
        print_json(run_json(run))
    else:
        print_lines(verdict_lines(run, announced=progress.announced, in_full=in_full))
    if debugger and run.failure:
        start_debugger(run, debugger, opt)
    raise typer.Exit(1 if run.failure or run.blockers else 0)
