"""`mlirinspect emit`."""

from pathlib import Path

import click

import mlirinspect
from mlirinspect.cli.common.arguments import (
    TOOLCHAIN,
    json_flag,
    option,
    run_argument,
    with_options,
)
from mlirinspect.cli.common.help import PanelCommand
from mlirinspect.records.options import Options
from mlirinspect.views.json.run import step_json
from mlirinspect.views.terminal.console import print_json, print_lines, text
from mlirinspect.views.terminal.live import LiveProgress


@click.command(cls=PanelCommand)
@run_argument
@click.argument("step", required=False, help="A number, a stage or a pass. Default: the last.")
@option(
    "--output",
    "-o",
    type=Path,
    required=True,
    metavar="FILE",
    help="Text, or bytecode for .mlirbc, or IREE's module for .vmfb.",
)
@option("--bytecode", is_flag=True, help="Write bytecode, whatever the file's name.")
@option("--force", is_flag=True, help="Replace any file, and emit even a model that is wrong.")
@json_flag
@with_options(TOOLCHAIN)
def emit(
    options: Options,
    folder: Path,
    step: str | None,
    output: Path,
    bytecode: bool,
    force: bool,
    json: bool,
) -> None:
    with LiveProgress() as progress:
        written = mlirinspect.emit(
            folder,
            step,
            output=output,
            bytecode=bytecode or None,
            force=force,
            opt=options["opt"],
            then_wheel=options["then_wheel"],
            progress=progress,
        )
    size = output.stat().st_size
    if json:
        print_json({"file": str(output), "bytes": size, "step": step_json(written)})
    else:
        what = f"step {written.index} ({written.stage}), {size:,} bytes"
        print_lines([text(("wrote: ", "bold green"), output, (f"  {what}", "dim"))])
