"""Reductions that take parts of a program away. Those that change types are in `shapes.py`."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from mlirinspect.diagnose.experiments import Experiments
from mlirinspect.diagnose.inference import Inference
from mlirinspect.diagnose.reduce.reducer import Reduction
from mlirinspect.diagnose.reduce.shapes import ShrinkRank, shrink_sizes
from mlirinspect.ir import roles
from mlirinspect.ir.edits import cut, without
from mlirinspect.ir.functions import (
    arguments,
    has_plain_type,
    is_return,
    replace_op,
    returned,
    with_signature,
)
from mlirinspect.ir.graph import Graph
from mlirinspect.ir.lexer import dictionary, entries
from mlirinspect.ir.model import Module, Op, Value
from mlirinspect.ir.tensors import is_tensor
from mlirinspect.ir.weights import holds_weights, with_ones

Item = TypeVar("Item")

_MOST_OPS_TO_TRY_ALONE = 40


def isolate(graph: Graph, culprit: Op | None) -> Iterator[Module]:
    """Slice around the culprit, which also lifts it out of loops, branches and callees."""
    if graph.is_work(culprit):
        assert culprit
        yield cut(graph, [culprit])
        yield from (cut(graph, graph.near([culprit], distance)) for distance in (1, 2, 4, 8))
    elif len(graph.work) <= _MOST_OPS_TO_TRY_ALONE:
        yield from (cut(graph, [op]) for op in graph.work)


def drop_symbols(graph: Graph, culprit: Op | None) -> Iterator[Module]:
    symbols = list(graph.module.root.children)
    used = graph.symbols_needed(symbols)
    for chunk in map(set, _chunks([each for each in symbols if each not in used])):
        if len(chunk) < len(symbols):
            yield graph.module.with_symbols(each for each in symbols if each not in chunk)


def drop_ops(graph: Graph, culprit: Op | None) -> Iterator[Module]:
    """Drop ops by delta debugging. It works at every depth, so it also empties regions."""
    fixed = {culprit, *graph.enclosing(culprit)} if culprit else set()
    for chunk in _chunks([op for op in graph.work if op not in fixed]):
        staying = graph.with_context(set(graph.work).difference(chunk))
        if going := [op for op in chunk if op not in staying]:
            yield without(graph, going)


def forward_operands(graph: Graph, culprit: Op | None) -> Iterator[Module]:
    """Bridge over an op, for failures that need the ops on both sides of it joined."""
    for op in graph.work:
        if len(op.results) == 1 and not roles.is_parameter(op.results[0].type):
            for operand in op.operands:
                if operand.type == op.results[0].type:
                    bridged = Graph(_substitute(graph.module, {op.results[0]: operand}))
                    yield without(bridged, [bridged.ops[op.id]])


def tidy_glue(graph: Graph, culprit: Op | None) -> Iterator[Module]:
    """Drop constants and casts that nothing uses, and merge constants that are equal."""
    glue = [op for op in graph.ops.values() if roles.is_glue(op.name) and graph.function_of(op)]
    for chunk in _chunks([op for op in glue if not any(map(graph.users, op.results))]):
        yield without(graph, chunk)
    first: dict[object, Op] = {}
    merged = {}
    for op in glue:
        if roles.is_constant(op.name) and not graph.is_nested(op):
            key = graph.function_of(op), op.name, op.properties, op.attributes, op.results[0].type
            if first.setdefault(key, op) is not op:
                merged[op.results[0]] = first[key].results[0]
    if merged:
        module = graph.module.rewrite(lambda op: () if merged.keys() & op.results else (op,))
        yield _substitute(module, merged)


def narrow_signatures(graph: Graph, culprit: Op | None) -> Iterator[Module]:
    """Drop results, and arguments that nothing uses."""
    called = graph.symbols_needed(graph.functions)
    for function in graph.functions:
        if function in called or not has_plain_type(function):
            continue
        inputs, outputs = arguments(function), returned(function)
        if sum(is_return(op) for op in function.children) == 1:
            # A function that returns nothing is a poor repro, and most passes just empty it.
            for chunk in _chunks(range(len(outputs))):
                if kept := [value for index, value in enumerate(outputs) if index not in chunk]:
                    yield replace_op(graph.module, function, with_signature(function, None, kept))
        for unused in _chunks([value for value in inputs if not graph.users(value)]):
            kept = [value for value in inputs if value not in unused]
            yield replace_op(graph.module, function, with_signature(function, kept))


def drop_attributes(graph: Graph, culprit: Op | None) -> Iterator[Module]:
    if graph.module.root.attributes or graph.module.root.properties:
        yield replace(graph.module, root=replace(graph.module.root, attributes="", properties=""))
    for op in graph.ops.values():
        items = entries(op.attributes)
        # Those of torch, such as an ONNX opset, decide what the ops mean.
        for name in (name for name in items if not name.startswith("torch.")):
            if op is not culprit or roles.is_function(op):
                rest = dictionary({key: value for key, value in items.items() if key != name})
                yield replace_op(graph.module, op, replace(op, attributes=rest))


def replace_weights(graph: Graph, culprit: Op | None) -> Iterator[Module]:
    """Weights become arguments or splats, and resources that hold indices are written out."""
    for op in graph.ops.values():
        if "dense" not in op.properties + op.attributes:
            continue
        if holds_weights(op) and roles.is_constant(op.name) and is_tensor(op.results[0].type):
            yield without(graph, [op])
        [plain] = with_ones(graph.module.with_symbols([op])).root.children
        yield replace_op(graph.module, op, plain)


def _substitute(module: Module, values: dict[Value, Value]) -> Module:
    """Replace the uses of some values."""
    return module.rewrite(
        lambda op: [replace(op, operands=tuple(values.get(each, each) for each in op.operands))]
    )


def _chunks(items: Sequence[Item]) -> Iterator[Sequence[Item]]:
    """Yield all the items, then halves, then quarters, down to single ones, later ones first."""
    length = len(items)
    while length:
        starts = reversed(range(0, len(items), length))
        yield from (items[start : start + length] for start in starts)
        length = 0 if length == 1 else math.ceil(length / 2)


OF_OPS = (drop_symbols, isolate, drop_ops, forward_operands, tidy_glue, narrow_signatures)
"""These reductions are enough to tell which op is at fault."""


def all_reductions(experiments: Experiments) -> tuple[Reduction, ...]:
    return (
        *OF_OPS,
        replace_weights,
        drop_attributes,
        shrink_sizes,
        ShrinkRank(Inference(experiments)),
    )
