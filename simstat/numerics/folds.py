"""Random fold assignment, cross-validation scores, and the minimum and one-SE rules."""

import numpy as np

from simstat.core.cell import Array


def compute_fold_sizes(n: int, fold_count: int) -> Array:
    """Return `fold_count` near-equal sizes that sum to `n`, in descending order."""
    return n // fold_count + (np.arange(fold_count) < n % fold_count)


def compute_fold_order(uniform: Array, fold_count: int, classes: Array | None = None) -> Array:
    """Return a row order (..., n) in which the folds of `compute_fold_sizes` are contiguous.

    Rows are shuffled by the random numbers `uniform`, sorted by `classes` and assigned to
    folds round-robin, which stratifies each class as evenly as possible.
    """
    shuffled = np.argsort(uniform if classes is None else uniform + 2 * classes, axis=-1)
    return shuffled[..., np.argsort(np.arange(uniform.shape[-1]) % fold_count, kind="stable")]


def space_evenly(count: int, n: int) -> Array:
    """Return `count` distinct indices below `n`, at the midpoints of equal intervals."""
    return ((np.arange(count) + 0.5) * n / max(count, 1)).astype(int)


def split_holdout(uniform: Array, count: int, classes: Array | None = None) -> tuple[Array, Array]:
    """Return training indices (..., n − count) and hold-out indices, stratified by `classes`."""
    n = uniform.shape[-1]
    order = np.argsort(uniform if classes is None else uniform + 2 * classes, axis=-1)
    is_held_out = np.isin(np.arange(n), space_evenly(count, n))
    return order[..., ~is_held_out], order[..., is_held_out]


class FoldScores:
    """Running sums of the folds' mean losses, so leave-one-out stores no per-row loss."""

    def __init__(self) -> None:
        self._row_count = self._fold_count = 0

    def add_folds(self, mean_losses: Array, fold_size: int) -> None:
        """Accumulate `mean_losses` (R, folds, ...) of folds with `fold_size` rows each."""
        if not self._fold_count:
            # Centring on a sample value avoids cancellation.
            self._origin = mean_losses[:, 0].copy()
            self._total_loss, self._deviation_sum, self._squared_deviation_sum = np.zeros(
                (3, *self._origin.shape)
            )
        deviations = mean_losses - self._origin[:, None]
        self._total_loss += fold_size * mean_losses.sum(axis=1)
        self._deviation_sum += deviations.sum(axis=1)
        self._squared_deviation_sum += np.einsum("rk...,rk...->r...", deviations, deviations)
        self._row_count += fold_size * mean_losses.shape[1]
        self._fold_count += mean_losses.shape[1]

    @property
    def mean_loss(self) -> Array:
        """The mean loss over all held-out rows."""
        return self._total_loss / self._row_count

    @property
    def se(self) -> Array:
        """The SD of the k fold means, divided by √k."""
        k = self._fold_count
        return np.sqrt(
            np.maximum(self._squared_deviation_sum - self._deviation_sum**2 / k, 0) / (k * (k - 1))
        )


def select_levels(errors: Array, se: Array, simplicity: Array) -> tuple[Array, Array]:
    """Return the index of the minimum error, and of the simplest level within one SE of it.

    Levels lie along the last axis. Ties resolve to the larger `simplicity`. Non-finite
    `errors` are never selected; if none is finite, both indices are −1.
    """
    is_finite = np.isfinite(errors)
    errors = np.where(is_finite, errors, np.inf)
    min_error = errors.min(axis=-1, keepdims=True)
    best_index = np.where(errors == min_error, simplicity, -np.inf).argmax(axis=-1)
    threshold = min_error + np.nan_to_num(np.take_along_axis(se, best_index[..., None], axis=-1))
    simplest_index = np.where(is_finite & (errors <= threshold), simplicity, -np.inf).argmax(
        axis=-1
    )
    has_finite = is_finite.any(axis=-1)
    return np.where(has_finite, best_index, -1), np.where(has_finite, simplest_index, -1)
