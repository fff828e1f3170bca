"""The data of one problem and the solver's current iterate.

At the optimum each column's correlation with the residuals, cⱼ = xⱼᵀ(y − μ), satisfies

    cⱼ − λ₂wⱼ − λ₁ sign(wⱼ) = 0 where wⱼ ≠ 0,    |cⱼ| ≤ λ₁ where wⱼ = 0.

The left side of the first equation is the column's KKT residual. The mean μ is η = Xw, or
σ(η) for log loss.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from simstat.core.cell import Array
from simstat.numerics.compiler.simd import (
    LANE_COUNT,
    abs_lanes,
    allocate_aligned,
    broadcast_scalar,
    compare_greater,
    select_lanes,
    sum_lanes,
    view_vectors,
)
from simstat.numerics.compiler.size_pipeline import jit_optimize_size
from simstat.numerics.kernels import (
    combine_rows,
    compute_dot,
    count_vectors,
    jit_kernel,
    multiply_rows,
)
from simstat.numerics.logistic.steps import compute_negative_exp

KKT_TOLERANCE = 5e-8  # relative to λ: half of the bound that the manual states
COLD_START_TOLERANCE = 1e-10  # relative to a null correlation; cheap with a new factor
MACHINE_EPSILON = 2.0**-52

_SCALARS_DTYPE = np.dtype([
    ("is_logistic", np.int64),
    ("intercept_count", np.int64),  # 1 if the first column is an intercept, which has no penalty
    ("active_count", np.int64),  # columns in the working set
    ("stable_level_count", np.int64),  # levels since the working set last changed
    ("is_cold_start", np.int64),  # 1 if this level has no warm start
    ("l1", float), ("l2", float),
    ("residual_norm", float),  # ‖y − μ‖
    ("kkt_shift", float),  # common offset of the KKT residuals; 0 at convergence
    ("correlation_tolerance", float),  # per unit column norm: a fraction of a null correlation
    ("rounding_tolerance", float),  # per unit column norm: a correlation's rounding error
], align=True)  # fmt: skip


class Iterate(NamedTuple):
    """The solver's position. Observations are zero-padded to full SIMD vectors."""

    scalars: Any  # a record of `_SCALARS_DTYPE`
    columns: Array  # (d, n)
    working_set: Array  # column indices; the next four arrays follow this order
    w: Array
    signs: Array  # required signs of the weights; 0 without an L1 penalty
    kkt_residuals: Array
    active_norms: Array
    column_norms: Array  # (d,)
    y: Array
    eta: Array
    residuals: Array
    variances: Array  # dμ/dη


def allocate_iterate(n: int, d: int, logistic: bool, intercept: bool) -> Iterate:
    scalars, columns = np.zeros(1, _SCALARS_DTYPE)[0], allocate_aligned(d, n, np.empty)
    scalars["is_logistic"], scalars["intercept_count"] = logistic, intercept
    columns[:, n:], columns[: scalars["intercept_count"], :n] = 0.0, 1.0
    iterate = Iterate(
        scalars, columns, np.zeros(d, np.uint64), *allocate_aligned(5, d), *allocate_aligned(4, n)
    )
    iterate.y[:], iterate.variances[:] = 0.5 if logistic else 0.0, 1.0
    return iterate


@jit_optimize_size
def load_problem(iterate: Iterate, problem: Array) -> None:
    """Load `problem` = [X y]ᵀ into `iterate`, and start at the null model."""
    scalars, columns, n = iterate.scalars, iterate.columns, problem.shape[1]
    _copy_vector(problem[-1], iterate.y)
    for j in range(len(columns)):
        if j >= scalars.intercept_count:
            _copy_vector(problem[j - scalars.intercept_count], columns[j])
        iterate.column_norms[j] = math.sqrt(compute_dot(columns[j], columns[j], len(iterate.y)))
        iterate.kkt_residuals[j] = 0.0
    scalars.active_count, scalars.stable_level_count = scalars.intercept_count, 0
    if scalars.intercept_count:
        positive_count = compute_dot(columns[0], iterate.y, n)
        iterate.working_set[0] = 0
        iterate.signs[0] = 0.0
        iterate.active_norms[0] = iterate.column_norms[0]
        iterate.w[0] = math.log(positive_count / (n - positive_count))


@jit_optimize_size
def _copy_vector(source: Array, target: Array) -> None:
    source_vectors, target_vectors = view_vectors(source), view_vectors(target)
    for c in range(len(source_vectors)):
        target_vectors[c] = source_vectors[c]
    for i in range(np.uint64(LANE_COUNT * len(source_vectors)), np.uint64(len(source))):
        target[i] = source[i]


@jit_optimize_size
def update_weights(iterate: Iterate, direction: Array, step_size: float) -> None:
    """Add `step_size` × `direction` to the weights, clipping any sign change to 0."""
    w = view_vectors(iterate.w)
    signs = view_vectors(iterate.signs)
    direction_vectors = view_vectors(direction)
    zero = broadcast_scalar(0.0)
    for c in range(count_vectors(iterate.scalars.active_count)):
        updated = w[c] + broadcast_scalar(step_size) * direction_vectors[c]
        w[c] = select_lanes(compare_greater(zero, updated * signs[c]), zero, updated)


