"""Solvers of min ‖Xw − y‖, each entirely in the precision of X (n, p) and y (n,).

A function decorated with `@register_solver()` is a method of the solvers study. Its name is
the method's name, the first paragraph of its docstring describes it in the report, and its
keyword arguments are its settings.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from simstat.core.cell import Array
from simstat.numerics.gram_schmidt import factor_gram_schmidt
from simstat.numerics.iterative_solvers import (
    DEFAULT_MAX_ITERATIONS,
    IterativeSolution,
    run_conjugate_gradient,
    solve_normal_equations,
)
from simstat.numerics.lapack import BreakdownError, get_lapack_routine, query_workspace_size

SolveFunction = Callable[..., Any]  # returns w, or an `IterativeSolution`


@dataclass(frozen=True)
class Solver:
    """A registered solver and its estimated cost."""

    solve: SolveFunction
    relative_cost: float  # in factorisations, for run-time estimates
    solve_polynomial: SolveFunction | None  # takes x, y, terms and forms the powers itself
    compute_q: Callable[[Array], Array] | None  # of a QR method: its orthogonal factor of X
    is_iterative: bool  # `solve` returns an `IterativeSolution`


SOLVERS: dict[str, Solver] = {}


def register_solver(
    relative_cost: float = 1,
    solve_polynomial: SolveFunction | None = None,
    compute_q: Callable[[Array], Array] | None = None,
    is_iterative: bool = False,
) -> Callable[[SolveFunction], SolveFunction]:
    """Return a decorator that adds a function to `SOLVERS` under its name."""

    def register_function(solve: SolveFunction) -> SolveFunction:
        SOLVERS[solve.__name__] = Solver(
            solve, relative_cost, solve_polynomial, compute_q, is_iterative
        )
        return solve

    return register_function


def describe_solver(name: str) -> str:
    """Return the first paragraph of the docstring of solver `name`, on one line."""
    return " ".join((SOLVERS[name].solve.__doc__ or "").split("\n\n")[0].split())


@register_solver()
def inverse(x: Array, y: Array) -> Array:
    """Forms the inverse of XᵀX by LU factorisation, and multiplies Xᵀy by it."""
    lu, pivots, info = get_lapack_routine("getrf", x.dtype)(
        _compute_gram_matrix(x), overwrite_a=True
    )
    _check_lapack_info(info, "XᵀX is exactly singular once rounded")
    workspace_size = query_workspace_size("getri", x.dtype, len(lu))
    inverted, _ = get_lapack_routine("getri", x.dtype)(
        lu, pivots, workspace_size, overwrite_lu=True
    )
    return inverted @ (y @ x)


@register_solver()
def cholesky(x: Array, y: Array) -> Array:
    """Solves the normal equations XᵀXw = Xᵀy by Cholesky factorisation."""
    _, w, info = get_lapack_routine("posv", x.dtype)(
        _compute_gram_matrix(x), y @ x, overwrite_a=True
    )
    _check_lapack_info(info, "XᵀX is not positive definite once rounded")
    return w


def _compute_householder_q(x: Array, pivoting: bool = False) -> Array:
    import scipy.linalg

    return scipy.linalg.qr(x, mode="economic", pivoting=pivoting, check_finite=False)[0]


@register_solver(relative_cost=3, compute_q=_compute_householder_q)
def qr(x: Array, y: Array) -> Array:
    """Factors X = QR by Householder reflections, and solves Rw = Qᵀy."""
    workspace_size = query_workspace_size("gels", x.dtype, *x.shape, 1)
    _, w, info = get_lapack_routine("gels", x.dtype)(x, _pad_response(x, y), lwork=workspace_size)
    _check_lapack_info(info, "R has a zero on its diagonal")
    return w[: x.shape[1]]


@register_solver(relative_cost=3, compute_q=partial(_compute_householder_q, pivoting=True))
def pivoted_qr(x: Array, y: Array, *, rcond: float = 0.0) -> Array:
    """Householder QR that takes the largest remaining column at each step. It truncates nothing
    unless given rcond."""
    workspace_size = query_workspace_size("gelsy", x.dtype, *x.shape, 1, rcond)
    gelsy = get_lapack_routine("gelsy", x.dtype)
    pivots = np.zeros(x.shape[1], gelsy.int_dtype)
    return gelsy(x, _pad_response(x, y), pivots, rcond, workspace_size)[1][: x.shape[1]]


@register_solver()
def svd(x: Array, y: Array, *, rcond: float = 0.0) -> Array:
    """Factors X = USVᵀ and gives VS⁻¹Uᵀy. It truncates nothing unless given rcond."""
    # gelsd, which NumPy calls, would replace an rcond of 0 by ε.
    workspace_size = query_workspace_size("gelss", x.dtype, *x.shape, 1)
    _, w, *_, info = get_lapack_routine("gelss", x.dtype)(
        x, _pad_response(x, y), rcond, workspace_size
    )
    _check_lapack_info(info, "the SVD did not converge")
    return w[: x.shape[1]]


@register_solver()
def truncated_svd(
    x: Array, y: Array, *, rcond: float | None = None, rank: int | None = None
) -> Array:
    """The SVD without its smallest singular values. Unless given rcond or rank it drops those
    under ε max(n, p) of the largest, as NumPy's lstsq does."""
    workspace_size = query_workspace_size("gesdd", x.dtype, *x.shape, 1, 0)
    u, s, vt, info = get_lapack_routine("gesdd", x.dtype)(
        x, full_matrices=False, lwork=workspace_size
    )
    _check_lapack_info(info, "the SVD did not converge")
    if rcond is None:
        rcond = float(np.finfo(x.dtype).eps) * max(x.shape) if rank is None else 0.0
    retained_count = np.count_nonzero(s[:rank] > rcond * s[0])
    return ((y @ u[:, :retained_count]) / s[:retained_count]) @ vt[:retained_count]


