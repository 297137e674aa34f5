"""`mlirinspect check`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from mlirinspect.cli.arguments import Json, Source, source_options
from mlirinspect.cli.live import LiveProgress
from mlirinspect.cli.outcome import conclude
from mlirinspect.options import Options


def _option(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help, rich_help_panel="Comparison")


@source_options
def check(
    options: Options,
    source: Source,
    inputs: Annotated[
        Path | None, _option("FILE.npz", "Run on these arrays. Default: the model's examples.")
    ] = None,
    rtol: Annotated[
        float | None, _option("X", "Relative tolerance. Default: by dtype, 1e-5 for float32.")
    ] = None,
    atol: Annotated[
        float | None, _option("X", "Absolute tolerance. Default: by dtype and size of the values.")
    ] = None,
    no_diagnose: Annotated[
        bool, typer.Option("--no-diagnose", help="On failure, neither pin nor reduce.")
    ] = False,
    json: Json = False,
) -> None:
    """Run the lowered model, compare it with PyTorch, and pin wrong values."""
    # Here, so that the other commands start without NumPy.
    from mlirinspect.api import checking

    with LiveProgress(announce_culprit=not json) as progress:
        options["progress"] = progress
        run = checking.check(
            source, inputs=inputs, rtol=rtol, atol=atol, diagnose=not no_diagnose, **options
        )
    conclude(run, progress, json=json)
