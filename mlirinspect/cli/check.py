"""`mlirinspect check`."""

from functools import partial
from pathlib import Path

import click

import mlirinspect
from mlirinspect.cli.common.arguments import (
    json_flag,
    no_diagnose_flag,
    option,
    range_option,
    source_argument,
    source_options,
)
from mlirinspect.cli.common.help import PanelCommand
from mlirinspect.cli.common.outcome import carry_out
from mlirinspect.records.options import Options

_comparison = partial(option, panel="Comparison")


@click.command(cls=PanelCommand)
@source_argument
@_comparison(
    "--inputs",
    type=Path,
    metavar="FILE.npz",
    help="Run on these arrays. Default: the example, and generated inputs.",
)
@_comparison(
    "--rtol",
    type=float,
    metavar="X",
    help="Relative tolerance. Default: by dtype, 1e-5 for float32.",
)
@_comparison(
    "--atol",
    type=float,
    metavar="X",
    help="Absolute tolerance. Default: by the rounding of each element.",
)
@range_option(panel="Comparison")
@_comparison("--example-only", is_flag=True, help="Generate no inputs. --inputs implies this.")
@no_diagnose_flag
@json_flag
@source_options
def check(
    options: Options,
    source: str,
    inputs: Path | None,
    rtol: float | None,
    atol: float | None,
    range: tuple[str, ...],
    example_only: bool,
    no_diagnose: bool,
    json: bool,
) -> int:
    verb = partial(
        mlirinspect.check,
        source,
        inputs=inputs,
        rtol=rtol,
        atol=atol,
        range=range,
        example_only=example_only,
        diagnose=not no_diagnose,
    )
    return carry_out(verb, options, json=json)
