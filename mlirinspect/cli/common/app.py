"""The `mlirinspect` command, and how each way of ending becomes an exit status."""

import contextlib
import os
import pkgutil
import signal
import sys
import traceback
from collections.abc import Iterable
from typing import Annotated, NoReturn

import typer

from mlirinspect.errors import MlirInspectError
from mlirinspect.versions import version_of
from mlirinspect.views.terminal.console import print_error

COMMANDS = (
    *("lower", "pin", "bisect", "reduce", "replay", "check", "emit"),
    *("show", "diff", "report", "sweep", "doctor"),
)
"""Each is the function of that name in the file of that name."""


def make_app(commands: Iterable[str] = COMMANDS) -> typer.Typer:
    app = typer.Typer(
        callback=_root,
        help="Lower PyTorch models through torch-mlir pass by pass, and find out why they fail.",
        epilog="Exit status: 0 it lowered, 1 it did not, 2 bad input, 3 the environment failed.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name in commands:
        app.command()(pkgutil.resolve_name(f"mlirinspect.cli.{name}:{name}"))
    return app


def _print_version(wanted: bool) -> None:
    if wanted:
        print("mlirinspect", version_of("mlirinspect"))
        raise typer.Exit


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
        # A command should not wait for what the others import.
        named = [word for word in sys.argv[1:2] if word in COMMANDS]
        make_app(named or COMMANDS)(prog_name="mlirinspect")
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
