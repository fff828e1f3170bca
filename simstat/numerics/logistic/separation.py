"""Separation tests. The MLE does not exist if some v has margins aᵀv ≥ 0, not all zero.

The separation is complete if all margins can be positive, and quasi-complete otherwise.
"""

import numpy as np

from simstat.core.cell import Array

FITTED, COMPLETE_SEPARATION, QUASI_SEPARATION, COLLINEAR, ONE_CLASS, UNCONVERGED = range(6)
FAILURE_REASONS = {
    COMPLETE_SEPARATION: "complete separation",
    QUASI_SEPARATION: "quasi-complete separation",
    COLLINEAR: "collinear predictors",
    ONE_CLASS: "separation: only one class",
    UNCONVERGED: "no convergence",
}
MARGIN_TOLERANCE = 1e-9  # a smaller margin, in standard deviations, is treated as 0


def build_failure_masks(status: Array) -> dict[str, Array]:
    """Return a mask over `status` for each failure reason."""
    return {reason: status == code for code, reason in FAILURE_REASONS.items()}


def is_separated(status: Array) -> Array:
    """Return a mask of the `status` codes that indicate separation or a single class."""
    return (status == COMPLETE_SEPARATION) | (status == QUASI_SEPARATION) | (status == ONE_CLASS)


def classify_separation(a: Array) -> int:
    """Return `COMPLETE_SEPARATION`, `QUASI_SEPARATION`, or `FITTED` if the classes overlap.

    The rows of `a` (d, n) must be approximately orthonormal × √n.
    """
    d, n = a.shape
    if (_solve_linear_programme(a.sum(axis=1), a) @ a).max() < 1000 * MARGIN_TOLERANCE:
        return FITTED
    min_margin = _solve_linear_programme(np.eye(d + 1)[d], np.vstack([a, -np.ones(n)]))[d]
    return COMPLETE_SEPARATION if min_margin > MARGIN_TOLERANCE else QUASI_SEPARATION


def _solve_linear_programme(objective: Array, a: Array) -> Array:
    """Return the v in [−1, 1]ᵈ that maximises `objective`ᵀv subject to aᵀv ≥ 0.

    About d constraints are active, so adding only violated ones keeps the cost linear in n.
    """
    from scipy.optimize import linprog

    v, is_included = np.sign(objective), np.zeros(a.shape[1], bool)
    options = {
        "primal_feasibility_tolerance": MARGIN_TOLERANCE / 10,
        "dual_feasibility_tolerance": MARGIN_TOLERANCE / 10,
    }
    while (margins := np.where(is_included, np.inf, v @ a)).min() < -MARGIN_TOLERANCE / 10:
        is_included[np.argsort(margins)[: max(200, 5 * len(a))]] = True
        constraints = -a[:, is_included].T
        result = linprog(
            -objective, constraints, np.zeros(len(constraints)), bounds=(-1, 1), options=options
        )
        if result.x is None:
            return np.zeros(len(a))  # Newton's method must then prove overlap, or fail
        v = result.x
    return v
