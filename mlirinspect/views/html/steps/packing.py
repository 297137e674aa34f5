"""Snapshots, diffs and origins, in the compact shapes that the scripts read."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import islice
from typing import TypeVar

from mlirinspect.compare import Diff, Rewrite, Row, RowChange
from mlirinspect.ir.lines.listing import Listing, Origins
from mlirinspect.ir.roles import is_glue
from mlirinspect.records.origin import Origin, Provenance
from mlirinspect.views.html.privacy import Censor, without_local_paths
from mlirinspect.views.html.steps.blobs import Blobs

Json = dict[str, object]
Item = TypeVar("Item", bound=Hashable)

# Finding the words costs more than the diff itself, and nobody reads further than this.
_ROWS_WITH_WORDS = 1000


def pack_snapshot(
    blobs: Blobs,
    listing: Listing,
    origins: Sequence[Origins] = (),
    renamed: Mapping[int, int] | None = None,
) -> Json:
    """Pack a snapshot for the page. `renamed` maps an origin to the one that stands for it."""
    renamed = renamed or {}
    table = None
    if any(origins):
        distinct, lines = _interned(zip(listing.ops, origins, strict=True))
        entries = [
            (op, list(dict.fromkeys(renamed.get(each, each) for each in ids)), _is_work(op))
            for op, ids in distinct
        ]
        table = blobs.add({"entries": entries, "lines": lines})
    text = blobs.add(without_local_paths("\n".join(listing.lines)))
    return {"text": text, "origins": table, "language": listing.syntax.name}


def pack_diff(blobs: Blobs, diff: Diff, rewrites: Sequence[Rewrite]) -> str:
    changed = _changed_rows(diff)
    left, right = {}, {}
    for row in islice(changed, _ROWS_WITH_WORDS):
        left[row.before], right[row.after] = diff.words(row)
    listed = [
        {
            "kind": each.kind,
            "count": each.count,
            "before": list(each.before),
            "after": list(each.after),
            "row": each.row[1:],
        }
        for each in rewrites
    ]
    return blobs.add(
        {
            "streaks": [(*row, length) for row, length in diff.streaks],
            "words": {"left": left, "right": right},
            "words_stop_after": _ROWS_WITH_WORDS if next(changed, None) else None,
            "tally": diff.counts,
            "rewrites": listed,
        }
    )


def pack_provenance(blobs: Blobs, provenance: Provenance, *, source: bool) -> str:
    def frames_of(origin: Origin) -> tuple[tuple[str, int, str], ...]:
        if not (origin.file and origin.line):
            return ()
        callers = ((frame.file, frame.line, frame.source) for frame in origin.callers)
        return ((origin.file, origin.line, origin.source), *callers)

    stacks, stack_of = _interned(map(frames_of, provenance.origins))
    frames = {frame: at for at, frame in enumerate(dict.fromkeys(f for s in stacks for f in s))}
    files, censor = provenance.files if source else {}, Censor()
    return blobs.add(
        {
            "origins": [
                (origin.title, origin.module, stack)
                for origin, stack in zip(provenance.origins, stack_of, strict=True)
            ],
            "stacks": [[frames[frame] for frame in stack] for stack in stacks],
            "frames": [(file, line, censor(text) if source else "") for file, line, text in frames],
            "files": [(name, censor(text)) for name, text in files.items()],
        }
    )


@cache
def _is_work(op: str | None) -> bool:
    return op is not None and not (is_glue(op) or op.endswith(("global", ".addressof", ".alloc")))


def _interned(items: Iterable[Item]) -> tuple[list[Item], list[int]]:
    """Return the distinct items, and the position of each item among them."""
    positions: dict[Item, int] = {}
    found = [positions.setdefault(item, len(positions)) for item in items]
    return list(positions), found


def _changed_rows(diff: Diff) -> Iterator[Row]:
    for (change, i, j), length in diff.streaks:
        if change is RowChange.CHANGED and i is not None and j is not None:
            yield from (Row(change, i + offset, j + offset) for offset in range(length))
