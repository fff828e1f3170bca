"""Warm starts for a regularisation path, by polynomial extrapolation of previous solutions.

A path is smooth between the levels at which the working set changes, so the degree grows
with the number of levels since the last change.
"""

from functools import lru_cache

import numpy as np

from simstat.core.cell import Array
from simstat.numerics.compiler.size_pipeline import jit_optimize_size
from simstat.numerics.working_set.iterate import Iterate, recompute_fit, update_weights

MAX_DEGREE = 7
MAX_LOG_STEP = 0.5  # no extrapolation across a longer step in log λ


@lru_cache(maxsize=32)
def compute_lagrange_weights(lambdas: tuple[float, ...], is_linear: bool) -> Array:
    """Return weights (L, degree, lag) of solution l − 1 − lag in the warm start of level l.

    The path is linear in λ if `is_linear`, and otherwise extrapolated in log λ. If a step is
    too long for a degree, a lower degree is used; if too long for all, the weights are 0.
    """
    log_lambdas = np.log(lambdas)
    abscissae = np.array(lambdas) if is_linear else log_lambdas
    weights = np.zeros((len(log_lambdas), MAX_DEGREE + 1, MAX_DEGREE + 1))
    for level in (np.flatnonzero(-np.diff(log_lambdas) < MAX_LOG_STEP) + 1).tolist():
        weights[level, :, 0] = 1.0
        for degree in range(1, min(1 if is_linear else MAX_DEGREE, level - 1) + 1):
            nodes = abscissae[level - 1 - np.arange(degree + 1)]
            with np.errstate(all="ignore"):
                ratios = (abscissae[level] - nodes) / (nodes[:, None] - nodes)
                np.fill_diagonal(ratios, 1.0)
                node_weights = ratios.prod(axis=1)
            # An equispaced grid gives a third.
            if not np.abs(node_weights).sum() < 3 * 2 ** (degree + 1):
                break
            weights[level, degree:, : degree + 1] = node_weights
    return weights


@jit_optimize_size
def apply_warm_start(iterate: Iterate, path: Array, level: int, weights: Array) -> None:
    """Extrapolate `iterate` from `path` to `level`, using that level's Lagrange `weights`.

    The fit improves as λ decreases. So if the residual norm grows by half, the extrapolation
    has crossed a knot, and the previous solution is restored.
    """
    scalars = iterate.scalars
    scalars.is_cold_start, previous_norm = weights[0, 0] == 0.0, scalars.residual_norm
    for degree in (min(max(scalars.stable_level_count, 2), MAX_DEGREE), 0):
        if not scalars.is_cold_start:
            _extrapolate_weights(iterate, path[:level], weights[degree, : min(degree + 1, level)])
        recompute_fit(iterate)
        if scalars.is_cold_start or scalars.residual_norm < 1.5 * previous_norm:
            break
    scalars.stable_level_count += 1


@jit_optimize_size
def _extrapolate_weights(iterate: Iterate, path: Array, weights: Array) -> None:
    """Combine the last solutions of `path` by `weights`, clipping any sign change to 0."""
    w = iterate.w
    working_set = iterate.working_set
    active_count = np.uint64(iterate.scalars.active_count)
    for k in range(active_count):
        w[k] = 0.0
    for lag in range(len(weights)):
        solution, weight = path[-1 - lag], weights[lag]
        for k in range(active_count):
            w[k] += weight * solution[working_set[k]]
    update_weights(iterate, w, 0.0)
