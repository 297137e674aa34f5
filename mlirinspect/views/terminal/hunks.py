"""The rows of a diff as terminal lines, unified or side by side."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, zip_longest

from rich.cells import cell_len, chop_cells

from mlirinspect.compare import Diff, Row, RowChange, WordSpan
from mlirinspect.records.origin import Origin
from mlirinspect.views.terminal.console import printable
from mlirinspect.views.terminal.paging import Painter

_LOOKS = {
    RowChange.SAME: ((" ", ""), (" ", "")),
    RowChange.MOVED: (("<", "magenta"), (">", "cyan")),
}
_REPLACED = ("-", "red"), ("+", "green")


@dataclass(frozen=True)
class _Cell:
    """One side of a row."""

    number: int
    sign: str
    style: str
    parts: list[tuple[str, bool]]
    """The text comes in parts, each with a flag that says whether it is a changed word."""


def unified(diff: Diff, context: int, origins: Sequence[Origin], paint: Painter) -> Iterator[str]:
    for hunk in diff.hunks(context):
        yield _heading(diff, hunk, origins, paint)
        for row in hunk:
            before, after = _cells(diff, row)
            for cell in [after or before] if row.change is RowChange.SAME else [before, after]:
                if cell:
                    yield paint(cell.sign, cell.style) + _painted(cell.parts, cell.style, paint)
                    if not paint.colour and (carets := _carets(cell.parts).rstrip()):
                        yield f"?{carets}"


def side_by_side(
    diff: Diff, context: int, origins: Sequence[Origin], paint: Painter, width: int
) -> Iterator[str]:
    """Long lines wrap: cutting them off could hide the change."""
    digits = len(str(max(len(diff.before), len(diff.after))))
    half = max((width - 3) // 2, digits + 12)
    for hunk in diff.hunks(context):
        yield _heading(diff, hunk, origins, paint)
        for cells in _facing(diff, hunk):
            columns = (_wrapped(cell, digits, half, paint) if cell else () for cell in cells)
            for left, right in zip_longest(*columns, fillvalue=" " * half):
                yield f"{left} {paint('|', 'dim')} {right}".rstrip()


def _facing(diff: Diff, hunk: list[Row]) -> Iterator[tuple[_Cell | None, _Cell | None]]:
    """What was removed stands beside what was added in its place."""
    for one_sided, rows in groupby(hunk, lambda row: None in row):
        cells = [_cells(diff, row) for row in rows]
        if one_sided:
            yield from zip_longest(*(filter(None, side) for side in zip(*cells, strict=True)))
        else:
            yield from cells


def _heading(diff: Diff, hunk: list[Row], origins: Sequence[Origin], paint: Painter) -> str:
    """Name the lines that a hunk covers, and where in the model its first change is."""
    ranges = []
    for sign, side in zip("-+", list(zip(*hunk, strict=True))[1:], strict=True):
        lines = [line for line in side if line is not None]
        ranges.append(f"{sign}{min(lines, default=-1) + 1},{len(lines)}")
    places = (diff.place_of(row) for row in hunk if row.change is not RowChange.SAME)
    ids = (each for side, line in places for each in side.origins[line])
    origin = next(
        (origins[each] for each in ids if each < len(origins) and origins[each].file), None
    )
    place = printable(f" {origin.position} {origin.module or ''}".rstrip()) if origin else ""
    return paint(f"@@ {' '.join(ranges)} @@", "cyan") + place


def _cells(diff: Diff, row: Row) -> tuple[_Cell | None, _Cell | None]:
    before, after = (
        None if line is None else _Cell(line + 1, *look, _parts(listing.lines[line], spans))
        for listing, line, spans, look in zip(
            (diff.before, diff.after),
            (row.before, row.after),
            diff.words(row),
            _LOOKS.get(row.change, _REPLACED),
            strict=True,
        )
    )
    return before, after


def _parts(line: str, spans: list[WordSpan]) -> list[tuple[str, bool]]:
    parts: list[tuple[str, bool]] = []
    done = 0
    for start, end in spans:
        parts += (line[done:start], False), (line[start:end], True)
        done = end
    parts.append((line[done:], False))
    return [(printable(part).replace("\t", "    "), marked) for part, marked in parts]


def _painted(parts: list[tuple[str, bool]], style: str, paint: Painter) -> str:
    return "".join(paint(part, f"reverse {style}" if marked else style) for part, marked in parts)


def _carets(parts: list[tuple[str, bool]]) -> str:
    """Mark the changed words with a line of carets, for output without colour."""
    return "".join(("^" if marked else " ") * cell_len(part) for part, marked in parts)


def _wrapped(cell: _Cell, digits: int, width: int, paint: Painter) -> Iterator[str]:
    room = width - digits - 2
    marks = [marked for part, marked in cell.parts for _ in part]
    gutter, done = paint(f"{cell.number:>{digits}} ", "dim") + paint(cell.sign, cell.style), 0
    for piece in chop_cells("".join(part for part, _ in cell.parts), room) or [""]:
        characters = zip(piece, marks[done : done + len(piece)], strict=True)
        streaks = groupby(characters, lambda character: character[1])
        parts = [("".join(char for char, _ in streak), marked) for marked, streak in streaks]
        yield gutter + _painted(parts, cell.style, paint) + " " * (room - cell_len(piece))
        gutter, done = " " * (digits + 2), done + len(piece)
        if not paint.colour and "^" in (carets := _carets(parts)):
            yield f"{gutter}{carets:<{room}}"
