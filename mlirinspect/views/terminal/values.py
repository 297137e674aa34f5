"""What a check found, as lines of text."""

from collections.abc import Iterable, Iterator

from rich.text import Text

from mlirinspect.records.blocker import Blocker, Check
from mlirinspect.views.terminal.console import note_line, text

_MOST_OUTPUTS = 12


def check_lines(check: Check) -> Iterator[Text]:
    """A line for each output; of many, for those that are wrong first."""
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
    for note in check.notes:
        yield note_line(note)


def mismatch_facts(blocker: Blocker) -> Iterator[tuple[str, str]]:
    """Each with its label, or with none if it goes on from the one before."""
    mismatch, failure = blocker.mismatch, blocker.failure
    if not mismatch:
        return
    yield from labelled("values", mismatch.values.worst)
    if later := mismatch.magnified_by:
        yield "grows in", f"{later.title} at {later.position}; until then the error is small"
    if len(mismatch.stages) == 1:
        stage = f"{failure.stage}, in {failure.pass_name or 'a pass that is undetermined'}"
    else:
        stage = f"undetermined: one of {', '.join(mismatch.stages)}"
    yield from labelled("stage", [stage, *mismatch.evidence])


def labelled(label: str, lines: Iterable[str]) -> Iterator[tuple[str, str]]:
    return (("" if index else label, line) for index, line in enumerate(lines))
