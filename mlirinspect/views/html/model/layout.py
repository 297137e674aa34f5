"""Lays out one layer with Graphviz, while all the parts in it are folded.

The result is rows and horizontal positions. When the reader unfolds a part, stretching.js makes
room for it, so the page needs no layout engine of its own.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pygraphviz

_POINTS_PER_INCH = 72
_SETTINGS = """
  graph [splines=polyline, nodesep=0.2, ranksep=0.2, nslimit=20, mclimit=0.5];
  node [shape=box, fixedsize=true, height=0.3, label=""];
  edge [arrowhead=none];
"""


class Sketch(NamedTuple):
    """Boxes are numbered by their position in `widths`, which are in pixels."""

    widths: tuple[int, ...]
    edges: tuple[tuple[int, int], ...]
    top: tuple[int, ...]
    bottom: tuple[int, ...]


class Layout(NamedTuple):
    places: list[tuple[int, int]]
    """Each box has the x of its middle, and its row."""
    routes: list[list[int]]
    """Each edge has an x in every row that it passes by."""


@lru_cache(maxsize=256)
def lay_out(sketch: Sketch) -> Layout:
    graph = pygraphviz.AGraph(string="\n".join(_dot_lines(sketch)))
    graph.layout("dot")
    middles = [_points(graph.get_node(box).attr["pos"])[0] for box in range(len(sketch.widths))]
    heights = sorted({y for _, y in middles}, reverse=True)
    places = [(round(x), heights.index(y)) for x, y in middles]
    routes = []
    for start, end in sketch.edges:
        passed = heights[places[start][1] + 1 : places[end][1]]
        points = _points(graph.get_edge(start, end).attr["pos"])[::-1] if passed else []
        xs, ys = zip(*points or [middles[start]], strict=True)
        routes.append(np.interp(passed, ys, xs).round().astype(int).tolist())
    graph.close()
    return Layout(places, routes)


def _dot_lines(sketch: Sketch) -> Iterator[str]:
    """No text of the user's goes to Graphviz, so it needs neither fonts nor escapes."""
    yield "strict digraph {" + _SETTINGS
    for box, width in enumerate(sketch.widths):
        yield f"{box} [width={width / _POINTS_PER_INCH:.3f}];"
    for start, end in sketch.edges:
        yield f"{start} -> {end};"
    for rank, boxes in (("source", sketch.top), ("sink", sketch.bottom)):
        if boxes:
            yield f"{{ rank={rank}; {' '.join(map(str, boxes))} }}"
    yield "}"


def _points(text: str | None) -> list[tuple[float, float]]:
    pairs = (point.split(",") for point in (text or "").split())
    return [(float(x), float(y)) for x, y in pairs]
