"""Renders the difference between two runs as one page."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from mlirinspect.compare import Diff, History, RunComparison, StepPair, summarise
from mlirinspect.compare.runs import same_origins
from mlirinspect.ir.lines.listing import Listing
from mlirinspect.run import Run, Step
from mlirinspect.views.html.environment import environment, write_page
from mlirinspect.views.html.privacy import Censor
from mlirinspect.views.html.stages import stages_of
from mlirinspect.views.html.steps.blobs import Blobs
from mlirinspect.views.html.steps.entries import (
    Base,
    Caption,
    Entry,
    entry_of,
    notes_of,
    remarks_of,
)
from mlirinspect.views.html.steps.packing import Json, pack_diff, pack_snapshot
from mlirinspect.wording import counted


@dataclass(frozen=True)
class _RunStep:
    run: str
    """The run is "first" or "second"."""
    step: Step

    @property
    def label(self) -> str:
        return f"step {self.step.index} of the {self.run} run"

    def __str__(self) -> str:
        return f"{self.run} run: step {self.step.index}, {counted(self.step.ops, 'op')}"


def write_comparison(before: Run, after: Run, file: Path) -> Path:
    """Write a page on two runs, with the diff at each step where they differ."""
    comparison = RunComparison(before, after)
    censor, blobs = Censor.of(before, after), Blobs()
    entries = list(_PairPacker(comparison, blobs, censor).entries())
    template = environment(censor).get_template("comparison.html.j2")
    write_page(
        file,
        template,
        comparison=comparison,
        sides={"First run": (before, stages_of(before)), "Second run": (after, stages_of(after))},
        views={"overview": "Overview"} | ({"ir": "Diffs"} if entries else {}),
        outcomes=[_outcome(pair) for pair in comparison.pairs],
        linked={entry.id for entry in entries},
        index={
            "steps": msgspec.to_builtins(entries),
            "first_step": entries[0].id if entries else None,
            "provenance": None,
        },
        blobs=blobs.finish(),
    )
    return file


def _outcome(pair: StepPair) -> str:
    """A pass that one run lacks is never alike, even if it changed nothing."""
    if pair.before and pair.after:
        return "alike" if pair.same else "differs"
    return "only in the first" if pair.before else "only in the second"


class _PairPacker:
    """The packer makes an entry for each pair of steps that differs. Its id is its position."""

    def __init__(self, comparison: RunComparison, blobs: Blobs, censor: Censor) -> None:
        self._comparison, self._blobs, self._censor = comparison, blobs, censor
        self._histories = {"first": History(comparison.before), "second": History(comparison.after)}
        self._shares_origins = same_origins(comparison.before, comparison.after)
        self._snapshots: dict[str, Json] = {}
        self._diffs: dict[tuple[str, str], str] = {}

    def entries(self) -> Iterator[Entry]:
        for position, pair in enumerate(self._comparison.pairs):
            if not pair.same and (latest := self._comparison.steps_at(pair)):
                before, after = _RunStep("first", latest[0]), _RunStep("second", latest[1])
                if pair.before and pair.after:
                    entry = self._of_both(before, after)
                else:
                    entry = self._of_one(*((before, after) if pair.before else (after, before)))
                entry.id, entry.changed, entry.opens_as_diff = position, True, True
                entry.numbers = {
                    "first": pair.before.index if pair.before else None,
                    "second": pair.after.index if pair.after else None,
                }
                yield entry

    def _of_both(self, before: _RunStep, after: _RunStep) -> Entry:
        failed = [each.run for each in (before, after) if each.step.failed]
        entry = self._entry(after)
        entry.failed = bool(failed)
        entry.quiet = not failed and (before.step.snapshot, after.step.snapshot) in self._diffs
        entry.facts = f"{before} · {after}"
        entry.remarks = [f"The {run} run fails at this step." for run in failed]
        entry.bases = [self._base(0, before, after, before.label)]
        return entry

    def _of_one(self, own: _RunStep, other: _RunStep) -> Entry:
        """Make the entry of a pass of one run. It shows what the pass did in that run."""
        step, alone = own.step, f"Only the {own.run} run has this step."
        entry = self._entry(own)
        entry.facts = str(own)
        entry.remarks = [alone, *remarks_of(self._histories[own.run].run, step)]
        if step.changed and step.index:
            previous = _RunStep(own.run, self._histories[own.run].run.steps[step.index - 1])
            entry.facts = f"{own.label} · {previous.step.ops:,} → {counted(step.ops, 'op')}"
            entry.bases.append(self._base(0, previous, own, "the step before"))
        remark = f"{alone} On the left is the latest IR of the {other.run} run."
        caption = Caption(entry.title, f"{other} · {own}", [remark])
        entry.bases.append(replace(self._base(1, other, own, other.label), caption=caption))
        return entry

    def _entry(self, shown: _RunStep) -> Entry:
        entry = entry_of(shown.step, self._snapshot(shown), self._censor)
        if shown.step.diagnostics:
            listing = self._listing(shown)
            entry.notes = notes_of(shown.step, listing, listing.origins, self._censor)
        return entry

    def _base(self, id_: int, left: _RunStep, right: _RunStep, label: str) -> Base:
        key = left.step.snapshot, right.step.snapshot
        if key not in self._diffs:
            by_origin = self._shares_origins or left.run == right.run
            diff = Diff(self._listing(left), self._listing(right), by_origin=by_origin)
            self._diffs[key] = pack_diff(self._blobs, diff, summarise(diff).rewrites)
        return Base(id_, label, self._snapshot(left), self._diffs[key])

    def _snapshot(self, shown: _RunStep) -> Json:
        name = shown.step.snapshot
        if name not in self._snapshots:
            listing = self._listing(shown)
            # The scripts set lines side by side by their origins, which must mean the same ops.
            origins = listing.origins if self._shares_origins else ()
            self._snapshots[name] = pack_snapshot(self._blobs, listing, origins)
        return self._snapshots[name]

    def _listing(self, shown: _RunStep) -> Listing:
        return self._histories[shown.run].listing(shown.step)
