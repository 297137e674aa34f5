"""The geometry of the two charts: ops by dialect, and the error along a model."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import groupby

from mlirinspect.ir.text import count_dialects
from mlirinspect.records.values import WORST_ERROR, ErrorPoint
from mlirinspect.run import Step

_COLOURS = 10
_OTHER = "other"
_WITHOUT_DIALECTS = {".ll": "llvm", ".s": "asm"}
_ROOM_FOR_A_NAME = 0.11
"""A band needs this share of the chart's height to hold a name."""


@dataclass(frozen=True)
class BandName:
    """A dialect's name inside its band, at shares of the chart's width and height."""

    dialect: str
    x: float
    y: float
    room: float
    """The band has room for the name over this share of the width."""


class DialectChart:
    """The chart shows the number of ops at each step, and each dialect's share of them."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self.most_ops = max(1, *(step.ops for step in steps))
        counts = [_by_dialect(step) for step in steps]
        weight: Counter[str] = Counter()
        for step, count in zip(steps, counts, strict=True):
            for dialect, ops in count.items():
                weight[dialect] = max(weight[dialect], 1000 * ops // step.ops)
        main = {dialect for dialect, permille in weight.most_common(_COLOURS) if permille >= 20}
        # In the order in which they appear, so that bands stack as the lowering goes.
        appearing = (dialect for count in counts for dialect, _ in count.most_common())
        named = [dialect for dialect in dict.fromkeys(appearing) if dialect in main]
        self.colours = {dialect: f"var(--series-{at})" for at, dialect in enumerate(named)}
        if len(weight) > len(named):
            self.colours[_OTHER] = "var(--series-other)"
        self.columns = [
            (step, self._stack(count)) for step, count in zip(steps, counts, strict=True)
        ]

    def _stack(self, count: Counter[str]) -> dict[str, int]:
        stack = dict.fromkeys(self.colours, 0)
        for dialect, ops in count.items():
            stack[dialect if dialect in stack else _OTHER] += ops
        return {dialect: ops for dialect, ops in stack.items() if ops}

    @property
    def names(self) -> list[BandName]:
        """Put each dialect's name where its band has most room, so colour is not the only key."""
        names = (self._name(dialect) for dialect in self.colours if dialect != _OTHER)
        return [name for name in names if name]

    def _name(self, dialect: str) -> BandName | None:
        bands = [_band(stack, dialect) for _, stack in self.columns]
        width = min(len(bands), math.ceil(len(bands) * (len(dialect) + 2) / 130))

        def room(start: int) -> tuple[float, float]:
            spanned = bands[start : start + width]
            return max(low for low, _ in spanned), min(high for _, high in spanned)

        heights = [high - low for low, high in map(room, range(len(bands) - width + 1))]
        enough = max(0.6 * max(heights), _ROOM_FOR_A_NAME)
        stretches = groupby(range(len(heights)), lambda start: heights[start] >= enough)
        longest = max((list(starts) for fits, starts in stretches if fits), key=len, default=None)
        if not longest:
            return None
        start = longest[len(longest) // 2]
        x, y = (start + width / 2) / len(bands), sum(room(start)) / 2
        return BandName(dialect, x, y, (len(longest) + width - 1) / len(bands))


def _by_dialect(step: Step) -> Counter[str]:
    language = _WITHOUT_DIALECTS.get(step.suffix)
    return +Counter({language: step.ops}) if language else count_dialects(step.op_counts)


def _band(stack: dict[str, int], dialect: str) -> tuple[float, float]:
    if dialect not in stack:
        return 0, 0
    counts = list(stack.values())
    below = sum(counts[: list(stack).index(dialect)])
    return below / sum(counts), (below + stack[dialect]) / sum(counts)


class ErrorPlot:
    """The plot shows errors in multiples of the tolerance, on a log scale.

    Positions are in percent.
    """

    _FLOOR = -4
    """An error of zero is drawn at this power of ten."""

    def __init__(self, points: Sequence[ErrorPoint], blamed: Collection[int]) -> None:
        self._points = points
        worst = max(max(point.error, point.own_error) for point in points)
        self._top = math.ceil(math.log10(min(max(worst, 10), WORST_ERROR)))
        self.blamed = [
            (self._x(at), self.y(max(point.error, point.own_error)), point.origin)
            for at, point in enumerate(points)
            if point.origin in blamed
        ]

    def _x(self, at: int) -> float:
        return round(100 * (at + 0.5) / len(self._points), 2)

    def y(self, error: float) -> float:
        power = math.log10(min(max(error, 10**self._FLOOR), WORST_ERROR))
        return round(100 * (self._top - power) / (self._top - self._FLOOR), 2)

    @property
    def powers(self) -> list[int]:
        stride = 2 if self._top <= 6 else 4
        return list(range(self._FLOOR, self._top + 1, stride))

    @property
    def built_up(self) -> str:
        """Draw the error so far as an SVG path, which passes by the ops that are exact."""
        inexact = ((at, point.error) for at, point in enumerate(self._points) if point.error)
        return "M0 100" + "".join(f"H{self._x(at)}V{self.y(error)}" for at, error in inexact)

    @property
    def own(self) -> str:
        """Draw each op's own error as a stem of an SVG path."""
        return "".join(
            f"M{self._x(at)} 100V{self.y(point.own_error)}"
            for at, point in enumerate(self._points)
            if point.own_error
        )
