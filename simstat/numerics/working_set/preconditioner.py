"""A diagonal-plus-rank-one approximation of the Hessian, for levels with a large λ₂.

With u near the leading singular vector of X and q = Xᵀu,

    H ≈ D + (uᵀVu) qqᵀ,    Dⱼ = λ₂ + mean(V) (‖xⱼ‖² − qⱼ²),

which the Sherman-Morrison formula inverts. It needs no factor, and no update when the
working set changes, so it is faster until it takes many more steps than a factor would.
"""

import math
from typing import NamedTuple

import numpy as np

from simstat.core.cell import Array
from simstat.numerics.compiler.simd import (
    allocate_aligned,
    broadcast_scalar,
    sum_lanes,
    view_vectors,
)
from simstat.numerics.compiler.size_pipeline import jit_optimize_size
from simstat.numerics.kernels import combine_rows, compute_dot, multiply_rows
from simstat.numerics.working_set.iterate import Iterate


class Preconditioner(NamedTuple):
    """The rank-one part of the approximate Hessian."""

    direction: Array  # u, a unit vector
    loadings: Array  # q, for all columns
    scaled_loadings: Array  # q/D, in the order of the working set


def allocate_preconditioner(n: int, d: int) -> Preconditioner:
    return Preconditioner(*allocate_aligned(1, n), *allocate_aligned(2, d))


@jit_optimize_size
def estimate_leading_direction(
    preconditioner: Preconditioner, iterate: Iterate, all_columns: Array
) -> None:
    """Take one power iteration from the residuals. Any u gives a valid approximation."""
    u, q = preconditioner.direction, preconditioner.loadings
    multiply_rows(iterate.columns, all_columns, len(all_columns), iterate.residuals, q)
    combine_rows(iterate.columns, all_columns, len(all_columns), q, u)
    squared_norm = compute_dot(u, u, len(u))
    scale = broadcast_scalar(1 / math.sqrt(squared_norm) if squared_norm > 0.0 else 0.0)
    u_vectors = view_vectors(u)
    for c in range(len(u_vectors)):
        u_vectors[c] = u_vectors[c] * scale
    multiply_rows(iterate.columns, all_columns, len(all_columns), u, q)


@jit_optimize_size
def apply_preconditioner(preconditioner: Preconditioner, iterate: Iterate, out: Array) -> None:
    """Compute `out` ≈ H⁻¹g for the KKT residuals g."""
    u, variances = view_vectors(preconditioner.direction), view_vectors(iterate.variances)
    sums = weighted_sums = broadcast_scalar(0.0)
    for c in range(len(u)):
        sums, weighted_sums = sums + variances[c], weighted_sums + variances[c] * u[c] * u[c]
    mean_variance, weight = sum_lanes(sums) / len(iterate.y), sum_lanes(weighted_sums)
    active_count = np.uint64(iterate.scalars.active_count)
    scaled_loadings = preconditioner.scaled_loadings
    q_dot_out = 0.0
    q_dot_scaled = 0.0
    for k in range(active_count):
        q = preconditioner.loadings[iterate.working_set[k]]
        ridge = iterate.scalars.l2 if k >= iterate.scalars.intercept_count else 0.0
        inverse = 1 / (
            ridge + mean_variance * max(iterate.active_norms[k] ** 2 - q * q, 1e-6 * q * q)
        )
        out[k], scaled_loadings[k] = iterate.kkt_residuals[k] * inverse, q * inverse
        q_dot_out, q_dot_scaled = q_dot_out + q * out[k], q_dot_scaled + q * scaled_loadings[k]
    correction = weight * q_dot_out / (1 + weight * q_dot_scaled)
    for k in range(active_count):
        out[k] -= correction * scaled_loadings[k]