def _solve_polynomial_refined(x: Array, y: Array, terms: Sequence[tuple[int, int]]) -> Array:
    from simstat.numerics.refinement import refine_polynomial_fit

    return refine_polynomial_fit(x, y, terms)


# Scaling the columns by powers of two does not change Q.
@register_solver(
    relative_cost=6, solve_polynomial=_solve_polynomial_refined, compute_q=_compute_householder_q
)
def refined(x: Array, y: Array) -> Array:
    """Householder QR of the scaled columns, then Björck's refinement of the solution and the
    residual together, with their defects computed in extended precision."""
    from simstat.numerics.refinement import refine_solution

    return refine_solution(x, y, x.dtype)[0].astype(x.dtype)


def _solve_gram_schmidt(x: Array, y: Array, is_modified: bool) -> Array:
    _, r = factor_gram_schmidt(np.column_stack([x, y]), x.shape[1], is_modified)
    return get_lapack_routine("trtrs", x.dtype)(r[:, :-1], r[:, -1])[0]


@register_solver(relative_cost=10, compute_q=lambda x: factor_gram_schmidt(x, x.shape[1], False)[0])
def classical_gram_schmidt(x: Array, y: Array) -> Array:
    """Factors X = QR by subtracting from each column its projections on the earlier columns of Q,
    all computed from the original column, and solves Rw = Qᵀy."""
    return _solve_gram_schmidt(x, y, is_modified=False)


@register_solver(relative_cost=10, compute_q=lambda x: factor_gram_schmidt(x, x.shape[1], True)[0])
def modified_gram_schmidt(x: Array, y: Array) -> Array:
    """Gram–Schmidt that computes each projection from what the earlier ones left of the column.
    It treats y as a further column, which makes it backward stable."""
    return _solve_gram_schmidt(x, y, is_modified=True)


@register_solver(relative_cost=25, is_iterative=True)
def conjugate_gradient(
    x: Array,
    y: Array,
    *,
    tolerance: float | None = None,
    max_iterations: int = DEFAULT_MAX_ITERATIONS,
) -> IterativeSolution:
    """Conjugate gradients on the normal equations, from w = 0 and without a preconditioner."""
    return solve_normal_equations(run_conjugate_gradient, x, y, tolerance, max_iterations)


@register_solver(relative_cost=100, is_iterative=True)
def gradient_descent(
    x: Array,
    y: Array,
    *,
    tolerance: float | None = None,
    max_iterations: int = DEFAULT_MAX_ITERATIONS,
) -> IterativeSolution:
    """Steepest descent on the normal equations, from w = 0. Each step goes to the lowest point
    along the gradient."""
    from simstat.numerics.steepest_descent import run_steepest_descent

    return solve_normal_equations(run_steepest_descent, x, y, tolerance, max_iterations)


def _compute_gram_matrix(x: Array) -> Array:
    return (x.T @ x).T  # symmetric: the transpose only converts it to Fortran order


def _pad_response(x: Array, y: Array) -> Array:
    """Pad `y` to at least p entries, because LAPACK overwrites it with w."""
    n, p = x.shape
    return y if n >= p else np.pad(y, (0, p - n))


def _check_lapack_info(info: int, reason: str) -> None:
    if info:
        raise BreakdownError(reason)
