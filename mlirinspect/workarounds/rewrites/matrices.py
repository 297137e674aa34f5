"""Linear algebra on small matrices, with the elimination unrolled."""

from typing import Any

import torch
from torch import Tensor

from mlirinspect.workarounds.rewrites.common import (
    fill_unless,
    full_precision,
    is_number,
    name_of,
    require,
)
from mlirinspect.workarounds.rewrites.registry import rewrite

# How an infinity spreads through these depends on the order in which LAPACK works.
_FINITE = "Its operands are finite."
_REGULAR = "that the matrix is not singular"
_OF_LOW_RANK = "If the columns are dependent, the factors are not unique, and may not be LAPACK's."
_OF_SINGULAR = (
    "For a singular matrix only `info` is PyTorch's; the solution is not finite in either."
)


def identity_like(a: Tensor) -> Tensor:
    places = torch.arange(a.shape[-1])
    return (places == places.unsqueeze(-1)).to(a.dtype).expand(a.shape)


def require_small(a: Tensor, most: int) -> None:
    is_real = full_precision(a).is_floating_point()
    require(is_real and 0 < min(a.shape[-2:]) <= most, f"a real matrix of at most {most} rows")


def exchanged(rows: Tensor, step: int, other: Tensor) -> Tensor:
    """Exchange the row `step` of each matrix with the row whose number is in `other`."""
    places = torch.arange(rows.shape[-2], dtype=torch.int32).unsqueeze(-1)
    chosen = fill_unless(places == other, rows, 0).sum(-2, True)
    rows = torch.where(places == other, rows[..., step : step + 1, :], rows)
    return torch.where(places == step, chosen, rows)


