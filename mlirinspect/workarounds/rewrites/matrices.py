"""Linear algebra on small matrices, with the elimination unrolled."""

from typing import Any

import torch
from torch import Tensor

from mlirinspect.workarounds.rewrites.common import fill_unless, name_of, require
from mlirinspect.workarounds.rewrites.registry import rewrite

_REGULAR = "The matrix is not singular: nothing checks that at run time."


def identity_like(a: Tensor) -> Tensor:
    places = torch.arange(a.shape[-1])
    return (places == places.unsqueeze(-1)).to(a.dtype).expand(a.shape)


def eliminate(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """Find the x of `a @ x == b` and the factors of `det(a)`, by Gauss-Jordan with pivoting."""
    size = a.shape[-1]
    require(a.is_floating_point() and 0 < size <= 32, "a real matrix of at most 32 rows")
    batch = torch.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    rows = torch.cat([a.expand(*batch, -1, -1), b.expand(*batch, -1, -1)], -1)
    places, factors = torch.arange(size, dtype=torch.int32).unsqueeze(-1), []
    for step in range(size):
        sizes = fill_unless(places >= step, rows[..., step : step + 1].abs(), -1)
        best = fill_unless(sizes == sizes.amax(-2, True), places, size).amin(-2, True)
        chosen = fill_unless(places == best, rows, 0).sum(-2, True)
        rows = torch.where(places == best, rows[..., step : step + 1, :], rows)
        pivot = chosen[..., step : step + 1]
        factors.append(torch.where(best == step, pivot, -pivot).squeeze(-1))
        chosen = chosen / fill_unless(pivot != 0, pivot, 1)
        rows = torch.where(places == step, chosen, rows - rows[..., step : step + 1] * chosen)
    return rows[..., size:], torch.cat(factors, -1)


def no_errors(a: Tensor) -> Tensor:
    return torch.zeros(a.shape[:-2], dtype=torch.int32)


@rewrite("linalg_inv_ex linalg_inv inverse", assumes=_REGULAR, takes="op")
def inverse_by_elimination(op: Any, a: Tensor, check_errors: bool = False) -> Any:
    """Gauss-Jordan elimination, unrolled."""
    inverse, _ = eliminate(a, identity_like(a))
    return (inverse, no_errors(a)) if name_of(op).endswith("_ex") else inverse


@rewrite("_linalg_solve_ex linalg_solve_ex linalg_solve", assumes=_REGULAR, takes="op")
def solve_by_elimination(op: Any, a: Tensor, b: Tensor, left: bool = True, **_: Any) -> Any:
    """Gauss-Jordan elimination, unrolled."""
    if b.dim() == 1 or b.shape == a.shape[:-1]:
        x = eliminate(a if left else a.mT, b.unsqueeze(-1))[0].squeeze(-1)
    else:
        x = eliminate(a, b)[0] if left else eliminate(a.mT, b.mT)[0].mT
    factors = (None, None) if name_of(op).startswith("_") else ()
    return (x, *factors, no_errors(a)) if name_of(op).endswith("_ex") else x


@rewrite("_linalg_det linalg_det", takes="op")
def determinant_by_elimination(op: Any, a: Tensor) -> Any:
    """The product of the pivots of an unrolled elimination."""
    determinant = eliminate(a, a[..., :1])[1].prod(-1)
    return determinant if name_of(op) == "linalg_det" else (determinant,)


@rewrite("_linalg_slogdet linalg_slogdet", assumes=_REGULAR)
def slogdet_by_elimination(a: Tensor) -> tuple[Tensor, Tensor]:
    """The signs and logarithms of the pivots of an unrolled elimination."""
    _, factors = eliminate(a, a[..., :1])
    return factors.sign().prod(-1), factors.abs().log().sum(-1)


def substitute(a: Tensor, b: Tensor, upper: bool, unit: bool = False) -> Tensor:
    """Find the x of `a @ x == b`. Only one triangle of `a` is read."""
    size = a.shape[-1]
    require(a.is_floating_point() and 0 < size <= 64, "a real matrix of at most 64 rows")
    places = torch.arange(size).unsqueeze(-1)
    for step in reversed(range(size)) if upper else range(size):
        column, row = a[..., step : step + 1], b[..., step : step + 1, :]
        row = row if unit else row / column[..., step : step + 1, :]
        is_open = places < step if upper else places > step
        b = torch.where(places == step, row, torch.where(is_open, b - column * row, b))
    return b


@rewrite("linalg_solve_triangular", assumes=_REGULAR)
def solve_by_substitution(
    a: Tensor, b: Tensor, upper: bool, left: bool = True, unitriangular: bool = False
) -> Tensor:
    """Substitution, unrolled."""
    if left:
        return substitute(a, b, upper, unitriangular)
    return substitute(a.mT, b.mT, not upper, unitriangular).mT


@rewrite("triangular_solve", assumes=_REGULAR)
def triangular_solve_by_substitution(
    b: Tensor, a: Tensor, upper: bool = True, transpose: bool = False, unitriangular: bool = False
) -> tuple[Tensor, Tensor]:
    """Substitution, unrolled."""
    x = substitute(a.mT if transpose else a, b, upper != transpose, unitriangular)
    return x, a.expand(*x.shape[:-2], -1, -1)


@rewrite("cholesky_solve", assumes=_REGULAR)
def cholesky_solve_by_substitution(b: Tensor, factor: Tensor, upper: bool = False) -> Tensor:
    """Two substitutions, unrolled."""
    lower = factor.mT if upper else factor
    return substitute(lower.mT, substitute(lower, b, upper=False), upper=True)


@rewrite("cholesky_inverse", assumes=_REGULAR)
def cholesky_inverse_by_substitution(factor: Tensor, upper: bool = False) -> Tensor:
    """Two substitutions, unrolled."""
    return cholesky_solve_by_substitution(identity_like(factor), factor, upper)


@rewrite(
    "cholesky linalg_cholesky linalg_cholesky_ex",
    assumes="The matrix is positive definite: nothing checks that at run time.",
    takes="op",
)
def cholesky_by_columns(op: Any, a: Tensor, upper: bool = False, **_: Any) -> Any:
    """Cholesky's algorithm, unrolled."""
    size = a.shape[-1]
    require(a.is_floating_point() and 0 < size <= 64, "a real matrix of at most 64 rows")
    rest, columns = a.mT if upper else a, []
    for step in range(size):
        column = rest[..., step : step + 1] / rest[..., step : step + 1, step : step + 1].sqrt()
        columns.append(fill_unless(torch.arange(size).unsqueeze(-1) >= step, column, 0))
        rest = rest - columns[-1] * columns[-1].mT
    factor = torch.cat(columns, -1).mT if upper else torch.cat(columns, -1)
    return (factor, no_errors(a)) if name_of(op).endswith("_ex") else factor


@rewrite("linalg_qr")
def qr_by_reflections(a: Tensor, mode: str = "reduced") -> tuple[Tensor, Tensor]:
    """Householder's reflections, unrolled."""
    height, rank = a.shape[-2], min(a.shape[-2:])
    require(a.is_floating_point() and 0 < rank <= 32, "a real matrix of at most 32 columns")
    places, q = torch.arange(height).unsqueeze(-1), identity_like(a[..., :1] * a[..., :1].mT)
    for step in range(min(rank, height - 1)):
        first = a[..., step : step + 1, step : step + 1]
        below = fill_unless(places > step, a[..., step : step + 1], 0)
        rest = (below * below).sum(-2, True)
        length = (first * first + rest).sqrt()
        # As in LAPACK, the diagonal changes its sign, unless there is nothing to clear below it.
        head = first + torch.where(first < 0, -length, length)
        normal = torch.where(places == step, head, below)
        scaled = fill_unless(rest != 0, 2 * normal / (head * head + rest), 0)
        a = a - scaled * (normal * a).sum(-2, True)
        q = q - (q * normal.mT).sum(-1, True) * scaled.mT
    kept = height if mode == "complete" else rank
    return q[..., :kept], fill_unless(places <= torch.arange(a.shape[-1]), a, 0)[..., :kept, :]


@rewrite("_grouped_mm grouped_mm_fallback", quadratic="rows times groups")
def grouped_matmul_by_masks(x: Tensor, weights: Tensor, offs: Tensor | None = None) -> Tensor:
    """A product with every group's matrix, of which each row keeps its own."""
    require(x.dim() == 2 and weights.dim() == 3 and offs is not None, "rows that offsets divide")
    group = (torch.arange(len(x)).unsqueeze(-1) >= offs).int().sum(-1)
    is_own = group == torch.arange(len(weights)).unsqueeze(-1)
    return fill_unless(is_own.unsqueeze(-1), x @ weights, 0).sum(0)
