"""Errors of a computed least-squares solution ŵ relative to the exact solution w*.

forward error    ‖ŵ − w*‖ / ‖w*‖
backward error   the minimum ‖ΔX‖ / ‖X‖ (Frobenius norm) for which ŵ is exact for X + ΔX
"""

import numpy as np

from simstat.core.cell import Array
from simstat.numerics.double_double import (
    UNIT_ROUNDOFF,
    add_in_place,
    combine_rows,
    compute_binary_scale,
    compute_gram_matrix,
    solve_positive_definite,
    to_double_double,
)

TOLERANCE = 2.0**-70  # error of w* relative to its norm: 10⁻⁵ of a double's roundoff
MAX_CONTRACTION = 0.25
MAX_STEPS = 40
MAX_DIGITS = 15.0  # decimal digits that a double always preserves; also NIST's cap


class LeastSquaresBatch:
    """A batch of problems: `x` is (R, n, p) and `y` is (R, n), in float32 or float64."""

    def __init__(self, x: Array, y: Array) -> None:
        self.rows = np.ascontiguousarray(x, dtype=float)
        self.columns = np.ascontiguousarray(x.transpose(0, 2, 1), dtype=float)
        self.y = to_double_double(y)
        self.gram = compute_gram_matrix(self.rows)
        self.squared_norms = self.gram[:, 0].diagonal(axis1=1, axis2=2)
        # Forming and factorising XᵀX changes each entry by at most this fraction of ‖xⱼ‖‖xₖ‖.
        self.rounding_bound = 8 * UNIT_ROUNDOFF * (x.shape[1] + 3 * x.shape[2])

    def compute_exact_solutions(self) -> Array:
        """Return w* as double-doubles, (R, 2, p)."""
        w, is_certified = self.refine_solutions()
        for r in np.flatnonzero(~is_certified):
            from simstat.numerics.exact_fit import compute_exact_solution

            w[r] = compute_exact_solution(self.rows[r], self.y[r, 0])
        return w

    @np.errstate(all="ignore")
    def refine_solutions(self) -> tuple[Array, Array]:
        """Refine the normal equations in double-double; return w and where it is provably w*.

        A step δ leaves an error of at most θ‖δ‖, with θ from `_bound_contraction`. Each
        problem has its own stopping test, so its result is independent of the batch.
        """
        step, factor = solve_positive_definite(self.gram, combine_rows(self.rows, self.y))
        w, theta = to_double_double(step), self._bound_contraction(factor)
        is_active, is_certified = theta < MAX_CONTRACTION, np.zeros(len(w), bool)
        for _ in range(MAX_STEPS):
            if not is_active.any():
                break
            residual, gradient = self._compute_residual_and_gradient(w)
            step = np.where(
                is_active[:, None], solve_positive_definite(self.gram, gradient)[0], 0.0
            )
            solution_norm = _compute_row_norms(add_in_place(w, step)[:, 0])
            # The rounding error of the three-word Xᵀr acts as a step of this norm.
            rounding_error = (
                2.0**-53
                * len(residual[0])
                * _compute_row_norms(residual)
                / np.sqrt(self.squared_norms.sum(1))
            )
            error_bound = (2 * theta + 2.0**-52) * (_compute_row_norms(step) + rounding_error)
            is_certified |= (
                is_active
                & (error_bound <= TOLERANCE * solution_norm)
                & _is_in_safe_range(solution_norm)
            )
            is_active &= ~is_certified
        return w, is_certified

    def _bound_contraction(self, factor: Array) -> Array:
        """Return θ = `rounding_bound` tr(XᵀX) tr((XᵀX)⁻¹) ≈ nκ²ε², or inf if unbounded."""
        pivots, trace = factor.diagonal(axis1=1, axis2=2), self.squared_norms.sum(axis=1)
        is_bounded = (pivots > UNIT_ROUNDOFF * trace[:, None]).all(axis=1) & _is_in_safe_range(
            trace
        )
        upper = np.where(
            is_bounded[:, None, None], factor.transpose(0, 2, 1), np.eye(pivots.shape[1])
        )
        inverse_trace = (np.linalg.inv(upper) ** 2 * pivots[:, :, None]).sum(axis=(1, 2))
        return np.where(is_bounded, self.rounding_bound * trace * inverse_trace, np.inf)

    def _compute_residual_and_gradient(self, w: Array) -> tuple[Array, Array]:
        """Return r = y − Xw rounded to doubles, and Xᵀr in double-double."""
        residual = combine_rows(self.columns, -w, self.y.copy())
        return residual[:, 0], combine_rows(self.rows, residual)

    @np.errstate(all="ignore")
    def estimate_backward_errors(self, w: Array) -> Array:
        """Return Karlson and Waldén's estimate for each solution in `w` (R, p).

        It is within a factor of √2 of the minimum ‖ΔX‖:

        ‖(‖ŵ‖² XᵀX + ‖r‖² I)^(−1/2) Xᵀr‖, with r = y − Xŵ
        """
        residual, gradient = self._compute_residual_and_gradient(to_double_double(w))
        solution_norm = np.maximum(
            _compute_row_norms(w), 1e-100 * _compute_row_norms(residual) + 1e-300
        )
        gradient /= solution_norm[:, None, None]
        shift = (_compute_row_norms(residual) / solution_norm)[:, None] ** 2
        # The last terms keep the rounded matrix positive definite when X is singular.
        shift = shift + self.rounding_bound * self.squared_norms + 1e-300
        shifted, diagonal = self.gram.copy(), np.arange(w.shape[1])
        entries = np.ascontiguousarray(shifted[:, :, diagonal, diagonal])
        shifted[:, :, diagonal, diagonal] = add_in_place(entries, shift)
        squared_error = (gradient[:, 0] * solve_positive_definite(shifted, gradient)[0]).sum(axis=1)
        return np.where(
            squared_error == 0, 0.0, np.sqrt(np.abs(squared_error) / self.squared_norms.sum(axis=1))
        )


