"""The compiled kernel that copies each fold's training set from the full data, by column."""

import numpy as np

from simstat.core.cell import Array
from simstat.numerics.compiler.jit import jit


@jit(_nrt=False)
def fill_training_sets(columns: Array, start: int, mean: Array, factor: Array, out: Array) -> None:
    """Fill `out` (R, folds, p, n − m) with (`columns` − `mean`) · `factor`.

    `columns` has shape (R, p, n). Each training set omits the m rows of its fold; the folds
    are contiguous from row `start`.
    """
    batch_size, fold_count, p, training_size = out.shape
    fold_size = np.uint64(columns.shape[2] - training_size)
    for r in range(batch_size):
        for fold in range(fold_count):
            fold_start = np.uint64(start) + np.uint64(fold) * fold_size
            for j in range(p):
                source, target = columns[r, j], out[r, fold, j]
                centre, scale = mean[r, fold, j], factor[r, fold, j]
                for i in range(fold_start):
                    target[i] = (source[i] - centre) * scale
                for i in range(fold_start, np.uint64(training_size)):
                    target[i] = (source[i + fold_size] - centre) * scale
