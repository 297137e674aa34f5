"""Groups the imported ops into nested layers, and folds repeated layers into one.

The parts of a layer are its own ops and its sublayers, in an order in which values flow forwards.
Three things then make a long list short:

    layers.0  relu  layers.1  relu  layers.2  relu   ->  (layers.0, relu) three times
    embed  arange  cumsum ... where  block           ->  embed  (arange ... where)  block
    a list of ops that is too long for one picture   ->  a few stretches of it

Layers repeat if they have the same ops from the same lines, wired alike and with the same types.
"""

import math
import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby, takewhile
from typing import NamedTuple

import networkx as nx

from mlirinspect.ir.lexer import SYMBOL
from mlirinspect.views.html.model.flow import DrawnOp, Flow
from mlirinspect.views.html.model.wiring import Wiring, wire

# A number belongs to the list that it indexes, so `h.0.attn` has the levels `h.0` and `attn`.
_LEVEL = re.compile(r"(?!\d+\.)[^.]+\.\d+(?![^.])|[^.]+")
_INDEX = re.compile(r"(?<![^.])\d+(?![^.])")
_LONGEST_PERIOD = 12
_SHORTEST_STRETCH = 8
_MOST_PARTS = 48
_MOST_STRETCHES = 10
_MOST_CROSSED_ROWS = 600


class _Placed(NamedTuple):
    op: DrawnOp
    levels: tuple[str, ...]


@dataclass(frozen=True)
class Part:
    """An op, a layer or a stretch of a layer. Where layers repeat, it stands for all its copies."""

    kind: str
    name: str
    lines: tuple[int, ...]
    """These are the lines of all the ops in the part."""
    paths: tuple[str, ...] = ()
    """A layer has the module path of each of its copies."""
    copies: tuple[DrawnOp, ...] = ()
    """If the part is an op, this holds that op in each copy of its layer."""
    parts: tuple["Part", ...] = ()
    wiring: Wiring = field(default_factory=Wiring)
    times: int = 1

    @cached_property
    def form(self) -> Hashable:
        """Two parts have the same form if they are copies of each other."""
        place = self.copies[0].origin.position if self.copies else None
        inside = tuple(part.form for part in self.parts)
        return hash((_INDEX.sub("", self.name), place, self.times, inside, self.wiring.links))


def model_of(flow: Flow, name: str) -> Part:
    functions = {op.function for op in flow.ops.values()}

    def levels_of(op: DrawnOp) -> tuple[str, ...]:
        symbol = re.search(SYMBOL, flow.graph.nodes[op.function]["text"])
        outermost = [symbol[0]] if symbol and len(functions) > 1 else []
        return (*outermost, *_LEVEL.findall(op.origin.module or ""))

    placed = [_Placed(op, levels_of(op)) for op in flow.ops.values()]
    return _whole("layer", name, _parts_at(0, placed, flow), flow)


def _parts_at(depth: int, placed: Sequence[_Placed], flow: Flow) -> list[Part]:
    parts = [
        _layer(depth, call, flow) if call[0].levels[depth:] else _op(call[0].op)
        for call in _calls(depth, placed)
    ]
    return list(_in_stretches(list(_folding_repeats(parts, flow)), flow))


def _op(op: DrawnOp) -> Part:
    name = op.origin.operator or op.origin.op.removeprefix("torch.").removeprefix("aten.")
    return Part("op", name, (op.line,), copies=(op,))


def _layer(depth: int, placed: Sequence[_Placed], flow: Flow) -> Part:
    levels = placed[0].levels[: depth + 1]
    path = ".".join(each for each in levels if not each.startswith("@"))
    parts = _parts_at(depth + 1, placed, flow)
    if len(parts) == 1 and parts[0].kind == "layer":
        return replace(parts[0], name=f"{levels[-1]}.{parts[0].name}")
    return replace(_whole("layer", levels[-1], parts, flow), paths=(path,) * bool(path))


def _calls(depth: int, placed: Sequence[_Placed]) -> Iterator[list[_Placed]]:
    """Yield the ops of each sublayer, and each own op alone, in the order in which values flow.

    A sublayer that takes its own results, as a shared activation does, is split into its calls.
    """
    key_of = {op.line: levels[depth] if levels[depth:] else op.line for op, levels in placed}
    if len(set(key_of.values())) in (1, len(placed)):
        yield from (list(call) for _, call in groupby(placed, lambda each: key_of[each.op.line]))
        return
    layers = nx.DiGraph()
    layers.add_nodes_from(key_of.values())
    layers.add_edges_from(
        (key_of[value.producer], key_of[op.line])
        for op, _ in placed
        for value in op.takes
        if value.producer in key_of
    )
    cycles = nx.condensation(layers)
    members: dict[int, list[_Placed]] = defaultdict(list)
    for each in placed:
        members[cycles.graph["mapping"][key_of[each.op.line]]].append(each)
    for cycle in nx.lexicographical_topological_sort(cycles, lambda at: members[at][0].op.line):
        for _, call in groupby(members[cycle], lambda each: key_of[each.op.line]):
            yield list(call)


