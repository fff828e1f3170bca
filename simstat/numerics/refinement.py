"""Björck's iterative refinement. The solution w and its residual r together solve

    r + Xw = y,    Xᵀr = 0.

Each step computes the defects of both equations in extended precision, and corrects r and w
with one QR factorisation in the working precision. The error shrinks by about κε per step,
for any size of residual. Refining only w would stall at κ²ε‖r‖.
"""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from simstat.core.cell import Array
from simstat.numerics.double_double import (
    add_in_place,
    combine_rows,
    compute_binary_scale,
    multiply_by_difference,
    to_double_double,
)
from simstat.numerics.lapack import BreakdownError, get_lapack_routine, query_workspace_size

MAX_STEPS = 100
MAX_STALLED_STEPS = 3  # progress is irregular near κ = 1/ε


def refine_solution(
    x: Array,
    y: Array,
    dtype: np.dtype[Any],
    x_low: Array | None = None,
    until_stalled: bool = False,
) -> Array:
    """Return the double-double solution (2, p) for matrix `x` + `x_low`, with QR in `dtype`.

    Stop when every coefficient has converged in `dtype`, or with `until_stalled` when the
    steps stop shrinking. Raise `BreakdownError` if refinement fails.
    """
    if x.shape[0] < x.shape[1]:
        raise BreakdownError("there are fewer rows than columns")
    scales, y_scale = compute_binary_scale(x), compute_binary_scale(y)
    system = _AugmentedSystem(
        x * scales, y * y_scale, dtype, None if x_low is None else x_low * scales
    )
    eps = float(np.finfo(dtype).eps)
    min_change, stalled_count = np.inf, 0
    for _ in range(MAX_STEPS):
        change, magnitudes = system.apply_correction(), np.abs(system.w[0, 0])
        min_change, stalled_count = (
            (change, 0) if change < 0.9 * min_change else (min_change, stalled_count + 1)
        )
        if (
            change <= max(0 if until_stalled else eps / 8 * magnitudes.min(), eps**4)
            or stalled_count == MAX_STALLED_STEPS
        ):
            break
    # y is scaled to about 1, so a solution below ε is indistinguishable from zero.
    if not change <= eps * max(magnitudes.max(), eps):
        raise BreakdownError("refinement did not converge")
    return system.w[0] * (scales / y_scale)


class _AugmentedSystem:
    """The augmented system, with the current iterates w and r."""

    def __init__(self, x: Array, y: Array, dtype: np.dtype[Any], x_low: Array | None) -> None:
        n, p = x.shape
        self.y, self.x_low, self.dtype = to_double_double(y[None]), x_low, dtype
        self.rows, self.columns = np.ascontiguousarray(x)[None], np.ascontiguousarray(x.T)[None]
        self.w, self.r = np.zeros((1, 2, p)), np.zeros((1, 2, n))
        workspace_size = query_workspace_size("geqrf", dtype, n, p)
        self.qr, self.tau, *_ = get_lapack_routine("geqrf", dtype)(x, workspace_size)
        if not self.qr.diagonal().all():
            raise BreakdownError("R has a zero on its diagonal")

    def apply_correction(self) -> float:
        """Correct w and r, and return the largest absolute change in w."""
        f, g = self._compute_defects()
        apply_reflections = get_lapack_routine("ormqr", self.dtype)
        solve_triangular = get_lapack_routine("trtrs", self.dtype)
        d = apply_reflections("L", "T", self.qr, self.tau, f[:, None], 1)[0][:, 0]
        h = solve_triangular(self.qr, g, trans=1)[0]
        change = solve_triangular(self.qr, d[: len(h)] - h)[0]
        d[: len(h)] = h
        add_in_place(self.r, apply_reflections("L", "N", self.qr, self.tau, d[:, None], 1)[0].T)
        add_in_place(self.w, change[None])
        return float(np.abs(change).max())

    def _compute_defects(self) -> tuple[Array, Array]:
        """Return y − r − Xw and −Xᵀr."""
        if not self.w.any() and not self.r.any():
            return self.y[0, 0], self.w[0, 0]
        f = combine_rows(self.columns, -self.w, self.y.copy())[0]
        f = (f[0] - self.r[0, 0]) + (f[1] - self.r[0, 1])
        g = -combine_rows(self.rows, self.r)[0, 0]
        if self.x_low is not None:
            f, g = f - self.x_low @ self.w[0, 0], g - self.r[0, 0] @ self.x_low
        return f, g


def refine_polynomial_fit(x: Array, y: Array, terms: Sequence[tuple[int, int]]) -> Array:
    """Return the coefficients of `terms`, x[:, column] ** power, in the precision of `x`.

    Raw powers of a value such as a year are too ill-conditioned for refinement. So the fit
    uses a well-conditioned basis of the same polynomials, and is converted exactly. Power 0 is
    the intercept, and each column's powers must be consecutive from 1.
    """
    intercept_index = next((j for j, (_, power) in enumerate(terms) if not power), -1)
    high, low = np.ones((len(terms), len(y))), np.zeros((len(terms), len(y)))
    expansions = {intercept_index: {intercept_index: Fraction(1)}} if intercept_index >= 0 else {}
    for column, degree in dict(term for term in terms if term[1]).items():
        term_indices = [intercept_index, *(terms.index((column, k + 1)) for k in range(degree))]
        basis = _iter_newton_basis(x[:, column].astype(float), degree, intercept_index >= 0)
        for j, (values, errors, polynomial) in zip(term_indices[1:], basis, strict=True):
            high[j] = values
            if errors.any():  # zero pages that are never written use no memory
                low[j] = errors
            expansions[j] = {k: c for k, c in zip(term_indices, polynomial, strict=False) if c}
    w = refine_solution(high.T, y, x.dtype, low.T if low.any() else None, until_stalled=True)
    if not np.isfinite(w).all():
        return w[0].astype(x.dtype)
    coefficients = [Fraction(0)] * len(terms)
    for j, expansion in expansions.items():
        for k, factor in expansion.items():
            coefficients[k] += factor * (Fraction(w[0, j]) + Fraction(w[1, j]))
    return np.array([float(c) if abs(c) < 1e308 else np.inf for c in coefficients]).astype(x.dtype)


def _iter_newton_basis(
    x: Array, degree: int, intercept: bool
) -> Iterator[tuple[Array, Array, list[Fraction]]]:
    """Yield (x − c₁), (x − c₁)(x − c₂), ... as high words, low words and coefficients.

    Coefficients ascend from power 0. Each node c is the x at which the previous polynomial is
    largest (Leja ordering), which keeps the basis well conditioned for any distribution of
    `x`. Without an `intercept`, c₁ must be 0.
    """
    high, low, polynomial = np.ones(len(x)), np.zeros(len(x)), [Fraction(1)]
    has_offset = np.ptp(x) < np.abs(x).min()
    node = float(x[0]) if intercept and (degree > 1 or has_offset) else 0.0
    for _ in range(degree):
        multiply_by_difference(high, low, x, node)
        coefficient_pairs = zip([Fraction(0), *polynomial], [*polynomial, Fraction(0)], strict=True)
        polynomial = [
            lower_coefficient - Fraction(node) * coefficient
            for lower_coefficient, coefficient in coefficient_pairs
        ]
        yield high, low, polynomial
        node = float(x[np.abs(high).argmax()])
