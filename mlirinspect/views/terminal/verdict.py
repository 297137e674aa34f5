"""Blockers as a compiler would report them: what failed, where, why, and what to run next."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePosixPath

from rich.text import Text

from mlirinspect.records.blocker import Blocker
from mlirinspect.records.findings import Findings
from mlirinspect.records.origin import Origin
from mlirinspect.records.workaround import Fix
from mlirinspect.run import Run
from mlirinspect.views.facts import Fact, blocker_title, culprit_facts, finding_facts
from mlirinspect.views.next_step import next_and_fix, with_toolchain
from mlirinspect.views.quantisation import float_lines
from mlirinspect.views.root_causes import descriptions, heading
from mlirinspect.views.terminal.console import command, note_line, text
from mlirinspect.views.terminal.summary import (
    check_lines,
    failure_lines,
    source_lines,
    stage_lines,
    status_line,
)
from mlirinspect.views.upstream_facts import cited_lines
from mlirinspect.views.workarounds import (
    fix_notes,
    unfixed_facts,
    unfixed_title,
    workaround_facts,
    workaround_title,
)
from mlirinspect.wording import counted, in_layer

_MOST_ROWS = 8
_MOST_CHARS = 240


def verdict_lines(
    run: Run,
    flags: Sequence[str],
    *,
    announced: Blocker | None = None,
    in_full: bool = False,
    fix: Sequence[str] | None = None,
    typed: Sequence[str] | None = None,
) -> Iterator[Text]:
    """Fit the verdict on one screen, unless `in_full`. `announced` was printed already."""
    if run.fix:
        yield from workaround_lines(run.fix)
    if not announced:
        yield from root_cause_lines(run.findings)
    shown = run.blockers if in_full else run.blockers[:1]
    for number, blocker in enumerate(shown):
        if number or not announced:
            yield from culprit_lines(blocker)
        yield from finding_lines(run, blocker)
        yield text()
        if announced and not number:
            yield from root_cause_lines(run.findings)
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
    for number, line in enumerate(float_lines(run)):
        yield text(("           " if number else "quantised: ", "bold"), line)
    if run.check:
        yield from check_lines(run.check, run.path)
    if run.fix:
        yield from map(note_line, fix_notes(run.fix))
    yield status_line(run)
    if run.fix and run.fix.script:
        yield text(("script: ", "bold"), run.path / run.fix.script)
    following, fix = next_and_fix(run, typed, fix)
    if following:
        yield text(("next:   ", "bold"), command(*with_toolchain(following, flags)))
    if fix:
        yield text(
            ("try:    ", "bold"),
            command(*with_toolchain(fix, flags)),
            ("  # looks for workarounds", "dim"),
        )
    if not run.manifest.reached or run.report.exists():
        yield text(("report: ", "bold"), run.report)


def verdict_with_notes(run: Run) -> Text:
    """Give the verdict whole, for a reader who has not seen the notes go by."""
    return Text("\n").join([*map(note_line, run.notes), *verdict_lines(run, ())])


def root_cause_lines(findings: Findings) -> Iterator[Text]:
    if not (lines := descriptions(findings)):
        return
    title = f"{heading(findings)}:", "bold red"
    if len(lines) == 1:
        yield text(title, (f" {lines[0]}", "bold"))
    else:
        yield text(title)
        yield from (text((f"  - {line}", "bold")) for line in lines)
    yield text()


def workaround_lines(fix: Fix) -> Iterator[Text]:
    done = [(workaround_title(w), w.places, workaround_facts(w), "green") for w in fix.workarounds]
    left = [(unfixed_title(u), u.places, unfixed_facts(u), "red") for u in fix.unfixed]
    for title, places, facts, colour in (*done, *left[:_MOST_ROWS]):
        yield text((f"{title.label}: ", f"bold {colour}"), (str(title), "bold"))
        for place in places[:1]:
            yield from source_lines(place.file, place.line, place.source, in_layer(place.module))
        yield from fact_lines(facts)
        yield text()
    if hidden := left[_MOST_ROWS:]:
        yield text((f"and {counted(len(hidden), 'more call')} not fixed: see the report", "dim"))


def culprit_lines(blocker: Blocker) -> Iterator[Text]:
    title = blocker_title(blocker)
    yield text((f"{title.label}: ", "bold red"), (str(title), "bold"))
    for origin in blocker.origins[:1]:
        yield from origin_lines(origin)
    yield from fact_lines([*culprit_facts(blocker), Fact("message", (blocker.failure.brief,))])


def origin_lines(origin: Origin) -> Iterator[Text]:
    layer = in_layer(origin.module)
    if origin.file:
        yield from source_lines(origin.file, origin.line, origin.source, layer)
    elif layer:
        yield text(("  -->", "bold blue"), (layer, "cyan"))


def finding_lines(run: Run, blocker: Blocker) -> Iterator[Text]:
    """Describe what was learnt after the culprit was known."""
    frames = tuple(frame.partition("(mlir::")[0] for frame in blocker.backtrace[:3])
    yield from fact_lines([Fact("backtrace", frames), *finding_facts(blocker)])
    for first in cited_lines(blocker.reasons, blocker.upstream)[:1]:
        yield text(_label("permalink"), (first.url, "dim"))
    if blocker.repro:
        others = [PurePosixPath(file.path).name for file in blocker.files if file.role != "repro"]
        beside = f" (with {', '.join(others)})" if others else ""
        yield text(_label("repro"), run.path / blocker.repro, (beside, "dim"))


def fact_lines(facts: Iterable[Fact]) -> Iterator[Text]:
    for fact in facts:
        for number, line in enumerate(fact.lines[:_MOST_ROWS]):
            shown = line if len(line) <= _MOST_CHARS else line[:_MOST_CHARS] + "…"
            yield text(_label("" if number else fact.label), shown)


def _label(label: str) -> tuple[str, str]:
    return f"{label:>11} {'=' if label else ' '} ", "bold blue"


def _rows(blockers: tuple[Blocker, ...]) -> Iterator[Text]:
    width = max(len(blocker.title) for blocker in blockers)
    for blocker in blockers:
        origin = blocker.origins[0] if blocker.origins else None
        where = f"{PurePosixPath(origin.position).name}  " if origin and origin.file else ""
        yield text(
            f"{blocker.count:>5} x ",
            (f"{blocker.title:<{width}}  ", "bold"),
            where,
            (f"{blocker.kind} in {blocker.pass_name or blocker.failure.stage}", "dim"),
        )
