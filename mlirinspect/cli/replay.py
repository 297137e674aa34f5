"""`mlirinspect replay`."""

from typing import Annotated

import typer

import mlirinspect
from mlirinspect.cli.common.arguments import TOOLCHAIN, Json, RunFolder, with_options
from mlirinspect.cli.common.debugger import DebuggerOption, start_debugger
from mlirinspect.records.options import Options
from mlirinspect.run import Run
from mlirinspect.views.json.run import failure_json
from mlirinspect.views.terminal.console import print_json, print_lines, text
from mlirinspect.wording import counted

_STATUSES = {
    "fails": ("still fails", "red"),
    "changed": ("fails anew", "yellow"),
    "invalid": ("invalid IR", "yellow"),
    "lowers": ("lowers", "green"),
}


@with_options(TOOLCHAIN)
def replay(
    options: Options,
    folder: RunFolder,
    jobs: Annotated[int | None, typer.Option("--jobs", "-j", help="Repros at a time.")] = None,
    debugger: DebuggerOption = None,
    json: Json = False,
) -> None:
    """Say which of a run's repros still fail."""
    run, opt = Run(folder), options.get("opt")
    if debugger:
        start_debugger(run, debugger, opt)
        return
    replays = mlirinspect.replay(run, opt=opt, then_wheel=options["then_wheel"], jobs=jobs)
    fixed = sum(each.status == "lowers" for each in replays)
    if json:
        entries = [
            {
                "op": each.blocker.op,
                "repro": str(each.repro),
                "status": each.status,
                "failure": each.failure and failure_json(each.failure),
            }
            for each in replays
        ]
        print_json({"run": str(run.path), "repros": entries})
    else:
        lines = []
        for each in replays:
            word, colour = _STATUSES[each.status]
            lines.append(text((f"{word:<13}", colour), each.repro))
            if each.status == "changed" and each.failure:
                lines.append(text((f"{'':<13}{each.failure.brief}", "dim")))
        print_lines(
            [*lines, text((f"{fixed} of {counted(len(replays), 'repro')} now lower", "bold"))]
        )
    raise typer.Exit(0 if fixed == len(replays) else 1)