def _folding_repeats(parts: Sequence[Part], flow: Flow) -> Iterator[Part]:
    start = 0
    while start < len(parts):
        periods = range(1, _LONGEST_PERIOD + 1) if _is_numbered(parts[start]) else ()
        for period in periods:
            if len(copies := _copies_from(start, period, parts, flow)) > 1:
                name = _name_of_range(copies[0].name, copies[-1].name)
                yield replace(_merged(copies), name=name, times=len(copies) * copies[0].times)
                start += period * len(copies)
                break
        else:
            yield parts[start]
            start += 1


def _is_numbered(part: Part) -> bool:
    return part.kind == "layer" and part.times == 1 and bool(_INDEX.search(part.name))


def _copies_from(start: int, period: int, parts: Sequence[Part], flow: Flow) -> list[Part]:
    """List the copies of `period` parts that follow each other, each copy as one part."""
    forms = [part.form for part in parts[start : start + period]]
    stretches = (parts[at : at + period] for at in range(start, len(parts), period))
    alike = list(takewhile(lambda each: [part.form for part in each] == forms, stretches))
    if len(alike) < 2:
        return []
    wholes = [
        each[0] if period == 1 else _whole("stretch", each[0].name, each, flow) for each in alike
    ]
    return list(takewhile(lambda each: each.form == wholes[0].form, wholes))


def _name_of_range(first: str, last: str) -> str:
    """Name copies by their first and last index, as `h.0` and `h.5` give `h.0-5`."""
    ends = iter(_INDEX.findall(last))
    return _INDEX.sub(lambda at: "\N{EN DASH}".join(dict.fromkeys((at[0], next(ends)))), first)


def _merged(copies: Sequence[Part]) -> Part:
    alike = list(zip(*(copy.parts for copy in copies), strict=True))
    return replace(
        copies[0],
        lines=tuple(line for copy in copies for line in copy.lines),
        paths=tuple(path for copy in copies for path in copy.paths),
        copies=tuple(op for copy in copies for op in copy.copies),
        parts=tuple(replace(_merged(each), name=_common_name(each)) for each in alike),
        wiring=Wiring.of_copies([copy.wiring for copy in copies]),
    )


def _common_name(copies: Sequence[Part]) -> str:
    return _name_of_range(copies[0].name, copies[-1].name)


def _in_stretches(parts: Sequence[Part], flow: Flow) -> Iterator[Part]:
    """Between sublayers, fold each long run of a layer's own ops, so that the sublayers show."""
    for are_ops, group in groupby(parts, lambda part: part.kind == "op"):
        run = list(group)
        is_long = are_ops and _SHORTEST_STRETCH <= len(run) < len(parts)
        yield from [_stretch(run, flow)] if is_long else run


def _stretch(parts: Sequence[Part], flow: Flow) -> Part:
    if len(parts) == 1:
        return parts[0]
    # An op such as `_assert_tensor_metadata` says little about what a stretch does.
    names = [part.name for part in parts if part.name[0] != "_"] or [part.name for part in parts]
    first, last = names[0].split(" … ")[0], names[-1].split(" … ")[-1]
    return _whole("stretch", f"{first} … {last}", parts, flow)


def _whole(kind: str, name: str, parts: Sequence[Part], flow: Flow) -> Part:
    """Make one part of several. Too many to read, or to lay out quickly, become stretches."""
    wiring = wire(parts, flow)
    if len(parts) > _MOST_PARTS or (wiring.crossed_rows > _MOST_CROSSED_ROWS and len(parts) > 4):
        count = min(max(math.ceil(len(parts) / 32), 2), _MOST_STRETCHES)
        size = math.ceil(len(parts) / count)
        parts = [_stretch(parts[at : at + size], flow) for at in range(0, len(parts), size)]
        wiring = wire(parts, flow)
    lines = tuple(line for part in parts for line in part.lines)
    return Part(kind, name, lines, parts=tuple(parts), wiring=wiring)
