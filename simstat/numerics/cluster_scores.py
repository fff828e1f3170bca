"""The middle factor of a cluster-robust (sandwich) covariance."""

import numpy as np

from simstat.core.cell import Array


def sum_cluster_scores(
    x: Array, residuals: Array, group_codes: Array, term_count: int
) -> Array | None:
    """Return S (G, k) such that H⁻¹SᵀSH⁻¹ is the covariance, for the information matrix H.

    Row g sums the scores `x` (n, k) times `residuals` (n,) of group g, and carries the
    small-sample correction G/(G − 1) · (n − 1)/(n − `term_count`). Return None if there are
    too few groups or rows for that.
    """
    groups, group_indices = np.unique(group_codes, return_inverse=True)
    group_count, row_count = len(groups), len(x)
    if group_count < 2 or row_count <= term_count:
        return None
    scores = np.zeros((group_count, x.shape[1]))
    np.add.at(scores, group_indices, x * residuals[:, None])
    scores -= scores.mean(axis=0)  # they sum to 0 only at the maximum likelihood fit
    correction = group_count / (group_count - 1) * (row_count - 1) / (row_count - term_count)
    return np.sqrt(correction) * scores
