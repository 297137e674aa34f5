"""The two edits that experiments are made of: cut some ops out, or take some ops away."""

from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Sequence
from itertools import groupby

from mlirinspect.ir import roles
from mlirinspect.ir.functions import new_function, widen
from mlirinspect.ir.graph import Graph
from mlirinspect.ir.model import Module, Op, Value


def cut(graph: Graph, ops: Iterable[Op], opaque: Collection[Op] = ()) -> Module:
    """Make a module of these ops alone, with their constants and scalar operands.

    Tensors from elsewhere become arguments, and so do the results of `opaque` ops.
    What the rest of the program used is returned, so that it is not dead code.
    """
    chosen = set(ops)
    kept = graph.with_context(chosen, opaque)
    needed = graph.symbols_needed(kept) | kept.intersection(graph.globals)
    whole = kept | needed
    outermost = (op for op in graph.in_order(kept) if whole.isdisjoint(graph.enclosing(op)))
    functions = [
        _function_of(graph, like, list(body), chosen)
        for like, body in groupby(outermost, graph.function_of)
        if like
    ]
    return graph.module.with_symbols([*graph.in_order(needed), *functions])


def _function_of(graph: Graph, like: Op, body: Sequence[Op], chosen: set[Op]) -> Op:
    inside = {each for op in body for each in op.walk()}
    inputs = (value for op in body for value in graph.inputs(op))
    outputs = [
        value
        for op in body
        if op in chosen or roles.unwraps_result(op.name)
        for value in op.results
        if roles.fits_signature(value.type) and not inside.issuperset(graph.users(value))
    ]
    outside = dict.fromkeys(value for value in inputs if graph.producer(value) not in inside)
    return new_function(like, list(outside), body, outputs)


def without(graph: Graph, ops: Iterable[Op]) -> Module:
    """Remove these ops from the module. Their results become arguments, under the same ids.

    What only they used is returned instead, so that dead code does not hide it.
    """
    gone = _with_dependants(graph, ops)
    inside = {each for op in gone for each in op.walk()}
    orphans = _take_unused_glue(graph, gone, inside)
    gone_ids = {op.id for op in inside}
    module = graph.module.rewrite(lambda op: () if op.id in gone_ids else (op,))
    stand_ins: dict[Op | None, list[Value]] = defaultdict(list)
    for op in graph.in_order(gone):
        used = (value for value in op.results if not inside.issuperset(graph.users(value)))
        stand_ins[graph.function_of(op)] += used
    entry_of = {op: each for each in graph.functions for op in each.regions[0][0].ops}
    unused = defaultdict(list)
    for value, producer in orphans.items():
        unused[entry_of.get(producer)].append(value)
    for function in graph.functions:
        if function not in inside:
            module = widen(module, function.id, stand_ins[function], unused[function])
    return module


def _with_dependants(graph: Graph, ops: Iterable[Op]) -> set[Op]:
    """No argument can stand in for a list or for a symbol, so their users have to go too."""
    gone = set(ops)
    if symbols := {roles.symbol_name(op) for op in gone.intersection(graph.globals)}:
        leaves = (op for op in graph.ops.values() if not op.regions)
        gone.update(op for op in leaves if not symbols.isdisjoint(roles.symbols_used(op)))
    pending = list(gone)
    while pending:
        for value in pending.pop().results:
            for user in graph.users(value):
                follows = roles.unwraps_result(user.name) or not roles.fits_signature(value.type)
                if follows and user not in gone:
                    gone.add(user)
                    pending.append(user)
    return gone


def _take_unused_glue(graph: Graph, gone: set[Op], inside: set[Op]) -> dict[Value, Op]:
    """Add to `inside` the feeders that nothing else uses, and return the work's unused values."""
    orphans = {}
    pending = deque(graph.in_order(gone))
    while pending:
        for value in graph.inputs(pending.popleft()):
            producer = graph.producer(value)
            if not producer or producer in inside or not inside.issuperset(graph.users(value)):
                continue
            if roles.prepares_operand(producer.name):
                inside.add(producer)
                pending.append(producer)
            elif roles.fits_signature(value.type):
                orphans[value] = producer
    return orphans
