"""`mlirinspect replay`."""

from collections.abc import Iterator
from pathlib import Path

import click
from rich.text import Text

import mlirinspect
from mlirinspect.api.replaying import Replay
from mlirinspect.cli.common.arguments import (
    TOOLCHAIN,
    json_flag,
    option,
    run_argument,
    with_options,
)
from mlirinspect.cli.common.debugger import Debugger, debugger_option, start_debugger
from mlirinspect.cli.common.help import PanelCommand
from mlirinspect.records.options import Options
from mlirinspect.run import Run
from mlirinspect.views.json.run import failure_json
from mlirinspect.views.terminal.console import print_json, print_lines, text
from mlirinspect.wording import counted

_STATUSES = {
    "fails": ("still fails", "red"),
    "changed": ("fails anew", "yellow"),
    "invalid": ("invalid IR", "yellow"),
    "wrong": ("wrong values", "red"),
    "unproved": ("unproved", "yellow"),
    "lowers": ("lowers", "green"),
}


@click.command(cls=PanelCommand)
@run_argument
@option("--jobs", "-j", type=int, metavar="N", help="Repros at a time.")
@debugger_option
@json_flag
@with_options(TOOLCHAIN)
def replay(
    options: Options, folder: Path, jobs: int | None, debugger: Debugger | None, json: bool
) -> int:
    run, opt = Run(folder), options.get("opt")
    if debugger:
        start_debugger(run, debugger, opt)
        return 0
    replays = mlirinspect.replay(run, opt=opt, then_wheel=options["then_wheel"], jobs=jobs)
    fixed = sum(each.status == "lowers" for each in replays)
    if json:
        entries = [
            {
                "op": each.blocker.op,
                "repro": str(each.repro),
                "status": each.status,
                "failure": each.failure and failure_json(each.failure),
                "unchecked": each.unchecked,
                "filecheck": each.filecheck and str(each.filecheck),
            }
            for each in replays
        ]
        print_json({"run": str(run.path), "repros": entries})
    else:
        lines = [line for each in replays for line in _lines(each)]
        lines.append(text((f"{fixed} of {counted(len(replays), 'repro')} fixed", "bold")))
        print_lines(lines)
    return 0 if fixed == len(replays) else 1


def _lines(replayed: Replay) -> Iterator[Text]:
    word, colour = _STATUSES[replayed.status]
    yield text((f"{word:<13}", colour), replayed.repro)
    indent = " " * 13
    if replayed.status in ("changed", "wrong") and replayed.failure:
        yield text(indent, (replayed.failure.brief, "dim"))
    if replayed.unchecked:
        yield text(indent, (f"its values are not checked: {replayed.unchecked}", "yellow"))
    elif replayed.status == "lowers":
        yield text(indent, ("its values match", "dim"))
    if replayed.filecheck:
        yield text(indent, ("test: ", "dim"), replayed.filecheck)
