"""What the IR view and the lineage view can show: the steps, and the diffs between them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from mlirinspect.compare import Diff, History, summarise
from mlirinspect.failure import Diagnostic, headline
from mlirinspect.ir.listing import Listing, Origins
from mlirinspect.origin import ids_in
from mlirinspect.report.blobs import Blobs
from mlirinspect.report.packing import Json, pack_diff, pack_snapshot
from mlirinspect.report.privacy import Censor
from mlirinspect.report.stages import is_quiet
from mlirinspect.report.wording import counted, duration
from mlirinspect.run import Run, Step

_LONGEST_DETAIL = 4000
_OP_IN_MESSAGE = re.compile(r"""['"](\w+\.[\w.]+)['"]""")


@dataclass(frozen=True)
class Base:
    """An earlier snapshot that a step can be compared with."""

    id: int
    label: str
    snapshot: Json
    diff: str


@dataclass(frozen=True)
class Note:
    severity: str
    headline: str
    detail: str
    line: int | None


@dataclass
class Entry:
    """An item in the IR view's list. step-view.js reads these fields."""

    id: int
    number: int
    stage: str
    title: str
    pass_text: str
    facts: str
    file: str
    snapshot: Json
    failed: bool
    quiet: bool
    growth: int = 0
    opens_as_diff: bool = False
    bases: list[Base] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)


def entry_of(step: Step, snapshot: Json, censor: Censor) -> Entry:
    facts = [f"step {step.index}", counted(step.ops, "op")]
    if step.pass_name and step.seconds:
        facts.append(duration(step.seconds))
    return Entry(
        id=step.index,
        number=step.index,
        stage=step.stage,
        title=censor(step.title),
        pass_text=censor(step.pass_text or "") if step.pass_text != step.title else "",
        facts=" · ".join(facts),
        file=f"{step.index}-{censor(step.title)}{step.suffix}",
        snapshot=snapshot,
        failed=step.failed,
        quiet=is_quiet(step),
    )


def notes_of(
    step: Step, listing: Listing, origins: Sequence[Origins], censor: Censor
) -> list[Note]:
    notes = []
    for each in step.diagnostics:
        brief = headline(each.message)
        detail = "\n".join([each.message] * (each.message != brief) + list(each.notes))
        line = _line_of(each, listing, origins)
        notes.append(Note(each.severity, censor(brief), censor(detail)[:_LONGEST_DETAIL], line))
    return notes


def _line_of(diagnostic: Diagnostic, listing: Listing, origins: Sequence[Origins]) -> int | None:
    """The op that has the diagnostic's origin; among several, the one that it names."""
    ids = set(ids_in(diagnostic.location))
    named = _OP_IN_MESSAGE.search(diagnostic.message)
    name = named[1] if named else None
    if not ids:
        is_alone = name and listing.op_counts.get(name) == 1
        return listing.ops.index(name) if is_alone else None
    lines = [at for at, op in enumerate(listing.ops) if op and not ids.isdisjoint(origins[at])]
    return next((at for at in lines if listing.ops[at] == name), lines[-1] if lines else None)


class StepIndex:
    """Packs every step of a run. It goes through them in order, so each is read once."""

    def __init__(self, run: Run, blobs: Blobs, censor: Censor) -> None:
        self.entries: list[Entry] = []
        self.gists: dict[int, str] = {}
        """By step, its commonest rewrite."""
        self._run, self._blobs, self._censor = run, blobs, censor
        self._history = History(run)
        self._snapshots: dict[str, Json] = {}
        self._stage_ends: list[tuple[Step, Listing]] = []
        for step in run.steps:
            self._add(step)

    def _add(self, step: Step) -> None:
        listing, origins = self._history.listing(step), self._history.origins(step)
        if step.snapshot not in self._snapshots:
            self._snapshots[step.snapshot] = pack_snapshot(self._blobs, listing, origins)
        entry = entry_of(step, self._snapshots[step.snapshot], self._censor)
        entry.notes = notes_of(step, listing, origins, self._censor)
        entry.remarks = _remarks(step)
        self.entries.append(entry)

        if step.index and step.changed:
            previous = self._run.steps[step.index - 1]
            entry.growth = step.ops - previous.ops
            diff = self._history.diff(previous, step)
            self.gists[step.index] = self._compare(entry, previous, "the step before", diff)
            # Broken IR is printed in generic form, and a translation is another language.
            is_alike = not step.failed and diff.before.syntax is listing.syntax
            entry.opens_as_diff = is_alike and bool(diff)
        later = self._run.steps[step.index + 1 : step.index + 2]
        if not later or later[0].stage != step.stage:
            self._compare_stages(entry, step, listing)

    def _compare_stages(self, entry: Entry, step: Step, listing: Listing) -> None:
        for earlier, its_listing in reversed(self._stage_ends):
            label = f"{earlier.stage} (step {earlier.index})"
            if entry.bases and entry.bases[0].id == earlier.index:
                continue
            self._compare(entry, earlier, label, Diff(its_listing, listing))
        self._stage_ends.append((step, listing))

    def _compare(self, entry: Entry, earlier: Step, label: str, diff: Diff) -> str:
        """Offer a diff in the entry, and return its gist."""
        rewrites = summarise(diff).rewrites
        packed = pack_diff(self._blobs, diff, rewrites)
        entry.bases.append(Base(earlier.index, label, self._snapshots[earlier.snapshot], packed))
        if not rewrites:
            return "" if diff else "only names, locations or the order of constants"
        return rewrites[0].title.replace(" x ", "\N{MULTIPLICATION SIGN} ", 1).replace("->", "→")


def _remarks(step: Step) -> list[str]:
    remarks = []
    if step.diagnostics_dropped:
        remarks.append(f"The run did not keep {counted(step.diagnostics_dropped, 'more message')}.")
    if step.failed and step.index:
        what = "the broken IR that it left" if step.changed else "the IR that went in"
        remarks.append(f"The pass failed. This is {what}.")
    elif not step.changed:
        remarks.append("The pass changed nothing.")
    return remarks
