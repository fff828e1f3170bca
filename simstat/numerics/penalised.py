"""Exact ridge, lasso and elastic-net paths for batches of linear models.

    argmin ‖y − Xw‖²/2n + λ [ (1 − α)/2 ‖w‖² + α ‖w‖₁ ]

Ridge uses one tridiagonal reduction for all λ, the lasso on a small Gram matrix uses
homotopy, and any other path uses the working-set driver. Normal equations are tried first,
for speed; an ill-conditioned fit is repeated with orthogonal transformations of its rows.
"""

import numpy as np
from numpy.typing import ArrayLike

from simstat.core.cell import Array
from simstat.numerics.correction import correct_solution
from simstat.numerics.homotopy import MAX_GRAM_CONDITION, compute_lasso_path
from simstat.numerics.lapack import get_lapack_routine
from simstat.numerics.ridge import compress_rows, solve_ridge_paths
from simstat.numerics.splits import TrainingSets
from simstat.numerics.working_set.driver import UNSOLVED, minimise_path

MAX_HOMOTOPY_COLUMNS = 128  # up to this count, homotopy is faster than the driver
MAX_NEWTON_STEPS = 200  # per level, before falling back to `correct_solution`


def fit_linear_path(x: Array, y: Array, lambdas: ArrayLike, l1_ratio: float) -> Array:
    """Return weights (B, L, p) for `x` (B, n, p) and `y` (B, n) at `lambdas` ≥ 0, unsorted.

    There is no intercept and no scaling: see `standardise_columns`. λ = 0 gives the
    minimum-norm least-squares solution.
    """
    return solve_paths(TrainingSets.from_columns(x, y), lambdas, l1_ratio)


def solve_paths(training_sets: TrainingSets, lambdas: ArrayLike, l1_ratio: float) -> Array:
    """Return the weights (B, L, p) of `training_sets` at `lambdas` ≥ 0, unsorted."""
    penalties = training_sets.n * np.asarray(lambdas, dtype=float)
    if l1_ratio == 0 or not penalties.any():
        return solve_ridge_paths(training_sets, penalties)
    order = np.argsort(-penalties, kind="stable")[: np.count_nonzero(penalties)]
    path = _solve_sparse_paths(training_sets, penalties[order], l1_ratio)
    if np.array_equal(order, np.arange(len(penalties))):
        return path
    weights = np.empty((len(path), len(penalties), path.shape[2]))
    weights[:, order] = path
    if not penalties.all():
        weights[:, penalties == 0] = solve_ridge_paths(training_sets, np.zeros(1))
    return weights


def compute_row_factors(training_sets: TrainingSets) -> Array:
    """Return rows [X y], (B, m, p + 1), that give each set's least-squares weights.

    From Gram matrices, m = p: a Cholesky factor, or a QR factor if it is ill-conditioned.
    """
    if not training_sets.is_gram:
        return training_sets.matrices
    factors, is_well_conditioned = _factorise_grams(training_sets.matrices)
    for b in np.flatnonzero(~is_well_conditioned).tolist():
        factors[b] = np.linalg.qr(compress_rows(training_sets.get_rows(b)), mode="r")[
            : len(factors[b])
        ]
    return factors


def _solve_sparse_paths(training_sets: TrainingSets, penalties: Array, l1_ratio: float) -> Array:
    matrices, get_rows = training_sets.matrices, training_sets.get_rows
    if not training_sets.is_gram:
        return _solve_by_working_set(matrices, penalties, l1_ratio)
    if l1_ratio == 1 and matrices.shape[2] <= MAX_HOMOTOPY_COLUMNS:
        weights, is_well_conditioned = compute_lasso_path(matrices, penalties)
    else:
        factors, is_well_conditioned = _factorise_grams(matrices)
        weights = np.empty((len(matrices), len(penalties), matrices.shape[2] - 1))
        weights[is_well_conditioned] = _solve_by_working_set(
            factors[is_well_conditioned], penalties, l1_ratio
        )
    for b in np.flatnonzero(~is_well_conditioned).tolist():
        weights[b] = _solve_by_working_set(compress_rows(get_rows(b))[None], penalties, l1_ratio)[0]
    return weights


def _factorise_grams(grams: Array) -> tuple[Array, Array]:
    """Return rows [X y] with Gram matrices `grams`, and where X is well conditioned."""
    p, potrf = grams.shape[2] - 1, get_lapack_routine("potrf", grams.dtype)
    squared_norms = grams.diagonal(0, 1, 2)
    # No weight depends on yᵀy, and the weight of an all-zero column stays 0, so those pivots are
    # arbitrary.
    diagonal_shifts = np.where(squared_norms > 0, 0.0, 1.0)
    diagonal_shifts[:, -1] += squared_norms[:, -1]
    factors = grams + diagonal_shifts[..., None] * np.eye(p + 1)
    is_well_conditioned = np.empty(len(grams), bool)
    for b, gram in enumerate(factors):
        factors[b], info = potrf(gram)
        is_well_conditioned[b] = not info
    is_well_conditioned &= (
        factors.diagonal(0, 1, 2) ** 2 * MAX_GRAM_CONDITION > squared_norms
    ).all(axis=1)
    return factors[:, :p], is_well_conditioned


def _solve_by_working_set(rows: Array, penalties: Array, l1_ratio: float) -> Array:
    weights, step_counts = minimise_path(rows, penalties, l1_ratio, max_steps=MAX_NEWTON_STEPS)
    for b, level in np.argwhere(step_counts == UNSOLVED):
        x, y, penalty = rows[b, :, :-1], rows[b, :, -1], penalties[level]
        initial_weights = np.nan_to_num(weights[b, level])
        weights[b, level] = correct_solution(
            x, y, l1_ratio * penalty, (1 - l1_ratio) * penalty, initial_weights
        )
    return weights
