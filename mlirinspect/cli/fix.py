"""`mlirinspect fix`."""

from functools import partial

import click

import mlirinspect
from mlirinspect.cli.common.arguments import fix_options, json_flag, option, range_option
from mlirinspect.cli.common.help import PanelCommand
from mlirinspect.cli.common.outcome import carry_out
from mlirinspect.records.options import Options
from mlirinspect.records.workaround import ALLOWANCES

_own = partial(option, panel="Workarounds")


@click.command(cls=PanelCommand)
@click.argument("source", help="A model, .onnx, torch-dialect IR, a dump log or a run.")
@_own(
    "--sizes",
    multiple=True,
    metavar="DIM=16,64",
    help="Serve a dynamic dimension with a static function for each of these sizes.",
)
@_own(
    "--allow",
    multiple=True,
    metavar="|".join(ALLOWANCES),
    help="; ".join(f"{name}: {what}" for name, what in ALLOWANCES.items()) + ". Repeatable.",
)
@_own("--no-run", is_flag=True, help="Check each changed op alone, and not the whole model.")
@_own("--rtol", type=float, metavar="X", help="For the whole model, as in check.")
@_own("--atol", type=float, metavar="X", help="For the whole model, as in check.")
@range_option(panel="Workarounds")
@json_flag
@fix_options
def fix(
    options: Options,
    source: str,
    sizes: tuple[str, ...],
    allow: tuple[str, ...],
    no_run: bool,
    rtol: float | None,
    atol: float | None,
    range: tuple[str, ...],
    json: bool,
) -> int:
    verb = partial(
        mlirinspect.fix,
        source,
        sizes=sizes,
        allow=allow,
        run_model=not no_run,
        rtol=rtol,
        atol=atol,
        range=range,
    )
    return carry_out(verb, options, json=json, announce=False)
