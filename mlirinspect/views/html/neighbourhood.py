"""Draws the ops around a culprit: those that feed it above, and those that use it below."""

import re
from dataclasses import dataclass
from functools import cache
from itertools import takewhile
from statistics import mean

import networkx as nx

from mlirinspect.compare import History
from mlirinspect.ir.lines.listing import Listing
from mlirinspect.ir.lines.syntax import Role
from mlirinspect.ir.roles import is_container
from mlirinspect.records.blocker import Blocker
from mlirinspect.run import Run, Step
from mlirinspect.views.html.formats import link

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
    """One of: culprit, op, more."""
    title: str = ""
    href: str = ""
    x: float = 0
    """Of its middle."""
    y: float = 0
    height: int = _HEIGHT

    @property
    def width(self) -> int:
        return _CHARACTER * max(len(self.name), len(self.type)) + _PADDING


@dataclass(frozen=True)
class Drawing:
    step: int
    line: int
    culprit: Box
    boxes: list[Box]
    edges: list[str]
    """SVG paths."""
    width: float
    height: float


def draw_blockers(run: Run) -> list[Drawing | None]:
    """None for a blocker whose op no snapshot has."""
    history = History(run)
    graph_of = cache(_def_use_graph)
    drawings: list[Drawing | None] = []
    for blocker in run.blockers:
        step = _step_with(run, blocker)
        line = _line_of(blocker, history.listing(step)) if step else None
        if step is None or line is None:
            drawings.append(None)
        else:
            listing = history.listing(step)
            drawings.append(_draw(step, listing, graph_of(listing), line))
    return drawings


def _step_with(run: Run, blocker: Blocker) -> Step | None:
    """The snapshot that enters the failing pass, or else the last one that has the op."""
    before = list(takewhile(lambda step: not (step.failed and step.index), run.steps))
    return next((step for step in reversed(before) if blocker.op in step.op_counts), None)


def _line_of(blocker: Blocker, listing: Listing) -> int | None:
    lines = [line for line, op in enumerate(listing.ops) if op == blocker.op]
    for origin in blocker.origins:
        for line in lines:
            if origin.id in listing.origins[line]:
                return line
    return lines[0] if len(lines) == 1 else None


def _def_use_graph(listing: Listing) -> "nx.DiGraph[int]":
    """An edge leads from the line that defines a value to each line that uses it."""
    lines = range(len(listing))
    return nx.DiGraph((producer, line) for line in lines for producer in listing.producers(line))


def _draw(step: Step, listing: Listing, graph: "nx.DiGraph[int]", culprit: int) -> Drawing:
    graph.add_node(culprit)
    boxes = {culprit: _box(step, listing, culprit, "culprit")}
    rows = {0: [boxes[culprit]]}
    level_of = {culprit: 0}
    for direction, levels in ((-1, _LEVELS_ABOVE), (1, _LEVELS_BELOW)):
        neighbours = graph.predecessors if direction < 0 else graph.successors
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
                names = ", ".join(listing.ops[line] or "argument" for line in rest[:10])
                row.append(Box(f"+{len(rest)}", title=names))

    width, height = _place([rows[level] for level in sorted(rows)])
    edges = [
        _edge(boxes[producer], boxes[user])
        for producer, user in graph.subgraph(boxes).edges
        if level_of[user] == level_of[producer] + 1
    ]
    placed = [box for row in rows.values() for box in row]
    return Drawing(step.index, culprit, boxes[culprit], placed, edges, width, height)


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


def _shortened(label: str) -> str:
    return label if len(label) <= _LONGEST_LABEL else f"{label[: _LONGEST_LABEL - 1]}…"


def _place(rows: list[list[Box]]) -> tuple[float, float]:
    """Centre each row under the one above. Returns the size of the whole."""
    widths = [sum(box.width + _GAP for box in row) for row in rows]
    for level, row in enumerate(rows):
        left = (max(widths) - widths[level] + _GAP) / 2
        for box in row:
            box.x, box.y = left + box.width / 2, 2 + level * _ROW
            left += box.width + _GAP
    return max(widths), 4 + (len(rows) - 1) * _ROW + _HEIGHT


def _edge(producer: Box, user: Box) -> str:
    """A curve with an arrowhead. Edges fan in along the top of the box that they enter."""
    reach = user.width / 2 - _PADDING
    x = user.x + max(-reach, min(reach, (producer.x - user.x) / 5))
    top, bottom = producer.y + producer.height, user.y - 1
    middle = mean((top, bottom))
    curve = f"M{producer.x} {top}C{producer.x} {middle} {x} {middle - 6} {x} {bottom - 5}"
    return f"{curve}v5m-3 -4l3 4l3 -4"
