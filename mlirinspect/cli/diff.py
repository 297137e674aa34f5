"""`mlirinspect diff`."""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import click
from rich.text import Text

from mlirinspect.api import comparing
from mlirinspect.cli.common.arguments import (
    json_flag,
    no_pager_flag,
    option,
)
from mlirinspect.cli.common.help import PanelCommand
from mlirinspect.compare import Diff, History
from mlirinspect.errors import InputError
from mlirinspect.records.origin import Origin
from mlirinspect.run import Run, Step, is_run
from mlirinspect.views.html import write_comparison
from mlirinspect.views.json.compare import comparison_json, diff_json
from mlirinspect.views.json.run import step_json
from mlirinspect.views.terminal import diff_text, hunks
from mlirinspect.views.terminal.console import command, err, note_line, print_json, text
from mlirinspect.views.terminal.diff_text import step_title
from mlirinspect.views.terminal.live import LiveProgress
from mlirinspect.views.terminal.paging import Painter, When, page, wants_colour

_USAGE = "Give RUN [STEP [STEP]], RUN RUN [STEP [STEP]] or FILE FILE."


@dataclass(frozen=True)
class _View:
    stat: bool
    json: bool
    context: int
    width: int | None
    """A side-by-side diff is this wide. A unified one has no width."""
    paint: Painter
    no_pager: bool

    def lines(self, diff: Diff, titles: Sequence[str], origins: Sequence[Origin]) -> Iterator[str]:
        for sign, title in zip(("---", "+++"), titles, strict=True):
            yield self.paint.line(text((f"{sign} {title}", "bold")))
        yield from map(self.paint.line, diff_text.summary_lines(diff, stat=self.stat))
        if self.stat:
            return
        if self.width:
            yield from hunks.side_by_side(diff, self.context, origins, self.paint, self.width)
        else:
            yield from hunks.unified(diff, self.context, origins, self.paint)


@click.command(cls=PanelCommand)
@click.argument("what", nargs=-1, required=True, help=_USAGE)
@option("--stat", is_flag=True, help="Print the rewrites and op counts, and no IR.")
@option("--side-by-side", "-y", is_flag=True, help="Print two columns.")
@option(
    "--context",
    "-U",
    type=click.IntRange(0),
    default=3,
    show_default=True,
    metavar="LINES",
    help="Around each change.",
)
@option("--width", "-W", type=click.IntRange(1), metavar="COLUMNS", help="For --side-by-side.")
@option(
    "--color",
    type=click.Choice(When, case_sensitive=False),
    default="auto",
    help="When to use colour.",
)
@option(
    "--html", type=Path, metavar="FILE", help="With two runs: also write a page that compares them."
)
@no_pager_flag
@json_flag
def diff(
    what: Sequence[str],
    stat: bool,
    side_by_side: bool,
    context: int,
    width: int | None,
    color: When,
    html: Path | None,
    no_pager: bool,
    json: bool,
) -> int:
    """One STEP is compared with the step before it, and a stage with the stage before it.

    Exit status: 0 they are the same, 1 they differ, 2 bad input.
    """
    columns = (width or shutil.get_terminal_size((160, 0)).columns) if side_by_side else None
    view = _View(stat, json, context, columns, Painter(wants_colour(color)), no_pager)
    first, *rest = what
    two_runs = bool(rest) and (is_run(Path(rest[0])) or len(Path(rest[0]).parts) > 1)
    files = not Path(first).is_dir() and any(map(_is_file, what))
    if html and (files or not two_runs):
        hint = "`mlirinspect report RUN` writes the page of one run, with all its diffs."
        raise InputError("--html needs two runs", hint)
    if files:
        differs = _files(list(what), view)
    elif two_runs:
        differs = _runs(Run(first), Run(rest[0]), rest[1:], html, view)
    elif rest:
        differs = _steps(Run(first), rest, view)
    else:
        differs = _every_step(Run(first), view)
    return int(differs)


