"""A sweep as terminal text, and as JSON. Fields may be added, never renamed or removed."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from rich.text import Text

from mlirinspect.run import format
from mlirinspect.sweeps import Change, FixResult, RankedBlocker, Result, Sweep
from mlirinspect.views.terminal.console import note_line, text
from mlirinspect.wording import counted

_MOST_ROWS = 10
_MOST_REASONS = 2
_MOST_CHARS = 140
_MARKS = {
    "lowered": ("✓", "green"),
    "failed": ("✗", "bold red"),
    "unproved": ("?", "bold yellow"),
    "error": ("!", "bold yellow"),
}
_STYLES = {"regression": "bold red", "fix": "bold green"}


def result_line(result: Result) -> Text:
    name = f" {result.model} ({result.pipeline}) "
    said = "; ".join(
        filter(None, (_clipped(result.summary), result.fix.summary if result.fix else ""))
    )
    return text("  ", _MARKS[result.status], name, (said, "dim"))


def sweep_lines(sweep: Sweep) -> Iterator[Text]:
    if sweep.blockers:
        yield text(("blocks unblocks  blocker", "bold"))
        for blocker in sweep.blockers[:_MOST_ROWS]:
            yield _blocker_line(blocker)
            for reason in blocker.reasons[:_MOST_REASONS]:
                yield text((f"{'':19}{_clipped(reason)}", "dim"))
            for line in blocker.cpp_lines[:_MOST_REASONS]:
                yield text((f"{'':19}{_clipped(line)}", "cyan"))
        yield from _rest(sweep.blockers)
        yield from map(note_line, sweep.checkout_caveats)
        yield text()
    yield from _listed("not tried", [each for each in sweep.results if each.error])
    yield from _listed("wrong values", [each for each in sweep.results if each.has_wrong_values])
    yield from _listed("unproved", [each for each in sweep.results if each.unproved])
    if tried := [each for each in sweep.results if each.fix and each.fix.summary]:
        yield from (_fix_line(sweep, each) for each in tried[:_MOST_ROWS])
        yield from _rest(tried)
        yield text()
    if sweep.changes:
        others = sweep.changes[len(sweep.regressions) :]
        yield from map(_change_line, (*sweep.regressions, *others[:_MOST_ROWS]))
        yield from _rest(others)
        yield text()
    yield _status_line(sweep)
    yield text(("index: ", "bold"), sweep.index)


def _listed(label: str, results: Sequence[Result]) -> Iterator[Text]:
    for each in results[:_MOST_ROWS]:
        said = f"{each.model} ({each.pipeline}): {each.summary}"
        yield text((f"{label}: ", _MARKS[each.status][1]), said)
    yield from _rest(results)
    if results:
        yield text()


def _blocker_line(blocker: RankedBlocker) -> Text:
    cause = blocker.cause
    how = f"  {cause.kind} in {cause.pass_name}" if cause.pass_name else ""
    conditions = f" ({', '.join(cause.conditions)})" if cause.conditions else ""
    counts = f"{len(blocker.blocks):>6} {len(blocker.unblocks):>8}  "
    return text(counts, (_clipped(cause.title), "bold"), (how + conditions, "dim"))


def _fix_line(sweep: Sweep, result: Result) -> Text:
    fix = result.fix
    assert fix
    is_fixed, script = fix.status == "fixed", _script_of(sweep, fix)
    label = ("worked around: ", "bold green") if is_fixed else ("not fixed: ", "bold yellow")
    where = f"  {script}" if is_fixed and script else ""
    return text(label, f"{result.model} ({result.pipeline}): {fix.summary}", (where, "dim"))


def _script_of(sweep: Sweep, fix: FixResult) -> str | None:
    return str(sweep.path / fix.folder / fix.script) if fix.folder and fix.script else None


def _change_line(change: Change) -> Text:
    verdict = (f"{change.verdict}: ", _STYLES.get(change.verdict, "bold"))
    return text(verdict, f"{change.model} ({change.pipeline}) {change.summary}")


def _status_line(sweep: Sweep) -> Text:
    runs = counted(len(sweep.results), "run")
    summary = f"{sweep.counts['lowered']:,} of {runs} {sweep.achievement}"
    if any(each.fix for each in sweep.results):
        summary += f", and {len(sweep.worked_around):,} more with workarounds"
    if sweep.record.baseline is not None:
        summary += f"; {counted(len(sweep.regressions), 'regression')}, {len(sweep.fixes)} fixed"
    return text(("passed: ", "bold green") if sweep.passed else ("failed: ", "bold red"), summary)


def _rest(rows: Sequence[object]) -> Iterator[Text]:
    if len(rows) > _MOST_ROWS:
        yield text((f"  and {len(rows) - _MOST_ROWS:,} more in the index", "dim"))


def _clipped(words: str) -> str:
    return words if len(words) <= _MOST_CHARS else words[:_MOST_CHARS] + "…"


def sweep_json(sweep: Sweep) -> dict[str, Any]:
    """Give all that sweep.json holds and more, so that the result can serve as a baseline too."""
    return {
        "status": sweep.status,
        "passed": sweep.passed,
        "sweep": str(sweep.path),
        "index": str(sweep.index),
        "counts": sweep.counts,
        **msgspec.to_builtins(sweep.record),
        "results": [_result_json(sweep, each) for each in sweep.results],
        "blockers": [_blocker_json(sweep, each) for each in sweep.blockers],
    }


def _result_json(sweep: Sweep, result: Result) -> dict[str, Any]:
    run = sweep.path / result.folder if result.folder else None
    paths = {"run": run and str(run), "report": run and str(run / format.REPORT)}
    return {**msgspec.to_builtins(result), **paths}


def _blocker_json(sweep: Sweep, blocker: RankedBlocker) -> dict[str, Any]:
    shown = blocker.cause
    folder = next(result.folder for result, cause in blocker.occurrences if cause is shown)
    return {
        **msgspec.to_builtins(shown),
        "count": blocker.places,
        "repro": str(sweep.path / folder / shown.repro) if folder and shown.repro else None,
        "blocks": blocker.blocks,
        "unblocks": blocker.unblocks,
        "pipelines": blocker.pipelines,
        "cpp_lines": blocker.cpp_lines,
    }
