"""The inputs on which a proposal must give PyTorch's values.

The example alone proves little: `index_put` with distinct indices, or `acos` of small numbers,
would pass with a wrong rewrite. So each operand is also redrawn, by what it is to the op. Numbers
get ties, zeros, the ends of the usual domains, all sizes, infinities and NaN. Indices get repeats
and negative values. Operands with a structure of their own, such as offsets, stay as in the
example. A case that PyTorch refuses is no case.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, fx

from mlirinspect.pytorch.internals import schema_of
from mlirinspect.workarounds.excerpts import example_shape
from mlirinspect.workarounds.rewrites.common import name_of

_INDICES = {"index", "indices", "target"}
_SORTED = {"sorted_sequence", "boundaries"}
_STRUCTURED = {"offsets", "offs", "lengths", "repeats", "sorter", "pivots", "LU_pivots", "scales"}
_COUNT_FROM_THE_END = {"index", "_unsafe_index", "index_put", "_unsafe_index_put", "put", "take"}
_DIVISIONS = {"div", "floor_divide", "fmod", "remainder"}
_SOLVERS = ("linalg_", "cholesky", "geqrf", "inverse", "triangular_solve")
_TIES_ARE_UNSPECIFIED = {"sort", "topk", "kthvalue", "median", "nanmedian", "mode"}


@dataclass(frozen=True)
class InputCase:
    name: str
    inputs: Sequence[Any]
    unless: str = ""
    """Under this assumption, a proposal may be kept although it fails the case."""
    values_only: bool = False
    """PyTorch does not say which index it gives among equal values."""
    may_overflow: bool = False


@dataclass(frozen=True)
class _CaseKind:
    name: str
    floats: Callable[[Sequence[int]], Tensor]
    integers: Callable[[Sequence[int], Any], Tensor]
    has_ties: bool = False
    unless: str = ""
    one_element: float | None = None


def _among(*values: float) -> Callable[..., Tensor]:
    dtype = torch.int64 if all(isinstance(each, int) for each in values) else torch.float64
    return lambda shape, *_: torch.tensor(values, dtype=dtype)[torch.randint(len(values), shape)]


def _up_to(most: int) -> Callable[[Sequence[int], Any], Tensor]:
    return lambda shape, info: torch.randint(max(info.min, -most), min(info.max, most) + 1, shape)


def _normal(scale: float) -> Callable[[Sequence[int]], Tensor]:
    return lambda shape: torch.randn(shape, dtype=torch.float64) * scale


_KINDS = (
    _CaseKind("random values", _normal(1), _up_to(9)),
    _CaseKind("negative indices", lambda shape: torch.rand(shape) * 2 - 1, _up_to(9)),
    _CaseKind("ties and zeros", _among(-2, 0, 0, 0.5, 3), _among(-2, 0, 0, 1, 3), has_ties=True),
    _CaseKind("domain ends", _among(-1, -0.999, -0.0, 0.999, 1, 1.001), _up_to(1), has_ties=True),
    _CaseKind("tiny values", _normal(1e-6), _among(1, 2, 3)),
    _CaseKind("large values", _normal(20), _up_to(255)),
)
_FINITE, _MODERATE = "Its operands are finite.", "Its operands are neither huge nor tiny."
_NON_FINITE = (math.nan, math.inf, -math.inf)
_BEYOND_FOR_FLOATS = (
    *(
        _CaseKind("extreme sizes", _normal(x), _up_to(9), unless=_MODERATE)
        for x in (1e4, 1e25, 1e-20)
    ),
    *(
        _CaseKind("non-finite values", _normal(1), _up_to(9), False, _FINITE, x)
        for x in _NON_FINITE
    ),
)
_SUBNORMAL = _CaseKind("extreme sizes", _normal(1e-40), _up_to(9), unless=_MODERATE)
_MANY_NON_FINITE = tuple(
    _CaseKind("non-finite values", _among(*values), _up_to(9), True, _FINITE)
    for values in ((*_NON_FINITE, -1.5, 0, 0.25, 2), (math.inf,), (-math.inf,))
)
FITS_32_BITS = f"Its integers are within ±{2**31 - 1:,}."
_ELEMENTS_PER_KIND, _MOST_DRAWS = 48, 6
"""A small op gets several draws of each kind, since one would hold few of the kind's values."""
# Compilers take integers through int16, float32 and int32. The first of these to fail sets a limit.
_BEYOND_FOR_INTEGERS = tuple(
    _CaseKind(
        "large integers", _normal(1), _up_to(more), unless=f"Its integers are within ±{most:,}."
    )
    for most, more in itertools.pairwise((255, 2**15 - 1, 2**24, 2**31 - 1, 2**62))
)


