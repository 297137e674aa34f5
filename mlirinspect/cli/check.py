"""`mlirinspect check`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

import mlirinspect
from mlirinspect.cli.common.arguments import Json, NoDiagnose, Source, source_options
from mlirinspect.cli.common.outcome import carry_out
from mlirinspect.records.options import Options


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
        float | None, _option("X", "Absolute tolerance. Default: by dtype, at each output's scale.")
    ] = None,
    no_diagnose: NoDiagnose = False,
    json: Json = False,
) -> None:
    """Run the lowered model, compare it with PyTorch or ONNX, and pin wrong values."""
    verb = partial(
        mlirinspect.check, source, inputs=inputs, rtol=rtol, atol=atol, diagnose=not no_diagnose
    )
    carry_out(verb, options, json=json)
