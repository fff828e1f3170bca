"""Ridge paths, argmin ‖y − Xw‖² + λ‖w‖², from one tridiagonal reduction for all λ.

The normal equations square the condition number. Where they lose digits, a large problem is
refined with residuals from its rows. A small or nearly singular one is solved by an SVD.
"""

import numpy as np

from simstat.core.cell import Array
from simstat.numerics.splits import TrainingSets
from simstat.numerics.tridiagonal import MAX_GRAM_CONDITION, BatchReduction, BlockedReduction

MIN_BLOCKED_SIZE = 300  # from this size, LAPACK's blocked reduction is faster
MIN_REFINEMENT_SIZE = 100  # from this size, refinement is tried before the costly SVD
MAX_REFINABLE_CONDITION = 1e12  # below this, each refinement gains at least 4 digits
MAX_REFINEMENTS = 4
CORRECTION_TOLERANCE = 1e-8  # refinement stops at a correction of this size, relative to ‖w‖


def solve_ridge_paths(training_sets: TrainingSets, l2: Array) -> Array:
    """Return the weights (B, L, p) of `training_sets` at the penalties `l2` ≥ 0, unsorted."""
    batch_size, row_count, column_count = training_sets.matrices.shape
    size = row_count - training_sets.is_gram
    if size < MIN_BLOCKED_SIZE:
        weights, is_solved = _solve_batch(training_sets, l2)
    else:
        weights = np.empty((batch_size, len(l2), column_count - 1))
        is_solved = np.zeros(batch_size, bool)
    for b in np.flatnonzero(~is_solved).tolist():
        path = _solve_with_refinement(training_sets, b, l2) if size >= MIN_REFINEMENT_SIZE else None
        if path is None:
            path = solve_ridge_by_svd(compress_rows(training_sets.get_rows(b)), training_sets.n, l2)
        weights[b] = path
    return weights


class _RidgePaths:
    """The solutions of (XᵀX + λI)w = Xᵀy from Gram matrices, or of its dual from rows [X y].

    The dual is (XXᵀ + λI)a = y, with w = Xᵀa.
    """

    def __init__(
        self,
        matrices: Array,
        is_gram: bool,
        l2: Array,
        reduction: BatchReduction | BlockedReduction,
    ) -> None:
        self._matrices, self._is_gram, self._l2, self._reduction = matrices, is_gram, l2, reduction
        x, y = matrices[..., :-1], matrices[:, None, :, -1]
        self._xty = x[:, -1:] if is_gram else y @ x
        self._max_correlation = np.abs(self._xty).max(axis=2, keepdims=True)
        self._solutions = reduction.solve(self._xty if is_gram else y, l2)
        self.weights = self._solutions if is_gram else self._solutions @ x
        # (B, L): the KKT tolerance is tightest at the smallest λ, and where rounding sets it.
        self.is_tight = l2 <= np.maximum(l2.min(), 1e-5 * self._max_correlation[:, 0])

    def find_violations(self, level_mask: Array) -> Array:
        """Return a mask (B, L) of the levels in `level_mask` that violate optimality.

        Unequal column scales or cancellation lose digits that the condition number does not show.
        """
        x, y = self._matrices[..., :-1], self._matrices[:, None, :, -1]
        w, l2 = self.weights[:, level_mask], self._l2[level_mask, None]
        correlations = self._xty - w @ x[:, :-1] if self._is_gram else (y - w @ x.mT) @ x
        tolerances = np.maximum(1e-8 * l2, 5e-14 * self._max_correlation)
        is_violated = np.zeros_like(self.is_tight)
        is_violated[:, level_mask] = ~(np.abs(correlations - l2 * w) <= tolerances).all(axis=2)
        return is_violated

    def refine_levels(self, rows: Array, level_mask: Array) -> Array:
        """Refine the levels in `level_mask` once, and return the corrections of their weights.

        The residuals come from `rows` = [X y]. The dual's weights are corrected, not recomputed
        as Xᵀa, which would cancel.
        """
        x, l2, w = rows[..., :-1], self._l2[level_mask], self.weights[:, level_mask]
        residuals = rows[:, None, :, -1] - w @ x.mT
        rhs = residuals @ x if self._is_gram else residuals
        corrections = self._reduction.solve(rhs - l2[:, None] * self._solutions[:, level_mask], l2)
        self._solutions[:, level_mask] += corrections
        if not self._is_gram:
            corrections = corrections @ x
            self.weights[:, level_mask] += corrections
        return corrections


@np.errstate(all="ignore")  # a singular set overflows, and is then reported as inaccurate
def _solve_batch(training_sets: TrainingSets, l2: Array) -> tuple[Array, Array]:
    """Return the weights (B, L, p) of all sets, and a mask (B,) of the accurate ones."""
    matrices, is_gram = training_sets.matrices, training_sets.is_gram
    reduction = BatchReduction(_build_system_matrices(matrices, is_gram))
    paths = _RidgePaths(matrices, is_gram, l2, reduction)
    if not (is_gram or l2.all()):  # interpolation needs full precision
        paths.refine_levels(matrices, l2 == 0)
    is_violated = paths.find_violations(paths.is_tight.any(axis=0)) & paths.is_tight
    return paths.weights, reduction.is_well_conditioned & ~is_violated.any(axis=1)


