"""What the commands that make a run share: progress, the verdict, the debugger, the status."""

from functools import partial
from pathlib import Path

from mlirinspect.cli.common.arguments import toolchain_flags
from mlirinspect.cli.common.debugger import Debugger, start_debugger
from mlirinspect.records.options import Options, flags_for, given
from mlirinspect.run import Run, is_run
from mlirinspect.views.json.run import run_json
from mlirinspect.views.terminal.console import print_json, print_lines
from mlirinspect.views.terminal.live import LiveProgress
from mlirinspect.views.terminal.verdict import verdict_lines
from mlirinspect.views.workarounds import can_be_fixed, fix_command


def carry_out(
    verb: partial[Run],
    options: Options,
    *,
    json: bool,
    in_full: bool = False,
    announce: bool = True,
    debugger: Debugger | None = None,
) -> int:
    """Call `verb`, whose first argument is the source. Print the verdict; return the status."""
    with LiveProgress(announce_culprit=announce and not json) as progress:
        run = verb(progress=progress, **options)
    if json:
        print_json(run_json(run))
    else:
        flags, fix = toolchain_flags(options), _fix_for(run, verb.args[0], options)
        announced = progress.announced
        if announced and run.blockers and announced.cause != run.blockers[0].cause:
            # The search went on to find the real culprit elsewhere.
            announced = None
        print_lines(verdict_lines(run, flags, announced=announced, in_full=in_full, fix=fix))
    if debugger and run.failure:
        start_debugger(run, debugger, options.get("opt"))
    return 0 if run.status == "lowered" and not run.blockers else 1


def _fix_for(run: Run, source: str, options: Options) -> list[str] | None:
    """Suggest a `fix` command with the paths as they were typed, which a run does not keep."""
    if not can_be_fixed(run) or is_run(Path(source)):
        return fix_command(run)
    kept = {name: each for name, each in given(options).items() if name not in ("output", "force")}
    return ["fix", source, *flags_for(kept)]
