"""A run in a few lines: its stages, and how it ended."""

from collections.abc import Iterator
from itertools import groupby

from rich.text import Text

from mlirinspect.records.failure import Failure, Kind
from mlirinspect.records.pipeline import LOG_STAGE
from mlirinspect.run import Run
from mlirinspect.views.terminal.console import text
from mlirinspect.wording import counted


def stage_lines(run: Run) -> Iterator[Text]:
    reached = []
    for stage, group in groupby(run.steps, lambda step: step.stage):
        steps = list(group)
        passes = [step for step in steps if step.pass_name]
        reached.append(stage)
        if steps[-1].failed:
            what = f"failed at step {steps[-1].index}, {steps[-1].title}"
            yield text(("  ✗ ", "bold red"), f"{stage:<14}", (what, "red"))
            continue
        work = f"{counted(len(passes), 'pass'):>10} {sum(s.seconds for s in passes):6.2f} s"
        size = f"{stage:<14}{counted(steps[-1].ops, 'op'):>11}"
        yield text(("  ✓ ", "green"), size, (f"  {work if passes else '    source'}", "dim"))
    for planned in run.manifest.plan.stages if run.manifest.plan else ():
        if planned.name not in reached and planned.passes:
            yield text((f"  · {planned.name:<14}not reached", "dim"))


def status_line(run: Run) -> Text:
    if run.status == "incomplete":
        last = f"after step {run.steps[-1].index}" if run.steps else "before its first step"
        return text(
            ("incomplete: ", "bold yellow"), f"the lowering of {run.name} was cut short {last}"
        )
    if run.check and run.failure:
        wrong = run.failure.kind is Kind.MISMATCH
        what = "does not match PyTorch" if wrong else f"lowers, but {run.failure.message}"
        return text(("failed: ", "bold red"), f"{run.name} {what}")
    if run.check:
        return text(("matched: ", "bold green"), f"{run.name} agrees with PyTorch")
    if run.failure:
        where = f" in {run.failure.pass_name}" if run.failure.pass_name else ""
        return text(("failed: ", "bold red"), f"{run.name} stops{where} ({run.failure.kind})")
    stage = run.steps[-1].stage if run.steps else ""
    steps = counted(len(run.steps), "step")
    what = f"has {steps} and no failure" if stage == LOG_STAGE else f"reaches {stage} in {steps}"
    return text(("lowered: ", "bold green"), f"{run.name} {what}")


def failure_lines(failure: Failure) -> Iterator[Text]:
    """A failure that has no culprit op."""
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
