"""Maximum likelihood fits on subsets of the columns."""

import numpy as np

from simstat.core.cell import Array
from simstat.numerics.logistic.fits import LogisticBatch, LogisticFit
from simstat.numerics.splits import MAX_BATCH_ELEMENTS


def fit_logistic_subsets(batch: LogisticBatch, masks: Array) -> LogisticFit:
    """Return the MLE on the columns in `masks` (B, L, p), with coefficients (B, L, p + 1).

    A run of equal subsets is fitted once, and subsets of one size are fitted together.
    """
    has_intercept, (_, n, p) = bool(batch.intercept_count), batch.x.shape
    is_new = np.ones(masks.shape[:2], bool)
    is_new[:, 1:] = (masks[:, 1:] != masks[:, :-1]).any(axis=2)
    datasets, subsets = np.nonzero(is_new)[0], masks[is_new]
    coefficients = np.zeros((len(subsets), p + 1))
    status, step_counts = np.zeros((2, len(subsets)), int)
    sizes = subsets.sum(axis=1)
    for size in np.unique(sizes[sizes + has_intercept > 0]).tolist():
        same_size = np.flatnonzero(sizes == size)
        chunk_count = 1 + len(same_size) * n * size // MAX_BATCH_ELEMENTS
        for indices in np.array_split(same_size, min(chunk_count, len(same_size))):
            columns = np.nonzero(subsets[indices])[1].reshape(len(indices), size)
            x = batch.x[datasets[indices, None], :, columns].mT
            fit = LogisticBatch(x, batch.y[datasets[indices]], has_intercept).fit_mle()
            coefficients[indices, 0] = fit.coefficients[:, 0]
            coefficients[indices[:, None], 1 + columns] = fit.coefficients[:, 1:]
            status[indices], step_counts[indices] = fit.status, fit.iteration_counts
    coefficients[np.isnan(coefficients).any(axis=1)] = np.nan
    sources = is_new.cumsum().reshape(is_new.shape) - 1
    return LogisticFit(coefficients[sources], status[sources], step_counts[sources])
