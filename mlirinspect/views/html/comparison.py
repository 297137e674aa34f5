"""Renders the difference between two runs as one page."""

from pathlib import Path

import msgspec

from mlirinspect.compare import RunComparison, summarise
from mlirinspect.ir.lines.listing import Listing
from mlirinspect.run import Run, Step
from mlirinspect.views.html.blobs import Blobs
from mlirinspect.views.html.entries import Base, Entry, entry_of, notes_of
from mlirinspect.views.html.environment import environment, write_page
from mlirinspect.views.html.packing import Json, pack_diff, pack_snapshot
from mlirinspect.views.html.privacy import Censor
from mlirinspect.views.html.stages import stages_of
from mlirinspect.wording import counted


def write_comparison(before: Run, after: Run, file: Path) -> Path:
    """Write a page on where two runs part, with the diff at each step where they differ."""
    comparison = RunComparison(before, after)
    censor, blobs = Censor.of(before, after), Blobs()
    entries = _entries(comparison, blobs, censor)
    template = environment(censor).get_template("comparison.html.j2")
    write_page(
        file,
        template,
        comparison=comparison,
        sides={"Before": (before, stages_of(before)), "After": (after, stages_of(after))},
        views={"overview": "Overview"} | ({"ir": "Diffs"} if entries else {}),
        linked={entry.id for entry in entries},
        index={
            "steps": msgspec.to_builtins(entries),
            "first_step": entries[0].id if entries else None,
            "provenance": None,
        },
        blobs=blobs.finish(),
    )
    return file


def _entries(comparison: RunComparison, blobs: Blobs, censor: Censor) -> list[Entry]:
    """One for each pair of steps that differs, with the pair's position as its id."""
    snapshots: dict[str, Json] = {}
    diffs: dict[tuple[str, str], str] = {}

    def packed(step: Step, listing: Listing) -> Json:
        if step.snapshot not in snapshots:
            snapshots[step.snapshot] = pack_snapshot(blobs, listing)
        return snapshots[step.snapshot]

    entries = []
    for position, pair in enumerate(comparison.pairs):
        steps = None if pair.same else comparison.steps_at(pair)
        if steps is None:
            continue
        old, new = steps
        key = old.snapshot, new.snapshot
        failed = any(step and step.failed for step in (pair.before, pair.after))
        is_repeat = key in diffs and not failed
        if not is_repeat:
            diff = comparison.diff(old, new)
            diffs[key] = pack_diff(blobs, diff, summarise(diff).rewrites)
            packed(old, diff.before), packed(new, diff.after)
        entry = entry_of(pair.step, snapshots[new.snapshot], censor)
        entry.id, entry.quiet, entry.failed = position, is_repeat, failed
        entry.growth, entry.opens_as_diff = new.ops - old.ops, True
        entry.facts = f"{old.ops:,} → {counted(new.ops, 'op')}"
        label = f"step {old.index} of the run before"
        entry.bases = [Base(old.index, label, snapshots[old.snapshot], diffs[key])]
        if pair.after and not is_repeat:
            entry.notes = notes_of(new, diff.after, diff.after.origins, censor)
        entry.remarks = _remarks(pair.before, pair.after)
        entries.append(entry)
    return entries


def _remarks(before: Step | None, after: Step | None) -> list[str]:
    remarks = []
    for side, step in (("before", before), ("after", after)):
        if step is None:
            remarks.append(f"The run {side} did not run this pass; its side is its latest IR.")
        elif step.failed:
            remarks.append(f"This pass failed in the run {side}.")
    return remarks
