"""Follows the branches, loops and calls of the torch dialect, for any evaluator of single ops."""

from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from mlirinspect.ir import roles
from mlirinspect.ir.graph import Graph
from mlirinspect.ir.model import Block, Op
from mlirinspect.pytorch.model import CannotEvaluate

Apply = Callable[[Op, Mapping[int, Any]], Mapping[int, Any]]
"""Given the values so far by their ids, this gives those of the op's results."""

_MOST_TURNS = 10_000


def is_control_flow(op: Op) -> bool:
    return op.name == "func.call" or (bool(op.regions) and op.name != "torch.operator")


def follow(op: Op, values: Mapping[int, Any], apply: Apply, graph: Graph) -> list[Any]:
    """Return the results of an op that holds other ops or calls them."""
    operands = [values[each.id] for each in op.operands]
    if op.name == "torch.prim.If":
        return run_block(op.regions[0 if operands[0] else 1][0], (), values, apply)
    if op.name == "torch.prim.Loop":
        turns, goes_on, *carried = operands
        for turn in range(_MOST_TURNS):
            if not (goes_on and turn < turns):
                return carried
            goes_on, *carried = run_block(op.regions[0][0], [turn, *carried], values, apply)
        raise CannotEvaluate(f"a loop has not ended after {_MOST_TURNS:,} turns")
    if op.name in ("torch.shape.calculate", "torch.dtype.calculate"):
        return run_block(op.regions[0][0], (), values, apply)
    called = (each for each in graph.functions if roles.symbol_name(each) in roles.symbols_used(op))
    if op.name == "func.call" and (function := next(called, None)):
        return run_block(function.regions[0][0], operands, {}, apply)
    raise CannotEvaluate(f"{op.name} cannot be followed")


def run_block(
    block: Block, arguments: Sequence[Any], around: Mapping[int, Any], apply: Apply
) -> list[Any]:
    """Return the operands of the block's terminator."""
    own = {each.id: value for each, value in zip(block.arguments, arguments, strict=True)}
    values: Mapping[int, Any] = ChainMap(own, around)  # type: ignore[arg-type]
    *body, terminator = block.ops
    for op in body:
        own |= apply(op, values)
    return [values[each.id] for each in terminator.operands]
