"""Splits long functions, so that asking whether a stage would pass takes linear time.

Some passes take far longer on one long function than on its parts: bufferizing 600 branches in a
row takes 40 times as long as 200. To learn that nothing fails, it is enough to lower sections.
Each also holds the ops that feed it, so two ops that fail together are never parted.
"""

from collections.abc import Iterator
from itertools import accumulate, groupby

from mlirinspect.ir import roles
from mlirinspect.ir.edits import cut
from mlirinspect.ir.functions import renamed
from mlirinspect.ir.graph import Graph
from mlirinspect.ir.model import Module, Op

_OPS_IN_A_SECTION = 1000


def in_sections(module: Module) -> Module:
    """The result is only for printing: an op that two sections share stands twice under one id."""
    graph = Graph(module)
    called = graph.symbols_needed(graph.functions)
    straight = {each for each in graph.functions if len(each.regions[0]) == 1} - called
    return module.with_symbols(
        section
        for op in module.root.children
        for section in (_sections(graph, op) if op in straight else [op])
    )


def _sections(graph: Graph, function: Op) -> Iterator[Op]:
    work = list(filter(graph.is_work, function.children))
    ends = dict(zip(work, accumulate(len(list(op.walk())) for op in work), strict=True))
    if max(ends.values(), default=0) <= _OPS_IN_A_SECTION:
        yield function
        return
    for number, group in groupby(work, lambda op: ends[op] // _OPS_IN_A_SECTION):
        ops = list(group)
        inputs = (value for op in graph.with_context(ops) for value in graph.inputs(op))
        ops += filter(graph.is_work, filter(None, map(graph.producer, inputs)))
        *_, section = cut(graph, ops).root.children
        yield renamed(section, f"{roles.symbol_name(function)}.section{number}")
