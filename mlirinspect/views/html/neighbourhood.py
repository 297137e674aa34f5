"""Draws the ops around a culprit: those that feed it above, and those that use it below."""

import re
from dataclasses import dataclass
from functools import lru_cache
from statistics import mean

from mlirinspect.ir.lines.listing import Listing
from mlirinspect.ir.lines.syntax import Role
from mlirinspect.ir.roles import is_container
from mlirinspect.run import Step
from mlirinspect.views.html.formats import link
from mlirinspect.views.html.locating import Sighting

_LEVELS_ABOVE, _LEVELS_BELOW = 2, 1
_BOXES_IN_A_ROW = 3
_LONGEST_LABEL = 26
_CHARACTER, _PADDING, _HEIGHT, _GAP, _ROW = 7, 18, 40, 10, 72
_LAST_TYPE = re.compile(r"(?:->|:|\bto|\binto) \(?((?:!|\w)[\w.]*(?:<[^ ]*>)?)\)?(?: \{)?$")


@dataclass
class Box:
    name: str
    type: str = ""
    role: str = "more"
    """The role is culprit, op or more."""
    title: str = ""
    href: str = ""
    x: float = 0
    """A box is placed by its middle."""
    y: float = 0
    height: int = _HEIGHT

    @property
    def width(self) -> int:
        return _CHARACTER * max(len(self.name), len(self.type)) + _PADDING


@dataclass(frozen=True)
class Drawing:
    step: int
    boxes: list[Box]
    edges: list[str]
    """Each edge is an SVG path."""
    width: float
    height: float


@lru_cache(1)
def _users_in(listing: Listing) -> dict[int, list[int]]:
    """Map each line that defines a value to the lines that use it."""
    users: dict[int, list[int]] = {}
    for line in range(len(listing)):
        for producer in listing.producers(line):
            users.setdefault(producer, []).append(line)
    return users


def draw(sighting: Sighting) -> Drawing | None:
    """Draw a blocker's neighbours, or return None if no snapshot has its op."""
    step, listing, culprit = sighting.step, sighting.listing, sighting.line
    if culprit is None:
        return None
    users = _users_in(listing)
    boxes = {culprit: _box(step, listing, culprit, "culprit")}
    rows = {0: [boxes[culprit]]}
    level_of = {culprit: 0}
    for direction, levels in ((-1, _LEVELS_ABOVE), (1, _LEVELS_BELOW)):
        neighbours = listing.producers if direction < 0 else lambda line: users.get(line, [])
        frontier = [culprit]
        for distance in range(1, levels + 1):
            found = dict.fromkeys(n for line in frontier for n in neighbours(line))
            # Further out, constants only crowd the picture.
            lines = [
                line
                for line in found
                if line not in boxes and (distance == 1 or listing.roles[line] != Role.CONSTANT)
            ]
            frontier = lines[:_BOXES_IN_A_ROW]
            if not frontier:
                break
            boxes |= {line: _box(step, listing, line, "op") for line in frontier}
            level_of |= dict.fromkeys(frontier, direction * distance)
            row = rows[direction * distance] = [boxes[line] for line in frontier]
            if rest := lines[_BOXES_IN_A_ROW:]:
                row.append(_box_of_more(step, listing, rest, culprit if direction > 0 else None))

    width, height = _place([rows[level] for level in sorted(rows)])
    edges = [
        _edge(boxes[producer], boxes[user])
        for user in boxes
        for producer in dict.fromkeys(listing.producers(user))
        if level_of.get(producer) == level_of[user] - 1
    ]
    placed = [box for row in rows.values() for box in row]
    return Drawing(step.index, placed, edges, width, height)


def _box(step: Step, listing: Listing, line: int, role: str) -> Box:
    text, op = listing.lines[line].strip(), listing.ops[line]
    is_argument = op is None or is_container(op)
    name = "argument" if is_argument else (op or "").removeprefix("torch.")
    if name.startswith("constant."):
        detail = text.rpartition(name)[2].strip()
    else:
        result = _LAST_TYPE.search(text) if text.startswith("%") else None
        detail = re.sub(r"^!torch\.(?:vtensor<(.*)>)?", r"\1", result[1]) if result else ""
    href = link("ir", step=step.index, mode="ir", line=line + 1)
    return Box(_shortened(name), _shortened(detail), role, text[:300], href)


def _box_of_more(step: Step, listing: Listing, lines: list[int], producer: int | None) -> Box:
    """Make a box that leads to all uses of the producer, or else to the first of the lines."""
    names = ", ".join(dict.fromkeys(listing.ops[line] or "argument" for line in lines))
    href = link("ir", step=step.index, mode="ir", line=lines[0] + 1)
    if producer is not None and (
        value := listing.syntax.local_name.search(listing.lines[producer])
    ):
        href = link("ir", step=step.index, mode="ir", line=producer + 1, value=value[0], uses="all")
    return Box(f"+{len(lines)}", title=names, href=href)


def _shortened(label: str) -> str:
    return label if len(label) <= _LONGEST_LABEL else f"{label[: _LONGEST_LABEL - 1]}…"


def _place(rows: list[list[Box]]) -> tuple[float, float]:
    """Centre each row under the one above, and return the size of the whole."""
    widths = [sum(box.width + _GAP for box in row) for row in rows]
    for level, row in enumerate(rows):
        left = (max(widths) - widths[level] + _GAP) / 2
        for box in row:
            box.x, box.y = left + box.width / 2, 2 + level * _ROW
            left += box.width + _GAP
    return max(widths), 4 + (len(rows) - 1) * _ROW + _HEIGHT


def _edge(producer: Box, user: Box) -> str:
    """Draw a curve with an arrowhead. Edges fan in along the top of the box that they enter."""
    reach = user.width / 2 - _PADDING
    x = user.x + max(-reach, min(reach, (producer.x - user.x) / 5))
    top, bottom = producer.y + producer.height, user.y - 1
    middle = mean((top, bottom))
    curve = f"M{producer.x} {top}C{producer.x} {middle} {x} {middle - 6} {x} {bottom - 5}"
    return f"{curve}v5m-3 -4l3 4l3 -4"