def _is_file(name: str) -> bool:
    """A pipe counts as a file, as in `diff <(...) <(...)`."""
    return name == "-" or (Path(name).exists() and not Path(name).is_dir())


def _files(names: list[str], view: _View) -> bool:
    if len(names) != 2 or names == ["-", "-"]:
        raise InputError("a file must be compared with exactly one other", _USAGE)
    with LiveProgress() as progress:
        found = comparing.diff(*names, progress=progress)
    if view.json:
        sides = {"before": {"file": names[0]}, "after": {"file": names[1]}}
        print_json(sides | diff_json(found, stat=view.stat))
    else:
        page(view.lines(found, names, ()), view.no_pager)
    return bool(found)


def _steps(run: Run, names: list[str], view: _View) -> bool:
    first, last = _named_steps(run, run, names)
    if len(names) == 1:
        start = next(step for step in run.steps if step.stage == last.stage)
        index = start.index if names[0] == last.stage else last.index
        if not last.index:
            hint = f"Name a second step, as in `{command('diff', run.path, 0, 1)}`."
            raise InputError("step 0 is the source, and no step comes before it", hint)
        first = run.steps[max(index - 1, 0)]
    return _print_steps(first, last, [step_title(first), step_title(last)], run.origins, view)


def _named_steps(first: Run, second: Run, names: list[str]) -> tuple[Step, Step]:
    if len(names) > 2:
        raise InputError(f"cannot compare {len(names)} steps", _USAGE)
    return first.step(names[0]), second.step(names[-1])


def _print_steps(
    before: Step, after: Step, titles: list[str], origins: Sequence[Origin], view: _View
) -> bool:
    found = comparing.diff(before, after)
    if view.json:
        sides = {"before": step_json(before), "after": step_json(after)}
        print_json(sides | diff_json(found, stat=view.stat))
    else:
        page(view.lines(found, titles, origins), view.no_pager)
        if any(step.failed and step.changed and step.index for step in (before, after)):
            note = (
                "a failed pass leaves its IR in generic syntax, where every op reads differently."
            )
            err.print(note_line(note))
    return bool(found)


def _every_step(run: Run, view: _View) -> bool:
    """Print the rewrites of each pass that changed something."""
    history = History(run)
    diffs = (
        (step, history.diff(before, step)) for before, step in pairwise(run.steps) if step.changed
    )
    if view.json:
        steps = [
            {"step": step_json(step)} | diff_json(each, stat=True) for step, each in diffs if each
        ]
        print_json({"same": not steps, "steps": steps})
        return bool(steps)
    lines: list[Text] = []
    for step, each in diffs:
        if each:
            lines += text(), text((step_title(step), "bold cyan"))
            lines += diff_text.summary_lines(each, stat=view.stat)
    page(map(view.paint.line, lines[1:] or [text("No pass changed the IR.")]), view.no_pager)
    return bool(lines)


def _runs(before: Run, after: Run, names: list[str], html: Path | None, view: _View) -> bool:
    def titles(old: Step, new: Step) -> list[str]:
        return [f"{before.path} {step_title(old)}", f"{after.path} {step_title(new)}"]

    if html:
        try:
            write_comparison(before, after, html)
        except OSError as error:
            raise InputError(f"cannot write {html}: {error.strerror}") from None
        err.print(text("report: ", html))
    if names:
        old, new = _named_steps(before, after, names)
        return _print_steps(old, new, titles(old, new), (), view)
    comparison = comparing.compare_runs(before, after)
    if view.json:
        print_json(comparison_json(comparison))
        return bool(comparison)
    lines = list(map(view.paint.line, diff_text.comparison_lines(comparison)))
    if view.stat:
        lines += "", *map(view.paint.line, diff_text.alignment_lines(comparison))
    elif comparison.parting and (steps := comparison.steps_at(comparison.parting)):
        lines += "", *view.lines(comparison.diff(*steps), titles(*steps), ())
    page(lines, view.no_pager)
    return bool(comparison)
