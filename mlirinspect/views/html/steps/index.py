"""Packs what the IR view and the lineage view show: the steps, and the diffs between them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from markupsafe import Markup

from mlirinspect.compare import Diff, History, summarise
from mlirinspect.ir.lines.listing import Listing, Origins
from mlirinspect.run import Run, Step
from mlirinspect.views.html.privacy import Censor
from mlirinspect.views.html.stages import leaves_ops
from mlirinspect.views.html.steps.blobs import Blobs
from mlirinspect.views.html.steps.entries import (
    Base,
    Caption,
    Entry,
    entry_of,
    notes_of,
    remarks_of,
)
from mlirinspect.views.html.steps.packing import Json, pack_diff, pack_provenance, pack_snapshot
from mlirinspect.wording import counted

_MOST_CHARACTERS = 256 << 20
"""With more distinct IR, a page takes minutes to write and is too large to pass around."""
_ALWAYS_KEPT = 2
"""The last two steps are always kept: the one that failed, and what went into it."""


@dataclass(frozen=True)
class PackedSteps:
    entries: list[Entry]
    gists: dict[int, str]
    """A step's gist is its commonest rewrite."""
    provenance: str | None
    model: str | None
    unpacked: dict[int, int]
    """The origin of an op that only unpacks a result maps to that of the op that made it."""
    blobs: dict[str, Markup]


def pack_steps(views: Iterable[Run]) -> PackedSteps:
    """`views` is one run, or the same run opened again and again as it gains steps."""
    views = iter(views)
    packer = _StepPacker(next(views))
    for run in views:
        packer.catch_up(run)
    return packer.finish()


class _StepPacker:
    """The packer goes through the steps in order, so that each snapshot is read once."""

    def __init__(self, run: Run) -> None:
        self._history, self._blobs = History(run), Blobs()
        self._censor = Censor.of(run)
        self._provenance = (
            pack_provenance(self._blobs, run.provenance, source=run.shows_source)
            if run.origins
            else None
        )
        self._model: str | None = None
        self._last: Step | None = None
        self._characters = 0
        self._entries: list[Entry] = []
        self._gists: dict[int, str] = {}
        self._snapshots: dict[str, Json] = {}
        self._stage_ends: list[tuple[Step, Listing]] = []
        self.catch_up(run)

    def catch_up(self, run: Run) -> None:
        self._history.catch_up(run)
        for step in run.steps[len(self._entries) :]:
            # How a step failed is known only once the run is complete.
            if (step.failed and not run.manifest.complete) or self._characters > _MOST_CHARACTERS:
                return
            self._add(step, self._history.origins)

    def finish(self) -> PackedSteps:
        rest = self._history.run.steps[len(self._entries) :]
        for step in rest[:-_ALWAYS_KEPT]:
            self._leave_out(step)
        for step in rest[-_ALWAYS_KEPT:]:
            # Recovering dropped origins would read all the steps between.
            self._add(step, lambda step: self._history.listing(step).origins)
        if self._last:
            self._end_stage(self._last)
        unpacked, blobs = self._history.unpacked, self._blobs.finish()
        return PackedSteps(
            self._entries, self._gists, self._provenance, self._model, unpacked, blobs
        )

    def _leave_out(self, step: Step) -> None:
        text = "// The run is too large for one page, so this step is left out.\n"
        text += f"// `mlirinspect show RUN {step.index}` prints it."
        snapshot = pack_snapshot(self._blobs, Listing(text))
        self._entries.append(entry_of(step, snapshot, self._censor))
        self._last = None

    def _add(self, step: Step, origins_of: Callable[[Step], list[Origins]]) -> None:
        previous, self._last = self._last, step
        if previous and previous.stage != step.stage:
            self._end_stage(previous)
        listing, origins = self._history.listing(step), origins_of(step)
        if step.snapshot not in self._snapshots:
            self._characters += sum(map(len, listing.lines))
            self._snapshots[step.snapshot] = pack_snapshot(
                self._blobs, listing, origins, self._history.unpacked
            )
        entry = entry_of(step, self._snapshots[step.snapshot], self._censor)
        entry.notes = notes_of(step, listing, origins, self._censor)
        entry.remarks = remarks_of(self._history.run, step)
        self._entries.append(entry)

        if not step.index and self._provenance:
            self._add_model(listing)
        if previous and step.changed:
            entry.growth = step.ops - previous.ops
            diff = self._history.diff(previous, step)
            self._gists[step.index] = self._offer(previous, "the step before", diff)
            # Every line differs in a translation, and in broken IR, which is in generic form.
            is_alike = previous.suffix == step.suffix and not step.failed
            entry.opens_as_diff = is_alike and bool(diff)

    def _add_model(self, source: Listing) -> None:
        # This loads networkx and Graphviz, which no command should wait for at its start.
        from mlirinspect.views.html.model.packing import pack_model

        run = self._history.run
        if model := pack_model(run.name, source, run.origins):
            self._model = self._blobs.add(model)

    def _end_stage(self, step: Step) -> None:
        listing, entry = self._history.listing(step), self._entries[-1]
        # Even if its pass changed nothing, it is where the stage is compared with the others.
        entry.quiet, entry.ends_stage = False, True
        offered = {base.id for base in entry.bases}
        for earlier, its_listing in reversed(self._stage_ends):
            if earlier.index not in offered:
                label = f"{earlier.stage} (step {earlier.index})"
                caption = _caption_of_stages(self._history.run, earlier, step)
                self._offer(earlier, label, Diff(its_listing, listing), caption)
        self._stage_ends.append((step, listing))

    def _offer(self, earlier: Step, label: str, diff: Diff, caption: Caption | None = None) -> str:
        """Add a diff to the latest entry, and return its gist."""
        rewrites = summarise(diff).rewrites
        packed = pack_diff(self._blobs, diff, rewrites)
        base = Base(earlier.index, label, self._snapshots[earlier.snapshot], packed, caption)
        self._entries[-1].bases.append(base)
        if not rewrites:
            return "" if diff else "only names, locations or the order of constants"
        return rewrites[0].title.replace(" x ", "\N{MULTIPLICATION SIGN} ", 1).replace("->", "→")


def _caption_of_stages(run: Run, earlier: Step, step: Step) -> Caption:
    passes = counted(step.index - earlier.index, "pass")
    ops = f"{earlier.ops:,} → {counted(step.ops, 'op')}"
    why = "ops are left over" if leaves_ops(run, step) else f"{step.title} failed"
    return Caption(
        title=f"{earlier.stage} → {step.stage}",
        facts=f"step {earlier.index} → step {step.index} · {passes} · {ops}",
        remarks=[f"The stage is unfinished: {why}."] if step.failed else [],
    )
