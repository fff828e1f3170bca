"""One step within the working set: the search direction and the line search.

The direction is Newton's, H⁻¹g for the KKT residuals g. A stale factor of H makes it inexact,
so it is made conjugate to the previous direction (Polak and Ribière). The step stops where a
weight would change sign.
"""

import math
from typing import NamedTuple

import numpy as np

from simstat.core.cell import Array
from simstat.numerics.compiler.simd import (
    LANE_COUNT,
    abs_lanes,
    allocate_aligned,
    broadcast_scalar,
    compare_greater,
    sum_lanes,
    view_vectors,
)
from simstat.numerics.compiler.size_pipeline import jit_optimize_size
from simstat.numerics.kernels import combine_rows, compute_dot, count_vectors
from simstat.numerics.working_set.iterate import Iterate, compute_residuals, update_weights


class SearchState(NamedTuple):
    """The directions and scratch arrays of the line search."""

    newton_direction: Array
    direction: Array
    previous_kkt_residuals: Array  # the KKT residuals of the previous direction
    eta_change: Array  # per unit step along the direction
    initial_eta: Array
    decrement: Array  # (1,): gᵀH⁻¹g of the previous direction


def allocate_search_state(n: int, d: int) -> SearchState:
    newton_direction, direction, kkt_residuals = allocate_aligned(3, d + 1)
    eta_change, initial_eta = allocate_aligned(2, n)
    return SearchState(
        newton_direction, direction, kkt_residuals, eta_change, initial_eta, np.zeros(1)
    )


@jit_optimize_size
def update_direction(search: SearchState, iterate: Iterate, use_conjugate: bool) -> None:
    """Set the search direction to the Newton direction plus β times the previous one.

    β is dropped unless `use_conjugate` is set and the sum remains a descent direction.
    """
    active_count = iterate.scalars.active_count
    newton_direction = search.newton_direction
    direction = search.direction
    decrement, beta = compute_dot(newton_direction, iterate.kkt_residuals, active_count), 0.0
    if use_conjugate:
        beta = (
            decrement - compute_dot(newton_direction, search.previous_kkt_residuals, active_count)
        ) / search.decrement[0]
    is_conjugate = (
        beta > 0.0
        and beta * abs(compute_dot(direction, iterate.kkt_residuals, active_count)) < decrement / 2
    )
    direction_vectors = view_vectors(direction)
    newton_vectors = view_vectors(newton_direction)
    beta_vector = broadcast_scalar(beta)
    kkt_residuals = view_vectors(iterate.kkt_residuals)
    saved_residuals = view_vectors(search.previous_kkt_residuals)
    for c in range(count_vectors(active_count)):
        direction_vectors[c] = (
            newton_vectors[c] + beta_vector * direction_vectors[c]
            if is_conjugate
            else newton_vectors[c]
        )
        saved_residuals[c] = kkt_residuals[c]
    search.decrement[0] = decrement


@jit_optimize_size
def run_line_search(search: SearchState, iterate: Iterate) -> bool:
    """Take a descent step along the search direction. Return True if a weight reached 0."""
    scalars, direction = iterate.scalars, search.direction
    combine_rows(
        iterate.columns, iterate.working_set, scalars.active_count, direction, search.eta_change
    )
    descent_rate = compute_dot(direction, iterate.kkt_residuals, scalars.active_count)
    slopes = direction[scalars.intercept_count :]
    ridge_curvature = (
        scalars.l2 * compute_dot(slopes, slopes, scalars.active_count - scalars.intercept_count)
        if scalars.l2
        else 0.0
    )
    step_size = descent_rate / (
        _compute_directional_curvature(search.eta_change, iterate.variances) + ridge_curvature
    )
    step_size, blocking_index = _truncate_step(
        iterate, direction, step_size if abs(step_size) < math.inf else 0.0
    )
    accepted_size = _backtrack_step(search, iterate, step_size, descent_rate, ridge_curvature)
    update_weights(iterate, direction, accepted_size)
    if blocking_index < 0 or accepted_size != step_size:
        return False
    iterate.w[blocking_index] = 0.0
    return True


@jit_optimize_size
def _truncate_step(iterate: Iterate, direction: Array, step_size: float) -> tuple[float, int]:
    """Return `step_size` cut at the first sign change, and that weight's index or −1."""
    w = view_vectors(iterate.w)
    signs = view_vectors(iterate.signs)
    direction_vectors = view_vectors(direction)
    blocking_index = -1
    for c in range(count_vectors(iterate.scalars.active_count)):
        if compare_greater(
            broadcast_scalar(0.0),
            (w[c] + broadcast_scalar(step_size) * direction_vectors[c]) * signs[c],
        ):
            for k in range(LANE_COUNT * c, min(LANE_COUNT * (c + 1), iterate.scalars.active_count)):
                if (iterate.w[k] + step_size * direction[k]) * iterate.signs[k] < 0.0:
                    step_size, blocking_index = -iterate.w[k] / direction[k], k
    return step_size, blocking_index


@jit_optimize_size
def _backtrack_step(
    search: SearchState,
    iterate: Iterate,
    step_size: float,
    descent_rate: float,
    ridge_curvature: float,
) -> float:
    """Move η by at most `step_size` × `eta_change`, and return the accepted step size.

    The curvature of log loss grows at most e-fold if no η moves by more than 1, so such a step
    always descends. A longer one is halved until the objective is decreasing at its end.
    """
    eta_change = view_vectors(search.eta_change)
    initial_eta = view_vectors(search.initial_eta)
    eta = view_vectors(iterate.eta)
    scalars, n = iterate.scalars, len(iterate.y)
    is_long_step = scalars.is_logistic and _is_long_step(search.eta_change, step_size)
    initial_correlation = (
        compute_dot(iterate.residuals, search.eta_change, n) if is_long_step else 0.0
    )
    for c in range(len(eta)):
        initial_eta[c], eta[c] = eta[c], eta[c] + broadcast_scalar(step_size) * eta_change[c]
    while True:
        compute_residuals(scalars, iterate.y, iterate.eta, iterate.residuals, iterate.variances)
        if (
            not is_long_step
            or descent_rate
            + compute_dot(iterate.residuals, search.eta_change, n)
            - initial_correlation
            >= step_size * ridge_curvature
        ):
            return step_size
        step_size /= 2
        is_long_step = _is_long_step(search.eta_change, step_size)
        for c in range(len(eta)):
            eta[c] = initial_eta[c] + broadcast_scalar(step_size) * eta_change[c]


@jit_optimize_size
def _compute_directional_curvature(eta_change: Array, variances: Array) -> float:
    changes = view_vectors(eta_change)
    weights = view_vectors(variances)
    sums = broadcast_scalar(0.0)
    for c in range(len(changes)):
        sums += weights[c] * changes[c] * changes[c]
    return sum_lanes(sums)


@jit_optimize_size
def _is_long_step(eta_change: Array, step_size: float) -> bool:
    changes = view_vectors(eta_change)
    exceeded_mask = 0
    bound = broadcast_scalar(1 / abs(step_size))
    for c in range(len(changes)):
        exceeded_mask |= compare_greater(abs_lanes(changes[c]), bound)
    return exceeded_mask != 0