def _solve_with_refinement(training_sets: TrainingSets, b: int, l2: Array) -> Array | None:
    """Return the weights (L, p) of set `b`, or None if refinement cannot make them accurate."""
    matrices, is_gram = training_sets.matrices[b, None], training_sets.is_gram
    reduction = BlockedReduction(_build_system_matrices(matrices, is_gram))
    if not reduction.is_condition_below(MAX_REFINABLE_CONDITION, l2.min()):
        return None
    paths = _RidgePaths(matrices, is_gram, l2, reduction)
    is_inexact = (l2 == 0) & (not is_gram)
    if not reduction.is_condition_below(MAX_GRAM_CONDITION, l2.min()):
        is_inexact |= l2 < reduction.norm_estimate / MAX_GRAM_CONDITION
    # Errors decrease with λ, so larger levels are tested only if the largest small one is inexact.
    is_small = l2 <= 100 * l2[paths.is_tight[0]].max()
    is_inexact |= paths.find_violations(is_small & ~is_inexact)[0]
    if is_inexact[l2 == l2[is_small].max()].any():
        is_inexact |= paths.find_violations(~is_small & ~is_inexact)[0]
    if is_inexact.any():
        rows = training_sets.get_rows(b)[None]
        for _ in range(MAX_REFINEMENTS):
            corrections = np.linalg.norm(paths.refine_levels(rows, is_inexact)[0], axis=1)
            tolerances = CORRECTION_TOLERANCE * np.linalg.norm(paths.weights[0, is_inexact], axis=1)
            (is_violated,) = paths.find_violations(is_inexact)
            is_inexact[is_inexact] = is_violated[is_inexact] | (corrections > tolerances)
            if not is_inexact.any():
                break
    # The reflections leave rounding error in the weight of an all-zero column.
    return None if is_inexact.any() else paths.weights[0] * matrices[0, :, :-1].any(axis=0)


def _build_system_matrices(matrices: Array, is_gram: bool) -> Array:
    """Return XᵀX from Gram `matrices`, or XXᵀ from rows [X y]."""
    x = matrices[..., :-1]
    if is_gram:
        return x[:, :-1]
    kernels, n = x @ x.mT, x.shape[1]
    sums, trace = np.ones(n) @ x, np.einsum("bii->b", kernels)
    # Centred columns make XXᵀ singular along 1. Since Xᵀ1 = 0, raising that eigenvalue does not
    # change w.
    kernels += np.where(np.vecdot(sums, sums) < 1e-28 * n * trace, trace / n**2, 0)[:, None, None]
    return kernels


def compress_rows(rows: Array) -> Array:
    """Return a matrix with the Gram matrix of `rows` and no more rows than columns.

    It uses QR on blocks of rows that fit in cache.
    """
    block_size = max(2048, 8 * rows.shape[1])
    if len(rows) > block_size:
        return compress_rows(
            np.vstack(
                [compress_rows(rows[i : i + block_size]) for i in range(0, len(rows), block_size)]
            )
        )
    return np.asarray(np.linalg.qr(rows, mode="r")) if len(rows) > rows.shape[1] else rows


def compute_compact_svd(x: Array, row_count: int) -> tuple[Array, Array, Array]:
    """Return the SVD of `x` without its null space.

    `row_count` is the number of rows before any compression; it sets the rank tolerance.
    """
    norms = np.linalg.norm(x, axis=0)
    # The rank is determined on equilibrated columns, and the SVD takes columns by descending norm,
    # so column scales lose no precision.
    order = np.argsort(-norms, kind="stable")[: np.count_nonzero(norms)]
    u, s, vt = np.linalg.svd(x[:, order], full_matrices=False)
    has_similar_norms = norms.max() <= 2 * norms[order].min(initial=np.inf)
    equilibrated_values = (
        s if has_similar_norms else np.linalg.svd(x[:, order] / norms[order], compute_uv=False)
    )
    tolerance = 2.0**-52 * max(16, np.sqrt(row_count), np.sqrt(x.shape[1]))
    rank = np.count_nonzero(
        (equilibrated_values > tolerance * equilibrated_values.max(initial=0)) & (s > 0)
    )
    right_vectors = np.zeros((rank, x.shape[1]))
    right_vectors[:, order] = vt[:rank]
    return u[:, :rank], s[:rank], right_vectors


def solve_ridge_by_svd(matrix: Array, row_count: int, shifts: Array) -> Array:
    """Return weights (L, p) for `matrix` = [X y], at any condition number.

    A shift of 0 gives the minimum-norm solution.
    """
    x, y = matrix[:, :-1], matrix[:, -1]
    u, s, vt = compute_compact_svd(x, row_count)
    damping = shifts[:, None] / s
    w = (y @ u / (s + damping)) @ vt
    # One refinement restores the digits of the small weights of large columns.
    return w + (((y - w @ x.T) @ u - damping * (w @ vt.T)) / (s + damping)) @ vt