def factorised(a: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Eliminate with row exchanges, and return L and U in one matrix, the pivots, and `info`."""
    require_small(a, 32)
    rows = torch.arange(a.shape[-2], dtype=torch.int32).unsqueeze(-1)
    columns, pivots = torch.arange(a.shape[-1], dtype=torch.int32), []
    info = torch.zeros((*a.shape[:-2], 1, 1), dtype=torch.int32)
    for step in range(min(a.shape[-2:])):
        column = a[..., step : step + 1]
        sizes = fill_unless(rows >= step, fill_unless(is_number(column), column.abs(), 0), -1)
        pivots.append(fill_unless(sizes == sizes.amax(-2, True), rows, len(rows)).amin(-2, True))
        a = exchanged(a, step, pivots[-1])
        row = a[..., step : step + 1, :]
        pivot = row[..., step : step + 1]
        info = fill_unless((info != 0) | (pivot != 0), info, step + 1)
        factors = a[..., step : step + 1] / fill_unless(pivot != 0, pivot, 1)
        below = torch.where(columns == step, factors, a - factors * row)
        a = torch.where((rows > step) & (columns >= step), below, a)
    return a, torch.cat(pivots, -1).squeeze(-2) + 1, info.reshape(a.shape[:-2])


def permuted(b: Tensor, pivots: Tensor, undo: bool = False) -> Tensor:
    """Make the row exchanges that LAPACK's pivots stand for."""
    steps = range(pivots.shape[-1])
    for step in reversed(steps) if undo else steps:
        b = exchanged(b, step, pivots[..., step : step + 1].unsqueeze(-1) - 1)
    return b


@rewrite("linalg_lu_factor_ex", assumes=_FINITE)
def lu_by_elimination(a: Tensor, pivot: bool = True, check_errors: bool = False) -> Any:
    """Gaussian elimination, unrolled."""
    require(pivot, "pivoting")
    return factorised(a)


@rewrite("lu_unpack")
def lu_unpack_by_masks(lu: Tensor, pivots: Tensor, data: bool = True, order: bool = True) -> Any:
    """Two masks, and the row exchanges on an identity matrix."""
    require(data and order, "all of its results")
    require_small(lu, 32)
    rows, columns, rank = torch.arange(lu.shape[-2]), torch.arange(lu.shape[-1]), pivots.shape[-1]
    identity = identity_like(lu[..., :1].expand(*lu.shape[:-1], len(rows)))
    is_below = rows.unsqueeze(-1) > columns
    lower = torch.where(is_below[:, :rank], lu[..., :rank], identity[..., :rank])
    return permuted(identity, pivots).mT, lower, fill_unless(~is_below, lu, 0)[..., :rank, :]


@rewrite("linalg_lu", assumes=_FINITE)
def plu_by_elimination(a: Tensor, pivot: bool = True) -> Any:
    """Gaussian elimination, unrolled."""
    return lu_unpack_by_masks(*lu_by_elimination(a, pivot)[:2])


@rewrite("linalg_lu_solve")
def lu_solve_by_substitution(
    lu: Tensor, pivots: Tensor, b: Tensor, left: bool = True, adjoint: bool = False
) -> Tensor:
    """Row exchanges and two substitutions, unrolled."""
    if not left:
        return lu_solve_by_substitution(lu, pivots, b.mT, adjoint=not adjoint).mT
    if adjoint:
        x = substitute(lu.mT, substitute(lu.mT, b, upper=False), upper=True, unit=True)
        return permuted(x, pivots, undo=True)
    return substitute(lu, substitute(lu, permuted(b, pivots), upper=False, unit=True), upper=True)


@rewrite(
    "linalg_inv_ex linalg_inv inverse",
    takes="op",
    drops=_REGULAR,
    note=_OF_SINGULAR,
)
def inverse_by_elimination(op: Any, a: Tensor, check_errors: bool = False) -> Any:
    """Gaussian elimination, unrolled."""
    lu, pivots, info = factorised(a)
    inverse = lu_solve_by_substitution(lu, pivots, identity_like(a))
    return (inverse, info) if name_of(op).endswith("_ex") else inverse


@rewrite(
    "_linalg_solve_ex linalg_solve_ex linalg_solve",
    takes="op",
    drops=_REGULAR,
    note=_OF_SINGULAR,
)
def solve_by_elimination(op: Any, a: Tensor, b: Tensor, left: bool = True, **_: Any) -> Any:
    """Gaussian elimination, unrolled."""
    lu, pivots, info = factorised(a)
    if b.dim() == 1 or b.shape == a.shape[:-1]:
        x = lu_solve_by_substitution(lu, pivots, b.unsqueeze(-1), adjoint=not left).squeeze(-1)
    else:
        x = lu_solve_by_substitution(lu, pivots, b, left)
    unused = (None, None) if name_of(op).startswith("_") else ()
    return (x, *unused, info) if name_of(op).endswith("_ex") else x


@rewrite("_linalg_det linalg_det _linalg_slogdet linalg_slogdet", takes="op", assumes=_FINITE)
def determinant_by_elimination(op: Any, a: Tensor) -> Any:
    """The product of the pivots of an unrolled elimination."""
    lu, pivots, _ = factorised(a)
    diagonal = fill_unless(identity_like(a) == 1, lu, 0).sum(-1)
    factors = torch.where(pivots == torch.arange(1, a.shape[-1] + 1), diagonal, -diagonal)
    if "slogdet" in name_of(op):
        return factors.sign().prod(-1), factors.abs().log().sum(-1)
    return factors.prod(-1) if name_of(op) == "linalg_det" else (factors.prod(-1),)


def substitute(a: Tensor, b: Tensor, upper: bool, unit: bool = False) -> Tensor:
    """Find the x of `a @ x == b`. Only one triangle of `a` is read."""
    size = a.shape[-1]
    require_small(a, 64)
    places = torch.arange(size).unsqueeze(-1)
    for step in reversed(range(size)) if upper else range(size):
        column, row = a[..., step : step + 1], b[..., step : step + 1, :]
        row = row if unit else row / column[..., step : step + 1, :]
        is_open = places < step if upper else places > step
        b = torch.where(places == step, row, torch.where(is_open, b - column * row, b))
    return b


@rewrite("linalg_solve_triangular")
def solve_by_substitution(
    a: Tensor, b: Tensor, upper: bool, left: bool = True, unitriangular: bool = False
) -> Tensor:
    """Substitution, unrolled."""
    if left:
        return substitute(a, b, upper, unitriangular)
    return substitute(a.mT, b.mT, not upper, unitriangular).mT


@rewrite("triangular_solve")
def triangular_solve_by_substitution(
    b: Tensor, a: Tensor, upper: bool = True, transpose: bool = False, unitriangular: bool = False
) -> tuple[Tensor, Tensor]:
    """Substitution, unrolled."""
    x = substitute(a.mT if transpose else a, b, upper != transpose, unitriangular)
    return x, a.expand(*x.shape[:-2], -1, -1)


@rewrite("cholesky_solve")
def cholesky_solve_by_substitution(b: Tensor, factor: Tensor, upper: bool = False) -> Tensor:
    """Two substitutions, unrolled."""
    lower = factor.mT if upper else factor
    return substitute(lower.mT, substitute(lower, b, upper=False), upper=True)


@rewrite("cholesky_inverse", assumes=_FINITE)
def cholesky_inverse_by_substitution(factor: Tensor, upper: bool = False) -> Tensor:
    """Two substitutions, unrolled."""
    return cholesky_solve_by_substitution(identity_like(factor), factor, upper)


@rewrite(
    "cholesky linalg_cholesky linalg_cholesky_ex",
    takes="op",
    note="If `info` is not zero, the factor is unfinished. LAPACK leaves open how far it got.",
)
def cholesky_by_columns(op: Any, a: Tensor, upper: bool = False, **_: Any) -> Any:
    """Cholesky's algorithm, unrolled."""
    require_small(a, 64)
    a = rest = a.mT if upper else a
    rows, columns = torch.arange(a.shape[-1]).unsqueeze(-1), []
    info = torch.zeros((*a.shape[:-2], 1, 1), dtype=torch.int32)
    for step in range(a.shape[-1]):
        pivot, has_stopped = rest[..., step : step + 1, step : step + 1], info != 0
        info = fill_unless(has_stopped | (pivot > 0), info, step + 1)
        done = torch.where(rows == step, pivot.sqrt(), rest[..., step : step + 1] / pivot.sqrt())
        # LAPACK stops at the first pivot that is not positive, and leaves the rest as it was.
        undone = torch.where((rows == step) & ~has_stopped, pivot, a[..., step : step + 1])
        columns.append(fill_unless(rows >= step, torch.where(info == 0, done, undone), 0))
        rest = rest - columns[-1] * columns[-1].mT
    factor = torch.cat(columns, -1).mT if upper else torch.cat(columns, -1)
    return (factor, info.reshape(a.shape[:-2])) if name_of(op).endswith("_ex") else factor


@rewrite("geqrf", assumes=_FINITE, note=_OF_LOW_RANK)
def reflections_by_householder(a: Tensor) -> tuple[Tensor, Tensor]:
    """Householder's reflections, unrolled.

    As in LAPACK, the results are R with the normals below its diagonal, and their factors.
    """
    require_small(a, 32)
    rows, columns, factors = torch.arange(a.shape[-2]).unsqueeze(-1), torch.arange(a.shape[-1]), []
    for step in range(min(a.shape[-2:])):
        column = fill_unless(rows >= step, a[..., step : step + 1], 0)
        # So that no square overflows or vanishes, the column is scaled to a size of one.
        scale = column.abs().amax(-2, True)
        column = column / fill_unless(scale != 0, scale, 1)
        first, below = column[..., step : step + 1, :], fill_unless(rows > step, column, 0)
        length = (column * column).sum(-2, True).sqrt()
        # The diagonal changes its sign, unless there is nothing to clear below it.
        reflects = below.abs().amax(-2, True) != 0
        diagonal = torch.where(first < 0, length, -length)
        normal = fill_unless(rows != step, fill_unless(reflects, below / (first - diagonal), 0), 1)
        factors.append(fill_unless(reflects, (diagonal - first) / diagonal, 0))
        a = torch.where(columns >= step, reflected(a, normal, factors[-1]), a)
        a = torch.where((columns == step) & (rows > step), normal, a)
    return a, torch.cat(factors, -1).squeeze(-2)


def reflected(b: Tensor, normal: Tensor, factor: Tensor) -> Tensor:
    return b - factor * normal * (normal * b).sum(-2, True)


@rewrite("ormqr", assumes=_FINITE)
def product_with_reflections(
    a: Tensor, factors: Tensor, b: Tensor, left: bool = True, transpose: bool = False
) -> Tensor:
    """One reflection after another, unrolled."""
    if not left:
        return product_with_reflections(a, factors, b.mT, transpose=not transpose).mT
    require_small(a, 32)
    rows, steps = torch.arange(a.shape[-2]).unsqueeze(-1), range(factors.shape[-1])
    for step in steps if transpose else reversed(steps):
        normal = torch.where(rows > step, a[..., step : step + 1], (rows == step).to(a.dtype))
        b = reflected(b, normal, factors[..., None, step : step + 1])
    return b


@rewrite("linalg_householder_product", assumes=_FINITE)
def product_of_reflections(a: Tensor, factors: Tensor, columns: int | None = None) -> Tensor:
    """The reflections of an identity matrix, unrolled."""
    identity = torch.arange(a.shape[-2]).unsqueeze(-1) == torch.arange(columns or a.shape[-1])
    return product_with_reflections(a, factors, identity.to(a.dtype).expand(*a.shape[:-1], -1))


@rewrite("linalg_qr", assumes=_FINITE, note=_OF_LOW_RANK)
def qr_by_reflections(a: Tensor, mode: str = "reduced") -> tuple[Tensor, Tensor]:
    """Householder's reflections, unrolled."""
    packed, factors = reflections_by_householder(a)
    kept = a.shape[-2] if mode == "complete" else min(a.shape[-2:])
    is_in_r = torch.arange(kept).unsqueeze(-1) <= torch.arange(a.shape[-1])
    q = product_of_reflections(packed, factors, kept)
    return q, fill_unless(is_in_r, packed[..., :kept, :], 0)


@rewrite("_grouped_mm grouped_mm_fallback", quadratic="rows times groups")
def grouped_matmul_by_masks(
    x: Tensor, weights: Tensor, offs: Any = None, bias: Any = None, out_dtype: Any = None
) -> Tensor:
    """A product with every group's matrix, of which each row keeps its own."""
    require(x.dim() == 2 and weights.dim() == 3 and offs is not None, "rows that offsets divide")
    require(bias is None and out_dtype in (None, x.dtype), "no bias or other dtype, as on the CPU")
    group = (torch.arange(len(x)).unsqueeze(-1) >= offs).int().sum(-1)
    is_own = group == torch.arange(len(weights)).unsqueeze(-1)
    return fill_unless(is_own.unsqueeze(-1), x @ weights, 0).sum(0)
