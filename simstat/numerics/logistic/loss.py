"""The logistic function and its losses, in forms that cannot overflow."""

import numpy as np

from simstat.core.cell import Array


def compute_sigmoid(eta: Array) -> Array:
    """Return 1 / (1 + exp(−η)), with a small absolute error."""
    return 0.5 + 0.5 * np.tanh(0.5 * eta)


def compute_log_loss(eta: Array, y: Array) -> Array:
    """Return −log P(y | η) elementwise, for `y` in {0, 1}."""
    negative_margin = eta * (1.0 - 2.0 * y)
    return np.maximum(negative_margin, 0.0) + np.log1p(np.exp(-np.abs(negative_margin)))


def compute_zero_one_loss(eta: Array, y: Array) -> Array:
    """Return 1 where the sign of `eta` is wrong, ½ where it is 0, NaN where NaN, else 0."""
    return 0.5 + np.sign(eta) * (0.5 - y)
