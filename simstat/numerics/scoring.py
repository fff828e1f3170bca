"""The mean loss of fitted paths on held-out rows, and closed-form leave-one-out errors."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from simstat.core.cell import Array
from simstat.numerics.ridge import compute_compact_svd
from simstat.numerics.scaling import Scaling
from simstat.numerics.splits import MAX_BATCH_ELEMENTS, FoldSplitter, HeldOutSets, TrainingSets

CANCELLATION_THRESHOLD = 1e-6  # a difference below this fraction of its terms is recomputed


class FittedPaths(NamedTuple):
    """The paths of B training sets, each on its standardised scale."""

    weights: Array  # (B, L, p)
    intercepts: Array | None = None  # (B, L); None if centring makes them 0
    status: Array | None = None  # (B, L): 0, or a failure code


def compute_mean_losses(
    fitted: FittedPaths, scaling: Scaling, held_out: HeldOutSets, logistic: bool
) -> Array:
    """Return (B, q, L) losses: the MSE, or if `logistic` the log loss and the error rate."""
    if logistic or held_out.grams is None or fitted.intercepts is not None:
        return _compute_losses_from_rows(fitted, scaling, held_out.rows, logistic)
    w, grams = fitted.weights, held_out.grams
    rss = np.vecdot(w @ grams[:, :-1, :-1] - 2 * grams[:, -1:, :-1], w) + grams[:, -1:, -1]
    norms = np.sqrt(np.abs(grams.diagonal(0, 1, 2)))
    term_magnitudes = ((np.abs(w) @ norms[:, :-1, None])[..., 0] + norms[:, -1:]) ** 2
    mean_losses = rss[:, None] / held_out.rows.shape[1]
    for b in np.flatnonzero(~(rss >= CANCELLATION_THRESHOLD * term_magnitudes).all(axis=1)):
        set_scaling = Scaling(scaling.centre[b], scaling.factor[b])
        mean_losses[b] = _compute_losses_from_rows(
            FittedPaths(w[b, None]), set_scaling, held_out.rows[b, None], False
        )[0]
    return mean_losses


def _compute_losses_from_rows(
    fitted: FittedPaths, scaling: Scaling, rows: Array, logistic: bool
) -> Array:
    batch_size, level_count, p = fitted.weights.shape
    loss_sums = np.zeros((batch_size, 1 + logistic, level_count))
    chunk_size = max(64, MAX_BATCH_ELEMENTS // (batch_size * (level_count + p)))
    for start in range(0, rows.shape[1], chunk_size):
        chunk = rows[:, start : start + chunk_size]
        z = scaling.transform_rows(chunk)
        eta = z[..., :-1] @ fitted.weights.mT
        if fitted.intercepts is not None:
            eta += fitted.intercepts[:, None]
        if logistic:
            from simstat.numerics.logistic.steps import sum_losses  # it loads SciPy's BLAS

            loss_sums += sum_losses(eta, chunk[..., -1])
        else:
            eta -= z[..., -1:]
            loss_sums[:, 0] += np.einsum("bil,bil->bl", eta, eta)
    return loss_sums / rows.shape[1]


def iter_leave_one_out_errors(
    splitter: FoldSplitter, lambdas: Array, fit: Callable[[TrainingSets], FittedPaths]
) -> Iterator[Array]:
    """Yield ridge's squared errors (R, chunk of rows, 1, L) as (residual / (1 − leverage))².

    This is exact if omitting a row does not change the penalty: at λ = 0, or without scaling.
    A row whose leverage is nearly 1 is refitted with `fit`.
    """
    n, z = splitter.n, splitter.build_training_sets(splitter.rows).matrices
    rank = min(n, splitter.column_count - 1)
    u = np.zeros((splitter.dataset_count, n, rank))
    eigenvalues = np.ones((splitter.dataset_count, rank, 1))
    for r, matrix in enumerate(z):
        left_vectors, singular_values, _ = compute_compact_svd(matrix[:, :-1], n)
        u[r, :, : len(singular_values)] = left_vectors
        eigenvalues[r, : len(singular_values), 0] = singular_values**2
    shrinkage_factors = eigenvalues / (eigenvalues + (n - 1) * lambdas)
    coordinates = shrinkage_factors * (u.mT @ z[..., -1:])
    chunk_size = max(1, MAX_BATCH_ELEMENTS // (splitter.dataset_count * (len(lambdas) + rank)))
    for start in range(0, n, chunk_size):
        chunk = slice(start, start + chunk_size)
        leverage_complement = 1 - splitter.centre / n - u[:, chunk] ** 2 @ shrinkage_factors
        errors = (
            (z[:, chunk, -1:] - u[:, chunk] @ coordinates)
            / leverage_complement.clip(CANCELLATION_THRESHOLD)
        ) ** 2
        for r, i in np.argwhere(leverage_complement.min(axis=2) < CANCELLATION_THRESHOLD):
            training = splitter.build_training_sets(
                np.delete(splitter.rows[r, None], start + i, axis=1)
            )
            row = splitter.rows[r, None, start + i, None]
            errors[r, i] = _compute_losses_from_rows(fit(training), training.scaling, row, False)[
                0, 0
            ]
        yield errors[:, :, None]
