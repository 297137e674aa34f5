"""The `mlirinspect` command, and how each way of ending becomes an exit status."""

import contextlib
import importlib.metadata
import os
import signal
import sys
import traceback
from typing import Annotated, NoReturn

import typer

from mlirinspect.cli.bisect import bisect
from mlirinspect.cli.check import check
from mlirinspect.cli.diff import diff
from mlirinspect.cli.doctor import doctor
from mlirinspect.cli.lower import lower
from mlirinspect.cli.pin import pin
from mlirinspect.cli.reduce import reduce
from mlirinspect.cli.replay import replay
from mlirinspect.cli.report import report
from mlirinspect.cli.show import show
from mlirinspect.cli.sweep import sweep
from mlirinspect.cli.terminal import print_error
from mlirinspect.errors import MlirInspectError

app = typer.Typer(
    help="Lower PyTorch models through torch-mlir pass by pass, and find out why they fail.",
    epilog="Exit status: 0 it lowered, 1 it did not, 2 bad input, 3 the environment failed.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (lower, pin, bisect, reduce, replay, check, show, diff, report, sweep, doctor):
    app.command()(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print("mlirinspect", importlib.metadata.version("mlirinspect"))
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option(
            "--version", help="Print the version.", callback=_print_version, is_eager=True
        ),
    ] = False,
) -> None:
    pass


def main() -> NoReturn:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    status = _run()
    if "torch" not in sys.modules:
        sys.exit(status)
    # Tearing torch down takes a second, and all our files are closed.
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError):
            stream.flush()
    os._exit(status)


def _run() -> int:
    try:
        app(prog_name="mlirinspect")
    except SystemExit as ended:
        return ended.code if isinstance(ended.code, int) else 0
    except MlirInspectError as error:
        print_error(error.message, error.hint)
        return error.exit_status
    except Exception as error:
        if os.environ.get("MLIRINSPECT_TRACEBACK"):
            traceback.print_exc()
        hint = "This is a bug in mlirinspect. Report it with the output of MLIRINSPECT_TRACEBACK=1."
        print_error(f"{type(error).__name__}: {error}", hint)
        return MlirInspectError.exit_status
    return 0
