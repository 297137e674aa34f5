"""`mlirinspect doctor`."""

from collections.abc import Iterator
from dataclasses import asdict
from itertools import groupby
from typing import Any

import click
from rich.text import Text

from mlirinspect.api import doctor as api
from mlirinspect.cli.common.arguments import (
    json_flag,
    option,
)
from mlirinspect.cli.common.help import PanelCommand
from mlirinspect.errors import SetupError
from mlirinspect.views.terminal.console import print_json, print_lines, text

_YES, _NO = ("✓ ", "green"), ("✗ ", "red")


@click.command(cls=PanelCommand)
@option("--opt", metavar="PROGRAM", help="Examine this too. Default: $MLIRINSPECT_OPT.")
@json_flag
def doctor(opt: str | None, json: bool) -> int:
    health = api.doctor(opt=opt)
    if json:
        print_json(_as_json(health))
    else:
        print_lines(_lines(health))
    return 0 if health.works else SetupError.exit_status


def _as_json(health: api.Health) -> dict[str, Any]:
    toolchains = [
        asdict(each) | {"path": each.path and str(each.path)} for each in health.toolchains
    ]
    return asdict(health) | {"works": health.works, "toolchains": toolchains}


def _lines(health: api.Health) -> Iterator[Text]:
    for name, version in health.versions.items():
        yield text(f"{name:<14}", version or ("not installed", "dim"))
    yield text(f"{'debuggers':<14}", ", ".join(health.debuggers) or ("none found", "dim"))
    for doubt in health.untested:
        yield text(("warning: ", "bold yellow"), doubt)
    for toolchain in health.toolchains:
        yield text()
        yield text((toolchain.name, "bold"), (f"  {toolchain.path or ''}", "dim"))
        for name, version in toolchain.versions.items():
            if name != "opt":
                yield text(f"  {name:<12}", version)
        for pipeline, group in groupby(toolchain.stages, lambda each: each.pipeline):
            stages = list(group)
            marks = (text(_NO if each.problem else _YES, f"{each.stage}  ") for each in stages)
            lacks = next((f"({each.problem})" for each in stages if each.problem), "")
            yield Text.assemble(f"  {pipeline:<12}", *marks, text((lacks, "dim")))
        yield text(f"  {'trial':<12}", _YES if toolchain.works else _NO, toolchain.trial)
        if toolchain.gives_reasons:
            yield text(f"  {'reasons':<12}", _YES, "its patterns tell why they decline an op")
        elif toolchain.why_no_reasons:
            yield text(f"  {'reasons':<12}", _NO, toolchain.why_no_reasons)
