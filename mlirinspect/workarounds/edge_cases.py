"""The inputs on which a proposal must give PyTorch's values.

The example alone proves little: `index_put` with distinct indices, or `acos` of small numbers,
would pass with a wrong rewrite. So each operand is also redrawn, by what it is to the op. Numbers
get ties, zeros, the ends of the usual domains, and tiny and large sizes. Indices get repeats and
negative values. Operands with a structure of their own, such as offsets, stay as in the example.
A case that PyTorch refuses is no case.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, fx

from mlirinspect.workarounds.excerpts import example_shape, work_in
from mlirinspect.workarounds.rewrites.common import name_of

_INDICES = {"index", "indices", "target"}
_SORTED = {"sorted_sequence", "boundaries"}
_STRUCTURED = {"offsets", "offs", "lengths", "repeats", "sorter", "pivots", "LU_pivots", "scales"}
_COUNT_FROM_THE_END = {"index", "_unsafe_index", "index_put", "_unsafe_index_put", "put", "take"}
_SOLVERS = ("linalg_", "cholesky", "inverse", "triangular_solve")
_TIES_ARE_UNSPECIFIED = {"sort", "topk", "kthvalue", "median", "nanmedian", "mode"}


@dataclass(frozen=True)
class Case:
    name: str
    inputs: Sequence[Any]
    unless: str = ""
    """The assumption under which a proposal may be kept although it fails this case."""
    values_only: bool = False
    """PyTorch does not say which index it gives among equal values."""


@dataclass(frozen=True)
class _Kind:
    name: str
    floats: Callable[[Sequence[int]], Tensor]
    integers: Callable[[Sequence[int], Any], Tensor]
    has_ties: bool = False
    unless: str = ""


def _among(*values: float) -> Callable[..., Tensor]:
    dtype = torch.int64 if all(isinstance(each, int) for each in values) else torch.float64
    return lambda shape, *_: torch.tensor(values, dtype=dtype)[torch.randint(len(values), shape)]


def _up_to(most: int) -> Callable[[Sequence[int], Any], Tensor]:
    return lambda shape, info: torch.randint(max(info.min, -most), min(info.max, most) + 1, shape)


def _normal(scale: float) -> Callable[[Sequence[int]], Tensor]:
    return lambda shape: torch.randn(shape, dtype=torch.float64) * scale


_KINDS = (
    _Kind("random values", _normal(1), _up_to(9)),
    _Kind("negative indices", lambda shape: torch.rand(shape) * 2 - 1, _up_to(9)),
    _Kind("ties and zeros", _among(-2, 0, 0, 0.5, 3), _among(-2, 0, 0, 1, 3), has_ties=True),
    _Kind("domain ends", _among(-1, -0.999, -0.0, 0.999, 1, 1.001), _up_to(1), has_ties=True),
    _Kind("tiny values", _normal(1e-6), _among(1, 2, 3)),
    _Kind("large values", _normal(20), _up_to(255)),
    _Kind(
        "extreme values",
        _among(-math.inf, math.inf, math.nan, -1.5, 0.25, 2, 3),
        _up_to(2**40),
        has_ties=True,
    ),
)


def edge_cases(node: fx.Node, inputs: Sequence[fx.Node], example: Sequence[Any]) -> Iterator[Case]:
    """For an op whose operands are, or are computed from, these inputs."""
    op = name_of(node.target)
    for seed, kind in enumerate(_KINDS):
        with torch.random.fork_rng(devices=()):
            torch.manual_seed(seed)
            drawn = [_redraw(node, each, x, kind) for each, x in zip(inputs, example, strict=True)]
        is_extreme = kind.name == "extreme values"
        if is_extreme and _is_solver(op):
            continue
        has_floats = any(isinstance(x, Tensor) and x.is_floating_point() for x in example)
        unless = (
            "Its operands are finite." if has_floats else "Its integers stay far from overflow."
        )
        is_open = op in _TIES_ARE_UNSPECIFIED and not node.kwargs.get("stable")
        has_ties = is_open and any(x.unique().numel() < x.numel() or kind.has_ties for x in drawn)
        yield Case(kind.name, drawn, unless * is_extreme, values_only=has_ties)


def seeded_operands(node: fx.Node, inputs: Sequence[fx.Node]) -> list[Tensor]:
    """In place of an example, where the model has no weights to compute one with."""
    values = [each.meta["val"] for each in inputs]
    zeros = [torch.zeros(example_shape(each), dtype=each.dtype) for each in values]
    return list(next(edge_cases(node, inputs, zeros)).inputs)


def model_cases(module: fx.GraphModule, example: Sequence[Any]) -> Iterator[Case]:
    """Nothing says what a model's inputs mean, so these stay among the example's own values."""
    yield Case("the example", example)
    ops = {name_of(node.target) for node in work_in(module)}
    special, arguments = _with_structure(module), module.graph.find_nodes(op="placeholder")
    are_free = [
        isinstance(x, Tensor) and x.numel() > 1 and node not in special
        for node, x in zip(arguments[len(arguments) - len(example) :], example, strict=True)
    ]
    generator = torch.Generator().manual_seed(0)
    orders: dict[str, Callable[[int], Tensor]] = {
        "shuffled inputs": lambda count: torch.randperm(count, generator=generator),
        "inputs with repeats": lambda count: torch.randint(count, (count,), generator=generator),
    }
    for name, order in orders.items() if any(are_free) else ():
        has_open_ties = "repeats" in name and bool(ops & _TIES_ARE_UNSPECIFIED)
        drawn = [
            _like(x, x.reshape(-1)[order(x.numel())].reshape(x.shape)) if is_free else x
            for x, is_free in zip(example, are_free, strict=True)
        ]
        yield Case(name, drawn, unless="Equal values may come in another order." * has_open_ties)


def _with_structure(module: fx.GraphModule) -> set[fx.Node]:
    """The nodes that some op needs sorted, regular or otherwise special, and their sources."""
    found: set[fx.Node] = set()
    for node in reversed(module.graph.nodes):
        op = name_of(node.target) if isinstance(node.target, torch._ops.OpOverload) else ""
        # A sort or a running sum has its order whatever goes in.
        if (node in found and op not in ("sort", "cumsum")) or _is_solver(op):
            found.update(node.all_input_nodes)
        elif op:
            roles = {each: _role(node, each)[0] for each in node.all_input_nodes}
            found.update(each for each, role in roles.items() if role in _SORTED | _STRUCTURED)
    return found


def _is_solver(op: str) -> bool:
    return op.lstrip("_").startswith(_SOLVERS) and "norm" not in op and "cross" not in op


def _redraw(node: fx.Node, operand: fx.Node, x: Any, kind: _Kind) -> Any:
    role, position = _role(node, operand)
    if not isinstance(x, Tensor) or role in _STRUCTURED or not x.numel():
        return x
    if x.dtype == torch.bool:
        return _like(x, torch.rand(x.shape) < 0.5)
    if x.is_floating_point() or x.is_complex():
        drawn = kind.floats(x.shape)
        if _is_solver(name_of(node.target)) and _is_square(x):
            drawn = _well_conditioned(drawn, definite="cholesky" in name_of(node.target))
    elif role in _INDICES:
        drawn = _indices(node, position, x, kind)
    elif name_of(node.target) in _TIES_ARE_UNSPECIFIED and kind is _KINDS[0]:
        drawn = torch.randperm(x.numel()).reshape(x.shape)
    elif role is None:
        # It reaches the op through others, and may be an index by then.
        drawn = x.reshape(-1)[torch.randint(x.numel(), x.shape)]
    else:
        drawn = kind.integers(x.shape, torch.iinfo(x.dtype))
        if "shift" in name_of(node.target) and role == "other":
            drawn = drawn % (8 * x.dtype.itemsize - 1)
    return _like(x, drawn.to(x.dtype).sort().values if role in _SORTED else drawn)


def _role(node: fx.Node, operand: fx.Node) -> tuple[str | None, int]:
    """The name of the parameter that the operand is given for, and its place if that is a list."""
    for name, given in _arguments(node).items():
        listed = given if isinstance(given, list | tuple) else [given]
        if operand in listed:
            is_ordered_by_index = name in _SORTED and _arguments(node).get("sorter")
            return "sorter" if is_ordered_by_index else name, listed.index(operand)
    return None, 0


def _arguments(node: fx.Node) -> dict[str, Any]:
    names = (each.name for each in node.target._schema.arguments)
    return dict(zip(names, node.args, strict=False)) | dict(node.kwargs)


def _indices(node: fx.Node, position: int, x: Tensor, kind: _Kind) -> Tensor:
    op, arguments = name_of(node.target), _arguments(node)
    shape = example_shape(node.args[0].meta["val"]) or [1]
    if op in ("put", "take"):
        size = math.prod(shape)
    elif "dim" in arguments or op in _COUNT_FROM_THE_END or "embedding" in op:
        size = shape[arguments.get("dim", position)]
    else:
        # Some kernels do not check their indices, so these stay where the example's are.
        return x.reshape(-1)[torch.randint(x.numel(), x.shape)]
    if kind.has_ties:
        return _among(0, size - 1)(x.shape)
    is_negative = kind.name == "negative indices" and op in _COUNT_FROM_THE_END
    return torch.randint(-size if is_negative else 0, max(size, 1), x.shape)


def _is_square(x: Tensor) -> bool:
    return bool(x.dim() > 1 and x.shape[-1] == x.shape[-2])


def _well_conditioned(matrix: Tensor, *, definite: bool) -> Tensor:
    """Near a singular matrix, two right answers differ by any amount."""
    heavy = torch.eye(matrix.shape[-1]) * (2 * matrix.abs().sum((-1, -2), True) + 1e-6)
    return matrix + matrix.mT + heavy if definite else matrix + heavy


def _like(x: Tensor, values: Tensor) -> Tensor:
    """With the example's dtype and strides."""
    return torch.empty_like(x).copy_(values)
