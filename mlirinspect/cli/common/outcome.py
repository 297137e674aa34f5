"""What the commands that make a run share: progress, the verdict, the debugger, the status."""

from functools import partial
from pathlib import Path

from mlirinspect.cli.common.arguments import TOOLCHAIN, toolchain_flags
from mlirinspect.cli.common.debugger import Debugger, start_debugger
from mlirinspect.records.options import Options, flags_for, given
from mlirinspect.run import Run, is_run
from mlirinspect.views.json.run import run_json
from mlirinspect.views.next_step import is_source_at_hand, source_as_stored
from mlirinspect.views.terminal.console import print_json, print_lines
from mlirinspect.views.terminal.live import LiveProgress
from mlirinspect.views.terminal.verdict import verdict_lines
from mlirinspect.views.workarounds import fix_command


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
        flags, typed = toolchain_flags(options), _as_typed(run, verb.args[0], options)
        fix = fix_command(run, typed)
        announced = progress.announced
        if announced and run.blockers and announced.cause != run.blockers[0].cause:
            # The search went on to find the real culprit elsewhere.
            announced = None
        print_lines(
            verdict_lines(run, flags, announced=announced, in_full=in_full, fix=fix, typed=typed)
        )
    if debugger and run.failure:
        start_debugger(run, debugger, options.get("opt"))
    return 0 if run.status == "lowered" and not run.blockers else 1


def _as_typed(run: Run, source: str, options: Options) -> tuple[str, ...] | None:
    """Name the source and its options by paths that work from here, which a run does not keep."""
    if is_run(Path(source)):
        return source_as_stored(run) if is_source_at_hand(run) else None
    left_out = ("output", "force", *(each.name for each in TOOLCHAIN))
    return source, *flags_for({k: each for k, each in given(options).items() if k not in left_out})
