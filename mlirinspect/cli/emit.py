"""`mlirinspect emit`."""

from pathlib import Path
from typing import Annotated

import typer

import mlirinspect
from mlirinspect.cli.common.arguments import TOOLCHAIN, Json, RunFolder, with_options
from mlirinspect.records.options import Options
from mlirinspect.views.json.run import step_json
from mlirinspect.views.terminal.console import print_json, print_lines, text
from mlirinspect.views.terminal.live import LiveProgress


@with_options(TOOLCHAIN)
def emit(
    options: Options,
    folder: RunFolder,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="Text, or bytecode for .mlirbc.")
    ],
    step: Annotated[
        str | None,
        typer.Argument(metavar="[STEP]", help="A number, a stage or a pass. Default: the last."),
    ] = None,
    bytecode: Annotated[
        bool, typer.Option("--bytecode", help="Write bytecode, whatever the file's name.")
    ] = False,
    json: Json = False,
) -> None:
    """Write a step of a run with its weights, for the next tool."""
    with LiveProgress() as progress:
        written = mlirinspect.emit(
            folder,
            step,
            output=output,
            bytecode=bytecode or None,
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