def compute_backward_errors(x: Array, y: Array, w: Array) -> Array:
    """Return the backward errors of K solutions `w` (K, p) of one problem.

    `x` and `y` are rescaled first, so that their squares cannot overflow.
    """
    x_scale, y_scale = compute_binary_scale(x).min(), compute_binary_scale(y)
    problem = LeastSquaresBatch((x * x_scale)[None], (y * y_scale)[None])
    return np.concatenate(
        [problem.estimate_backward_errors(v[None] * y_scale / x_scale) for v in w]
    )


@np.errstate(all="ignore")
def compute_forward_errors(w: Array, exact: Array) -> Array:
    """Return the relative errors of `w` (R, p) against the double-doubles `exact` (R, 2, p).

    The error is absolute where w* is 0.
    """
    scale = np.abs(exact[:, 0]).max(axis=1, keepdims=True)
    error = _compute_row_norms(((w - exact[:, 0]) - exact[:, 1]) / np.where(scale > 0, scale, 1.0))
    return np.where(scale[:, 0] > 0, error / _compute_row_norms(exact[:, 0] / scale), error)


@np.errstate(all="ignore")
def count_correct_digits(w: Array, exact: Array, coefficient_scales: Array) -> Array:
    """Return −log₁₀ of the relative errors of `w` (..., p) against `exact` (2, p).

    The error of a coefficient that is exactly 0 is relative to `coefficient_scales`.
    """
    error = np.abs((w - exact[0]) - exact[1])
    relative_error = np.where(
        error == 0, 0.0, error / np.where(exact[0] == 0, coefficient_scales, np.abs(exact[0]))
    )
    return np.clip(np.nan_to_num(-np.log10(relative_error)), 0.0, MAX_DIGITS) + 0.0


def compute_orthogonality_loss(q: Array) -> float:
    """Return ‖I − QᵀQ‖₂ for `q` (n, p), computed in double precision; NaN if `q` is not finite."""
    q = q.astype(float, copy=False)
    deviation = np.eye(q.shape[1]) - q.T @ q
    return (
        float(abs(np.linalg.eigvalsh(deviation)).max()) if np.isfinite(deviation).all() else np.nan
    )


def _compute_row_norms(v: Array) -> Array:
    return np.sqrt(np.einsum("ri,ri->r", v, v, dtype=float))


def _is_in_safe_range(magnitude: Array) -> Array:
    """Test that `magnitude` is far enough from over- and underflow for exact low words."""
    return (magnitude > 1e-60) & (magnitude < 1e60)
