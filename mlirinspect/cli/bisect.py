"""`mlirinspect bisect`."""

import shlex
from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import click
from rich.text import Text

import mlirinspect
from mlirinspect.api.bisecting import Bisection
from mlirinspect.api.bisecting.versions import VersionChange
from mlirinspect.cli.common.arguments import (
    json_flag,
    option,
    source_argument,
    source_options,
    toolchain_flags,
)
from mlirinspect.cli.common.help import PanelCommand
from mlirinspect.records.options import Options, flags_for
from mlirinspect.records.pipeline import parse_passes
from mlirinspect.run import Run, Step
from mlirinspect.views.json.compare import comparison_json
from mlirinspect.views.json.run import run_json, step_json
from mlirinspect.views.terminal.console import (
    command,
    err,
    note_line,
    print_json,
    print_lines,
    text,
)
from mlirinspect.views.terminal.diff_text import comparison_lines, step_title
from mlirinspect.views.terminal.live import LiveProgress
from mlirinspect.views.terminal.summary import failure_lines, status_line
from mlirinspect.views.terminal.verdict import culprit_lines, finding_lines, origin_lines
from mlirinspect.wording import counted

_condition = partial(option, panel="The first step at which")
_version = partial(option, panel="Where the verdict changes")


@click.command(cls=PanelCommand)
@source_argument
@_condition("--op", metavar="NAME", help="this op exists.")
@_condition("--grep", metavar="REGEX", help="the IR matches.")
@_condition(
    "--run",
    metavar="'CMD {}'",
    help="the command fails, as in git bisect run: 0 is good, 125 skips.",
)
@_version("--releases", metavar="A..B", help="Among the compiler's releases, as in 3.8..3.14.")
@_version("--commits", metavar="A..B", help="Among these commits. --opt names what is built.")
@_version("--checkout", type=Path, metavar="DIR", help="The clone that has the commits.")
@_version("--build", metavar="COMMAND", help="Builds a commit, at the top of a new work tree.")
@_version("--check", is_flag=True, help="Judge by values. A run of `check` implies this.")
@json_flag
@source_options
def bisect(
    options: Options,
    source: str,
    op: str | None,
    grep: str | None,
    run: str | None,
    json: bool,
    **among: Any,
) -> int:
    try:
        with LiveProgress() as options["progress"]:
            found = mlirinspect.bisect(source, op=op, grep=grep, command=run, **among, **options)
    except KeyboardInterrupt:
        if among["releases"] or among["commits"]:
            err.print(text("The same command goes on from here."))
        raise
    if change := found.versions:
        if json:
            printed = run_json(found.run)
            printed["versions"] = printed["versions"] | _change_json(change)
            print_json(printed | {"bisection": _bisection_json(found)})
        else:
            print_lines(
                _change_lines(found.run, change, "--commits" if among["commits"] else "--releases")
            )
        return int(not change.after)
    has_condition = (op, grep, run) != (None, None, None)
    if json:
        print_json(run_json(found.run) | {"bisection": _bisection_json(found)})
    else:
        print_lines(_condition_lines(found) if has_condition else _failure_lines(found, options))
    return int(not found.step if has_condition else bool(found.run.failure))


def _bisection_json(found: Bisection) -> dict[str, object]:
    return {
        "step": found.step and step_json(found.step),
        "skipped": [step.index for step in found.skipped],
        "pipeline": found.pipeline,
        "helpful_skips": found.helpful_skips,
        "prefix": found.prefix and asdict(found.prefix),
        "untried": found.untried,
    }


def _change_json(change: VersionChange) -> dict[str, object]:
    comparison = comparison_json(change.comparison)
    return {
        "before": change.before,
        "after": change.after,
        "tried": [asdict(each) for each in change.tried],
        "skipped": change.skipped,
        "runs": [comparison[side]["run"] for side in ("before", "after")],
        "parting": comparison["parting"],
        "page": str(change.page),
    }


def _change_lines(run: Run, change: VersionChange, flag: str) -> Iterator[Text]:
    comparison, (older, newer) = change.comparison, change.titles
    if change.after:
        yield text(
            ("The verdict changes from ", "bold"),
            (older, "bold cyan"),
            (" to ", "bold"),
            (newer, "bold cyan"),
            ".",
        )
    else:
        yield text((f"The verdict is the same with {older} and with {newer}.", "bold"))
    if change.skipped:
        skipped = counted(len(change.skipped), "version")
        yield text(f"{skipped} between them could not be tried, and may have made the change.")
    yield text()
    for blocker in run.blockers[:1]:
        yield from culprit_lines(blocker)
        yield from finding_lines(run, blocker)
        yield text()
    yield from comparison_lines(comparison)
    if (later := comparison.parting_of_ops) and later is not comparison.parting:
        yield text(f"Their ops or their endings first differ at {step_title(later.step)}.")
    if change.further_change:
        yield note_line(
            f"the end of the range fails in another way: try {flag} {change.further_change}"
        )
    if not (change.after or run.failure or change.checks_values):
        yield note_line("no values were compared: add --check if they are what went wrong")
    yield text(("next: ", "bold"), command("diff", comparison.before.path, comparison.after.path))
    yield text(("page: ", "bold"), change.page)


def _named(step: Step) -> str:
    return f"step {step.index}, {step.title} ({step.stage})"


def _condition_lines(found: Bisection) -> Iterator[Text]:
    if not found.step:
        yield text(f"The condition holds at none of the {counted(len(found.run.steps), 'step')}.")
        return
    yield text("The condition first holds at ", (_named(found.step), "bold"), ".")
    for step in found.skipped:
        yield text(f"It may already hold at {_named(step)}, which was skipped.")
    verb = "diff" if found.step.index else "show"
    yield text(("next: ", "bold"), command(verb, found.run.path, found.step.index))


def _failure_lines(found: Bisection, options: Options) -> Iterator[Text]:
    run = found.run
    if not run.failure:
        yield status_line(run)
        yield text("There is no failure to bisect. To find a step, give --op, --grep or --run.")
        return
    yield from culprit_lines(run.blockers[0]) if run.blockers else failure_lines(run.failure)
    if found.pipeline and not run.manifest.pipeline.has_phases:
        needed, earlier = len(parse_passes(found.pipeline)) - 1, run.steps[-1].index - 1
        yield text()
        yield text(
            ("passes: ", "bold"), f"it needs {needed} of the {earlier} before the failing one"
        )
        yield text(f"  --pass-pipeline {shlex.quote(found.pipeline)}")
    if found.step:
        made = f"is made by {_named(found.step)}" if found.step.index else "is in the source"
        yield text(f"  {run.blockers[0].op} {made}")
    for name in found.helpful_skips:
        skips = flags_for({"skip": [*run.manifest.options.skip, name]})
        skipping = command("lower", run.path, *skips, *toolchain_flags(options))
        yield text("  it lowers with ", (skipping, "green"))
    if prefix := found.prefix:
        breaking = prefix.breaking.title if prefix.breaking else "the next"
        yield text()
        lowering = f"the first {prefix.lowers:,} of {counted(prefix.ops, 'op')} lower"
        yield text(("model: ", "bold"), f"{lowering}; {breaking} breaks it")
        yield from origin_lines(prefix.breaking) if prefix.breaking else ()
    for why in found.untried:
        yield text(("untried: ", "bold yellow"), why)
