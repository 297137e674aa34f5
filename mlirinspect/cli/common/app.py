"""The `mlirinspect` command, and how each way of ending becomes an exit status."""

import contextlib
import gc
import os
import pkgutil
import signal
import sys
from typing import NoReturn

import click

from mlirinspect.cli.common.help import SUMMARIES
from mlirinspect.errors import MlirInspectError, SetupError

_COMPILING = ("lower", "check", "fix", "pin", "reduce", "bisect")
_INTERRUPTED = 130


class _LazyCommands(click.Group):
    """A command should not wait for what the others import, and the help for none of them."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(SUMMARIES)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(SUMMARIES.items()))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in SUMMARIES:
            raise click.NoSuchCommand(cmd_name, possibilities=list(SUMMARIES), ctx=ctx)
        command: click.Command = pkgutil.resolve_name(f"mlirinspect.cli.{cmd_name}:{cmd_name}")
        return command


@click.group(
    cls=_LazyCommands,
    epilog="Exit status: 0 it lowered, 1 it did not, 2 bad input, 3 the environment failed.",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
@click.version_option(
    package_name="mlirinspect", message="mlirinspect %(version)s", help="Print the version."
)
def app() -> None:
    """Lower PyTorch models through torch-mlir pass by pass, and find out why they fail."""


def main() -> NoReturn:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    status = _run()
    if "torch" not in sys.modules:
        gc.freeze()  # Spares the last collection, a tenth of the time of a small file.
        sys.exit(status)
    # Tearing torch down takes a second, and all our files are closed.
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError):
            stream.flush()
    os._exit(status)


def _load_the_compiler_meanwhile() -> None:
    """Loading the compiler takes as long as the command's imports, and can use another core."""
    from mlirinspect.process.worker import start_early

    start_early("mlirinspect.toolchain.bindings.tasks")


def _run() -> int:
    try:
        if sys.argv[2:] and sys.argv[1] in _COMPILING and not {"-h", "--help"} & set(sys.argv):
            _load_the_compiler_meanwhile()
            # IR and torch are millions of lasting objects, which are not worth scanning often.
            gc.set_threshold(100_000, 50, 100)
        return int(app.main(prog_name="mlirinspect", standalone_mode=False) or 0)
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except click.Abort:
        return _INTERRUPTED
    except MlirInspectError as error:
        return _report(error)
    except MemoryError:
        return _report(SetupError("mlirinspect ran out of memory", "Give this process more."))
    except Exception as bug:
        if os.environ.get("MLIRINSPECT_TRACEBACK"):
            sys.excepthook(type(bug), bug, bug.__traceback__)
        hint = "This is a bug in mlirinspect. Report it with the output of MLIRINSPECT_TRACEBACK=1."
        return _report(MlirInspectError(f"{type(bug).__name__}: {bug}", hint))


def _report(error: MlirInspectError) -> int:
    from mlirinspect.views.terminal.console import print_error

    print_error(error.message, error.hint)
    return error.exit_status