def edge_cases(
    node: fx.Node, inputs: Sequence[fx.Node], example: Sequence[Any]
) -> Iterator[InputCase]:
    """Make hard inputs for an op whose operands are, or are computed from, these nodes."""
    op, roles = name_of(node.target), [_role(node, each)[0] for each in inputs]
    numbers = [
        x
        for x, role in zip(example, roles, strict=True)
        if _is_dense(x) and x.dtype != torch.bool and role not in _INDICES | _STRUCTURED
    ]
    has_floats = any(x.is_floating_point() for x in numbers)
    has_integers = any(not x.is_floating_point() and x.itemsize > 1 for x in numbers)
    can_be_negative = op in _COUNT_FROM_THE_END and _INDICES.intersection(roles)
    floats = (*_BEYOND_FOR_FLOATS, *_MANY_NON_FINITE * (not _is_solver(op)))
    floats += (_SUBNORMAL,) * (torch.Tag.pointwise in node.target.tags)
    kinds = (*_KINDS, *floats * has_floats, *_BEYOND_FOR_INTEGERS * has_integers)
    size = max((x.numel() for x in example if _is_dense(x)), default=0)
    draws = min(math.ceil(_ELEMENTS_PER_KIND / size), _MOST_DRAWS) if size else 1
    for seed, kind in enumerate(each for each in kinds for _ in range(draws)):
        with torch.random.fork_rng(devices=()):
            torch.manual_seed(seed)
            drawn = [_redraw(node, each, x, kind) for each, x in zip(inputs, example, strict=True)]
        name = "fractions" if kind.name == "negative indices" and not can_be_negative else kind.name
        may_overflow = kind.unless == _MODERATE and torch.Tag.pointwise not in node.target.tags
        yield InputCase(name, drawn, kind.unless, _has_open_ties(node, drawn), may_overflow)


def example_case(node: fx.Node, operands: Sequence[Any]) -> InputCase:
    return InputCase("the example", operands, values_only=_has_open_ties(node, operands))


def _has_open_ties(node: fx.Node, operands: Sequence[Any]) -> bool:
    if name_of(node.target) not in _TIES_ARE_UNSPECIFIED or node.kwargs.get("stable"):
        return False
    return any(x.isnan().any() or x.unique().numel() < x.numel() for x in operands)


def seeded_operands(node: fx.Node, inputs: Sequence[fx.Node]) -> list[Tensor]:
    """Make up operands, for a model that has no weights to compute an example with."""
    values = [each.meta["val"] for each in inputs]
    zeros = [torch.zeros(example_shape(each), dtype=each.dtype) for each in values]
    return list(next(edge_cases(node, inputs, zeros)).inputs)


def _is_solver(op: str) -> bool:
    return op.lstrip("_").startswith(_SOLVERS) and "norm" not in op and "cross" not in op


def _redraw(node: fx.Node, operand: fx.Node, x: Any, kind: _CaseKind) -> Any:
    role, position = _role(node, operand)
    if not _is_dense(x) or role in _STRUCTURED or not x.numel():
        return x
    if x.dtype == torch.bool:
        return _like(x, torch.rand(x.shape) < 0.5)
    if x.is_floating_point() or x.is_complex():
        drawn = _floats(node, role, x, kind)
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
        elif name_of(node.target) in _DIVISIONS and role == "other":
            # One zero would make PyTorch refuse the case, and -1 can overflow and kill the process.
            drawn = drawn.masked_fill((drawn == 0) | (drawn == -1), 3)
    return _like(x, drawn.to(x.dtype).sort().values if role in _SORTED else drawn)


def _floats(node: fx.Node, role: str | None, x: Tensor, kind: _CaseKind) -> Tensor:
    op = name_of(node.target)
    if kind.unless and role in _multiplied_with_padding(node):
        kind = _KINDS[0]
    drawn = kind.floats(x.shape)
    if _is_solver(op) and _is_square(x):
        drawn = _well_conditioned(drawn, definite="cholesky" in op)
        if op == "linalg_cholesky_ex" and kind is _KINDS[1]:
            drawn[..., -1, -1] *= -1
        elif kind is _KINDS[0] and not any(word in op for word in ("chol", "triang", "lu_solve")):
            drawn = drawn.roll(1, -2)
    if kind.one_element is not None:
        drawn.view(-1)[torch.randint(x.numel(), ())] = kind.one_element
    return drawn


def _multiplied_with_padding(node: fx.Node) -> list[str]:
    """PyTorch's own kernels disagree on whether an infinity in these operands meets the zeros."""
    op, arguments = name_of(node.target), _arguments(node)
    is_transposed = arguments.get("transposed")
    if op == "convolution_backward" and any(arguments["padding"]):
        return ["input", "weight"] if is_transposed else ["grad_output"]
    return ["weight"] if "conv" in op and "backward" not in op and not is_transposed else []


def _role(node: fx.Node, operand: fx.Node) -> tuple[str | None, int]:
    """Name the parameter that the operand is given for, with its place if that is a list."""
    for name, given in _arguments(node).items():
        listed = given if isinstance(given, list | tuple) else [given]
        if operand in listed:
            is_ordered_by_index = name in _SORTED and _arguments(node).get("sorter")
            return "sorter" if is_ordered_by_index else name, listed.index(operand)
    return None, 0


def _arguments(node: fx.Node) -> dict[str, Any]:
    names = (each.name for each in schema_of(node.target).arguments)
    return dict(zip(names, node.args, strict=False)) | dict(node.kwargs)


def _indices(node: fx.Node, position: int, x: Tensor, kind: _CaseKind) -> Tensor:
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


def _is_dense(x: Any) -> bool:
    return isinstance(x, Tensor) and x.layout is torch.strided and not x.is_quantized


def _is_square(x: Tensor) -> bool:
    return bool(x.dim() > 1 and x.shape[-1] == x.shape[-2])


def _well_conditioned(matrix: Tensor, *, definite: bool) -> Tensor:
    """Near a singular matrix, two right answers differ by any amount."""
    heavy = torch.eye(matrix.shape[-1]) * (2 * matrix.abs().sum((-1, -2), True) + 1e-30)
    return matrix + matrix.mT + heavy if definite else matrix + heavy


def _like(x: Tensor, values: Tensor) -> Tensor:
    """Give the values the example's dtype and strides."""
    return torch.empty_like(x).copy_(values)
