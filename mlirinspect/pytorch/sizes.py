"""Other sizes that the dynamic dimensions of an exported program may have."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch.export.graph_signature import InputKind

Shape = tuple[int, ...]

_SMALLER = (lambda n: n - 1, lambda n: n - 2, lambda n: n // 2)
_LARGER = (lambda n: n + 3, lambda n: n + 2, lambda n: n + 1, lambda n: 2 * n)
_LEAST = (lambda n: 1, lambda n: 2)
_LARGEST_NUMBER = 2**24


def other_shapes(program: Any) -> list[list[Shape]]:
    """Give the shapes of all the user's inputs for a smaller size, a larger one and the least."""
    shapes = [getattr(each, "shape", ()) for each in _traced_inputs(program)]
    dynamic = [size.node for shape in shapes for size in shape if isinstance(size, torch.SymInt)]
    if not dynamic:
        return []
    environment = dynamic[0].shape_env
    symbols = sorted({each for size in dynamic for each in size.expr.free_symbols}, key=str)
    example = {each: environment.backed_var_to_val.get(each) for each in symbols}
    if None in example.values():
        return []

    def at(sizes: dict[Any, int]) -> list[Shape]:
        return [
            tuple(n if isinstance(n, int) else int(n.node.expr.subs(sizes)) for n in shape)
            for shape in shapes
        ]

    found = [at(example)]
    for changes in (_SMALLER, _LARGER, _LEAST):
        sizes = dict(example)
        for symbol in symbols:
            moved = (sizes | {symbol: change(example[symbol])} for change in changes)
            sizes = next((each for each in moved if is_allowed(each, program, environment)), sizes)
        found += [at(sizes)] * (at(sizes) not in found)
    return found[1:]


def ranges_of_numbers(program: Any, names: Sequence[str]) -> dict[str, tuple[float, float]]:
    """Give the values that the export holds for, for each Python int that it has left dynamic."""
    bounds = {
        name: each.node.shape_env.bound_sympy(each.node.expr)
        for name, each in zip(names, _traced_inputs(program), strict=False)
        if isinstance(each, torch.SymInt)
    }
    return {
        name: (int(max(each.lower, -_LARGEST_NUMBER)), int(min(each.upper, _LARGEST_NUMBER)))
        for name, each in bounds.items()
    }


def _traced_inputs(program: Any) -> list[Any]:
    nodes = zip(program.graph.nodes, program.graph_signature.input_specs, strict=False)
    return [node.meta.get("val") for node, spec in nodes if spec.kind is InputKind.USER_INPUT]


def is_allowed(sizes: dict[Any, int], program: Any, environment: Any) -> bool:
    """The export holds only within its ranges, and under what it assumed while it traced."""
    for size, allowed in program.range_constraints.items():
        if (value := size.subs(sizes)).is_number and not max(
            allowed.lower, 1
        ) <= value <= allowed.upper:
            return False
    if min(sizes.values()) < 1:
        return False
    assumed = (environment.replace(each).subs(sizes) for each in _assumptions(environment))
    return all(each.free_symbols or each for each in assumed)


def _assumptions(environment: Any) -> Iterator[Any]:
    yield from (each.expr for each in environment.guards)
    yield from (
        each.expr for group in environment.deferred_runtime_asserts.values() for each in group
    )
