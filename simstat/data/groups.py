"""Random splits that never divide a group of `fold_column`.

A group is described by its row count in each stratum: one count for a numeric response, and
one per class otherwise. `group_sizes` has shape (groups, strata).
"""

import numpy as np

from simstat.core.cell import Array
from simstat.numerics.folds import space_evenly


def get_group_strata(group_sizes: Array) -> Array:
    """Return each group's stratum: 0 or 2 with only the first or second class, 1 if both."""
    if group_sizes.shape[1] == 1:
        return np.zeros(len(group_sizes), int)
    return 1 + np.sign(group_sizes[:, 1]) - np.sign(group_sizes[:, 0])


def draw_test_groups(group_sizes: Array, rng: np.random.Generator, fraction: float) -> Array:
    """Return a mask of `fraction` of the groups, rounded and spread evenly over strata.

    One group of each stratum is never drawn, so the training rows contain every class.
    """
    strata, group_count = get_group_strata(group_sizes), len(group_sizes)
    drawn_strata = np.sort(strata)[space_evenly(int(fraction * group_count + 0.5), group_count)]
    is_test = np.zeros(group_count, bool)
    for stratum, test_count in enumerate(np.bincount(drawn_strata).tolist()):
        if test_count:
            groups = np.flatnonzero(strata == stratum)
            is_test[rng.choice(groups, min(test_count, len(groups) - 1), replace=False)] = True
    return is_test
