"""Iterative solution of the normal equations XᵀXw = Xᵀy from w = 0, in the precision of X."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
lazy from scipy.sparse.linalg import cg

from simstat.core.cell import Array
from simstat.numerics.lapack import BreakdownError

DEFAULT_TOLERANCES = {"float64": 1e-10, "float32": 1e-5}
DEFAULT_MAX_ITERATIONS = 100_000

# Takes XᵀX, Xᵀy, the tolerance and the iteration limit. Returns w and the iteration count, which
# exceeds the limit if the residual did not reach the tolerance.
Iteration = Callable[[Array, Array, float, int], tuple[Array, int]]


class IterativeSolution(NamedTuple):
    """The result of an iterative solver that converged."""

    w: Array
    iteration_count: int


def solve_normal_equations(
    iterate: Iteration, x: Array, y: Array, tolerance: float | None, max_iterations: int
) -> IterativeSolution:
    """Apply `iterate` until ‖Xᵀy − XᵀXw‖ ≤ `tolerance` ‖Xᵀy‖, or raise `BreakdownError`."""
    gram, rhs = x.T @ x, y @ x
    if not (np.isfinite(gram).all() and np.isfinite(rhs).all()):
        raise BreakdownError("the normal equations overflow")
    # Scaling by powers of two is exact, and keeps the iteration's inner products in range.
    gram_exponent, rhs_exponent = (np.frexp(np.abs(a).max())[1] for a in (gram, rhs))
    w, iteration_count = iterate(
        np.ldexp(gram, -gram_exponent),
        np.ldexp(rhs, -rhs_exponent),
        tolerance or DEFAULT_TOLERANCES[x.dtype.name],
        max_iterations,
    )
    if iteration_count > max_iterations:
        raise BreakdownError("no convergence within max_iterations")
    return IterativeSolution(np.ldexp(w, rhs_exponent - gram_exponent), iteration_count)


def run_conjugate_gradient(
    gram: Array, rhs: Array, tolerance: float, max_iterations: int
) -> tuple[Array, int]:
    """Run SciPy's conjugate gradients as an `Iteration`."""
    iteration_count = 0

    def count_iteration(w: Array) -> None:
        nonlocal iteration_count
        iteration_count += 1
        if not np.isfinite(w).all():
            raise BreakdownError("the solution is not finite")

    # SciPy tests convergence before each iteration, so testing the last one takes one more.
    w, _ = cg(gram, rhs, rtol=tolerance, maxiter=max_iterations + 1, callback=count_iteration)
    return w, iteration_count
