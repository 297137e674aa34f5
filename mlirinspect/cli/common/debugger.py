"""`--debugger`: replays a crash in gdb or lldb, on the user's terminal."""

import shutil
import signal
import subprocess
from enum import StrEnum

import click

from mlirinspect.cli.common.arguments import option
from mlirinspect.errors import SetupError
from mlirinspect.records.options import StrPath
from mlirinspect.run import Run


class Debugger(StrEnum):
    GDB = "gdb"
    LLDB = "lldb"


debugger_option = option(
    "--debugger",
    type=click.Choice(Debugger, case_sensitive=False),
    help="Replay the first crash in this debugger.",
)


def start_debugger(run: Run, debugger: Debugger, opt: StrPath | None) -> None:
    if not shutil.which(debugger):
        raise SetupError(
            f"{debugger} is not installed", "Install it, or choose the other debugger."
        )
    # Every command that lowers has this option, and should not wait for what replaying imports.
    from mlirinspect.api.replaying import debugger_command

    command = debugger_command(run, debugger, opt)
    # Ctrl-C is the debugger's now: it is how a hang is stopped.
    handler = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        subprocess.run(command, check=False)
    finally:
        signal.signal(signal.SIGINT, handler)
