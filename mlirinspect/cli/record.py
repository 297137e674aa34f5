"""`mlirinspect record`."""

import signal
import sys
import time
from typing import Self

import click

import mlirinspect
from mlirinspect.cli.common.arguments import (
    LIMITS,
    OUTPUT,
    json_flag,
    no_diagnose_flag,
    option,
    with_options,
)
from mlirinspect.cli.common.help import PanelCommand
from mlirinspect.records.options import Options
from mlirinspect.views.json.run import run_json
from mlirinspect.views.terminal.console import err, print_json
from mlirinspect.views.terminal.live import LiveProgress
from mlirinspect.views.terminal.recording import runs_lines, script_line


@click.command(cls=PanelCommand, context_settings={"allow_interspersed_args": False})
@click.argument("script", help="A Python file or, with -m, a module. Give options before it.")
@click.argument("args", nargs=-1, type=click.UNPROCESSED, help="The script's own arguments.")
@option("-m", "module", is_flag=True, help="SCRIPT is a module, as in python -m.")
@option("--all", "capture_all", is_flag=True, help="Capture the calls that succeed in full, too.")
@no_diagnose_flag
@json_flag
@with_options(LIMITS, OUTPUT)
def record(
    options: Options,
    script: str,
    args: tuple[str, ...],
    module: bool,
    capture_all: bool,
    no_diagnose: bool,
    json: bool,
) -> int:
    with _AfterTheScript() as options["progress"]:
        recording = mlirinspect.record(
            script,
            args,
            module=module,
            capture_all=capture_all,
            diagnose=not no_diagnose,
            stdout=sys.stderr if json else None,
            **options,
        )
    runs, status = recording.runs, recording.script_status
    if json:
        print_json({"runs": [run_json(run) for run in runs], "script_status": status})
    else:
        # Stdout is the script's, and may well be going into a file.
        for line in (*([script_line(status)] if status else []), *runs_lines(runs)):
            err.print(line)
    if status == -signal.SIGINT:
        raise click.Abort
    return 1 if status or recording.failed or not runs else 0


class _AfterTheScript(LiveProgress):
    """While the script runs, the terminal is the script's."""

    _is_shown = False

    def __enter__(self) -> Self:
        return self

    def status(self, message: str, done: int = 0, total: int = 0) -> None:
        if not self._is_shown:
            self._is_shown = True
            self._logged_at = time.monotonic()
            super().__enter__()
        super().status(message, done, total)