@jit_optimize_size
def recompute_fit(iterate: Iterate) -> None:
    """Recompute η from the weights, and then the residuals and variances."""
    combine_rows(
        iterate.columns, iterate.working_set, iterate.scalars.active_count, iterate.w, iterate.eta
    )
    compute_residuals(iterate.scalars, iterate.y, iterate.eta, iterate.residuals, iterate.variances)


@jit_kernel
def compute_residuals(
    scalars: Any, y: Array, eta: Array, residuals: Array, variances: Array
) -> None:
    """Fill `residuals` and `variances` at `eta`, and update the residual norm."""
    if scalars.is_logistic:
        for i in range(len(y)):
            exp_term, label = compute_negative_exp(abs(eta[i])), 2.0 * y[i] - 1.0
            max_probability = 1.0 / (1.0 + exp_term)
            residuals[i] = label * max_probability * (exp_term if label * eta[i] > 0.0 else 1.0)
            variances[i] = exp_term * max_probability * max_probability
    else:
        for i in range(len(y)):
            residuals[i] = y[i] - eta[i]
    scalars.residual_norm = math.sqrt(compute_dot(residuals, residuals, len(y)))


@jit_optimize_size
def compute_kkt_violation(iterate: Iterate, step_count: int) -> float:
    """Fill the KKT residuals; return the sum of those out of tolerance, in tolerances."""
    scalars = iterate.scalars
    multiply_rows(
        iterate.columns,
        iterate.working_set,
        scalars.active_count,
        iterate.residuals,
        iterate.kkt_residuals,
    )
    scalars.correlation_tolerance = (
        scalars.residual_norm
        / math.sqrt(len(iterate.y))
        * (COLD_START_TOLERANCE if scalars.is_cold_start else KKT_TOLERANCE)
    )
    scalars.rounding_tolerance = MACHINE_EPSILON * _estimate_rounding_scale(iterate, step_count)
    w = view_vectors(iterate.w)
    signs = view_vectors(iterate.signs)
    kkt_residuals = view_vectors(iterate.kkt_residuals)
    l1 = broadcast_scalar(scalars.l1)
    l2 = broadcast_scalar(scalars.l2)
    zero = broadcast_scalar(0.0)
    norms = view_vectors(iterate.active_norms)
    violation, shift, intercept_mask = zero, zero, scalars.intercept_count
    for c in range(count_vectors(scalars.active_count)):
        active_mask = make_lane_mask(scalars.active_count - LANE_COUNT * c)
        kkt_residual = kkt_residuals[c] - select_lanes(
            intercept_mask, zero, l1 * signs[c] + l2 * w[c]
        )
        kkt_residuals[c] = select_lanes(active_mask, kkt_residual, zero)
        ratio = abs_lanes(kkt_residual) / compute_tolerances(scalars, norms[c])
        violated_mask = active_mask & ~compare_greater(broadcast_scalar(1.0), ratio)
        violation += select_lanes(violated_mask, ratio, zero)
        shift += select_lanes(violated_mask, kkt_residual, zero)
        intercept_mask = 0
    scalars.kkt_shift = abs(sum_lanes(shift)) / max(scalars.active_count, 1)
    return sum_lanes(violation)


@jit_optimize_size
def make_lane_mask(count: int) -> int:
    """Return a mask with the lowest min(`count`, `LANE_COUNT`) bits set."""
    return (1 << min(count, LANE_COUNT)) - 1


@jit_optimize_size
def compute_tolerances(scalars: Any, norms: Any) -> Any:
    """Return the KKT tolerances for a SIMD vector of column `norms`.

    Each is a fraction of λ, or of a null correlation ‖x‖‖r‖/√n if that is smaller, but at
    least the rounding error.
    """
    penalty_bound = broadcast_scalar(KKT_TOLERANCE * (scalars.l1 + scalars.l2))
    correlation_bound = norms * broadcast_scalar(scalars.correlation_tolerance)
    target = select_lanes(
        compare_greater(penalty_bound, correlation_bound), correlation_bound, penalty_bound
    )
    rounding_bound = norms * broadcast_scalar(scalars.rounding_tolerance)
    return select_lanes(compare_greater(rounding_bound, target), rounding_bound, target)


@jit_optimize_size
def _estimate_rounding_scale(iterate: Iterate, step_count: int) -> float:
    """Return the magnitude of the terms that are rounded in the residuals.

    Large weights that cancel in η increase it. Their contribution is phased in as
    `step_count` grows without convergence.
    """
    # Keeps the tolerance positive.
    scalars, sqrt_n, term_sum = iterate.scalars, math.sqrt(len(iterate.y)), 1e-280
    for k in range(scalars.active_count if step_count > 8 else 0):
        term_sum += abs(iterate.w[k]) * iterate.active_norms[k]
    if scalars.is_logistic:
        return scalars.residual_norm * (2 + sqrt_n / 8 + term_sum / sqrt_n * step_count / 100)
    return 2 * scalars.residual_norm + term_sum * min((step_count + 1) / 50, 1.0)
