"""Blockers as a compiler would report them: what failed, where, why, and what to run next."""

from collections.abc import Iterator, Sequence
from itertools import starmap
from pathlib import PurePosixPath

from rich.text import Text

from mlirinspect.records.blocker import Blocker
from mlirinspect.records.failure import EXECUTION_STAGE, JIT_STAGE, Kind
from mlirinspect.records.origin import Origin
from mlirinspect.run import Run
from mlirinspect.views.terminal.console import command, text
from mlirinspect.views.terminal.summary import failure_lines, source_lines, stage_lines, status_line
from mlirinspect.views.terminal.values import check_lines, labelled, mismatch_facts
from mlirinspect.wording import counted

_MOST_ROWS = 8
_MOST_CHARS = 240
_VERBS = {Kind.CRASH: "crashes", Kind.TIMEOUT: "hangs", Kind.MEMORY: "exhausts memory in"}


def verdict_lines(
    run: Run, flags: Sequence[str], *, announced: Blocker | None = None, in_full: bool = False
) -> Iterator[Text]:
    """One screen, unless `in_full`. `announced` was printed as soon as it was known."""
    shown = run.blockers if in_full else run.blockers[:1]
    for number, blocker in enumerate(shown):
        if number or not announced:
            yield from culprit_lines(blocker)
        yield from finding_lines(run, blocker)
        yield text()
    if run.failure and not run.blockers:
        yield from failure_lines(run.failure)
        yield text()
    if rest := run.blockers[len(shown) :]:
        yield text((f"{counted(len(rest), 'more blocker')}:", "bold"))
        yield from _rows(rest[:_MOST_ROWS])
        if len(rest) > _MOST_ROWS:
            yield text(
                (f"  and {len(rest) - _MOST_ROWS} more: {command('pin', run.path, *flags)}", "dim")
            )
        yield text()
    for why in run.findings.untried:
        yield text(("flaky: " if run.findings.flaky else "untried: ", "bold yellow"), why)
    yield from stage_lines(run)
    if run.check:
        yield from check_lines(run.check)
    yield status_line(run)
    if following := _next_command(run):
        yield text(("next:   ", "bold"), command(*following, *flags))
    yield text(("report: ", "bold"), run.report)


def culprit_lines(blocker: Blocker) -> Iterator[Text]:
    failure = blocker.failure
    verb = _VERBS.get(failure.kind, "fails in")
    label, what = f"error[{failure.kind}]: ", f"{verb} {failure.pass_name}"
    if failure.kind is Kind.MISMATCH:
        what = "gives wrong values"
    elif failure.stage in (JIT_STAGE, EXECUTION_STAGE):
        what = f"{verb.removesuffix(' in')} as compiled code"
    elif not failure.pass_name:
        label, what = "reduced: ", "is what your test needs"
    yield text((label, "bold red"), (f"{blocker.op} {what}", "bold"))
    if blocker.origins:
        yield from origin_lines(blocker.origins[0])
        names = ", ".join(dict.fromkeys(origin.title for origin in blocker.origins))
        if names != blocker.op:
            yield fact("origin", names)
    if blocker.types:
        yield fact("types", blocker.types)
    if blocker.together_with:
        yield fact("only with", ", ".join(blocker.together_with))
    yield fact("message", failure.brief)


def origin_lines(origin: Origin) -> Iterator[Text]:
    layer = f" in {origin.module}" if origin.module else ""
    if origin.file:
        yield from source_lines(origin.file, origin.line, origin.source, layer)
    elif layer:
        yield text(("  -->", "bold blue"), (layer, "cyan"))


def finding_lines(run: Run, blocker: Blocker) -> Iterator[Text]:
    """What was learnt after the culprit was known."""
    if blocker.count > 1:
        yield fact("places", blocker.count)
    yield from starmap(fact, mismatch_facts(blocker))
    if blocker.fed_by:
        yield fact("fed by", f"{', '.join(blocker.fed_by)}, itself a blocker")
    frames = (frame.partition("(mlir::")[0] for frame in blocker.backtrace[:3])
    yield from starmap(fact, labelled("backtrace", frames))
    yield from starmap(fact, labelled("variants", blocker.explanation[:3]))
    if blocker.other_pipelines:
        yield fact("pipelines", ", ".join(map(" ".join, blocker.elsewhere.items())))
    if blocker.repro:
        others = [PurePosixPath(file.path).name for file in blocker.files if file.role != "repro"]
        beside = f" (with {', '.join(others)})" if others else ""
        yield fact("repro", run.path / blocker.repro, limit=None) + text((beside, "dim"))
    for note in blocker.notes:
        yield fact("note", note)


def fact(label: str, value: object, limit: int | None = _MOST_CHARS) -> Text:
    shown = str(value)
    if limit and len(shown) > limit:
        shown = shown[:limit] + "…"
    return text((f"{label:>11} {'=' if label else ' '} ", "bold blue"), shown)


def _rows(blockers: tuple[Blocker, ...]) -> Iterator[Text]:
    width = max(len(blocker.op) for blocker in blockers)
    for blocker in blockers:
        origin = blocker.origins[0] if blocker.origins else None
        where = f"{PurePosixPath(origin.position).name}  " if origin and origin.file else ""
        yield text(
            f"{blocker.count:>5} x ",
            (f"{blocker.op:<{width}}  ", "bold"),
            where,
            (f"{blocker.kind} in {blocker.pass_name or blocker.failure.stage}", "dim"),
        )


def _next_command(run: Run) -> tuple[object, ...] | None:
    if not run.failure or not run.failure.pass_name or run.failure.kind is Kind.MISMATCH:
        return None
    if not run.blockers:
        return None if run.findings.untried else ("pin", run.path)
    for name in run.blockers[0].other_pipelines:
        if all(blocker.other_pipelines.get(name) for blocker in run.blockers):
            return "lower", run.path, "--pipeline", name
    if run.blockers[0].debug_commands:
        return "replay", run.path, "--debugger", "gdb"
    return "bisect", run.path
