"""A run in a few lines: its stages, its outputs, and how it ended."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from rich.text import Text

from mlirinspect.records.failure import Failure, Kind
from mlirinspect.records.values import Check
from mlirinspect.run import Run
from mlirinspect.views.checks import counterexample, tried_on
from mlirinspect.views.facts import outcome
from mlirinspect.views.terminal.console import note_line, stage_width, text
from mlirinspect.wording import counted

_MOST_OUTPUTS = 12


def stage_lines(run: Run) -> Iterator[Text]:
    reached, plan = [], run.manifest.plan
    width = stage_width(plan.stage_names if plan else ())
    for stage, group in groupby(run.steps, lambda step: step.stage):
        steps = list(group)
        passes = [step for step in steps if step.pass_name]
        reached.append(stage)
        if steps[-1].failed:
            what = f"failed at step {steps[-1].index}, {steps[-1].title}"
            if run.failure and run.failure.kind is Kind.LEFTOVER:
                what = f"ops are left over at its last step, {steps[-1].index}"
            yield text(("  ✗ ", "bold red"), f"{stage:<{width}}", (what, "red"))
            continue
        work = f"{counted(len(passes), 'pass'):>10} {sum(s.seconds for s in passes):6.2f} s"
        size = f"{stage:<{width}}{counted(steps[-1].ops, 'op'):>11}"
        yield text(("  ✓ ", "green"), size, (f"  {work if passes else '    source'}", "dim"))
    for planned in plan.stages if plan else ():
        if planned.name not in reached and planned.passes:
            yield text((f"  · {planned.name:<{width}}not reached", "dim"))


def check_lines(check: Check, folder: Path) -> Iterator[Text]:
    """Yield a line for each output. Of many, those that are wrong are shown first."""
    shown = check.outputs
    if len(shown) > _MOST_OUTPUTS:
        shown = tuple(sorted(shown, key=lambda each: each.matches)[:_MOST_OUTPUTS])
    for output in shown:
        mark = ("  ✓ ", "green") if output.matches else ("  ✗ ", "bold red")
        tolerance = f"  (rtol {output.rtol:g}, atol {output.atol:g})"
        limits = (tolerance if output.rtol or output.atol else "", "dim")
        yield text(mark, f"{output.name:<13} {output.expected_type} {output.summary}", limits)
    if hidden := len(check.outputs) - len(shown):
        yield text((f"    and {hidden} more outputs", "dim"))
    if check.counterexample:
        yield text(
            ("wrong on: ", "bold"),
            counterexample(check),
            (f" ({folder / check.counterexample})", "dim"),
        )
        yield text(("          If the model never gets such values, say so with --range.", "dim"))
    elif tried := tried_on(check):
        yield text(("tried: ", "bold"), tried)
    for note in check.notes:
        yield note_line(note)


def status_line(run: Run) -> Text:
    said = outcome(run)
    colour = {"failed": "red", "incomplete": "yellow", "unproved": "yellow"}.get(
        said.label, "green"
    )
    return text((f"{said.label}: ", f"bold {colour}"), str(said))


def failure_lines(failure: Failure) -> Iterator[Text]:
    """Describe a failure that has no culprit op."""
    yield text((f"error[{failure.kind}]: ", "bold red"), (failure.brief[:500], "bold"))
    for frame in failure.frames[:1]:
        yield from source_lines(frame.file, frame.line, frame.source)
    for frame in failure.frames[1:4]:
        yield text((f"      called from {frame.file}:{frame.line}", "dim"))
    for line in [line for line in failure.detail.splitlines() if line.strip()][:4]:
        yield text((f"  {line[:200]}", "dim"))


def source_lines(file: str, line: int | None, source: str, context: str = "") -> Iterator[Text]:
    yield text(("  --> ", "bold blue"), f"{file}:{line}", (context, "cyan"))
    if source:
        yield text((f"{line:>5} | ", "bold blue"), source[:160])
