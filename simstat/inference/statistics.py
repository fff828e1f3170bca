"""The statistics from which measures are computed.

A smooth statistic returns its estimate (K,) and its gradient (K, 2q) with respect to the
features (d₁..d_q, d₁²..d_q²). The gradient times a replication's features is that
replication's influence value z, and MCSE = sd(z)/√R for any distribution.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from simstat.core.cell import Array
from simstat.inference.moments import Moments


@dataclass(frozen=True)
class Statistic:
    """A function of moments, and the properties that determine its interval and test."""

    function: Callable[[Moments], tuple[Array, Array]]  # at module level, so that it pickles
    statistic_type: Literal["smooth", "rate", "median", "quartiles"] = "smooth"
    variables: tuple[int, ...] = (0,)  # indices of the variables passed to `function`
    is_nonnegative: bool = False  # its error grows with its magnitude
    is_centred: bool = False  # its d² terms are variances, with a second-order error
    supports_pairing: bool = True  # a difference from the reference is meaningful
    transform: Callable[[Array], Array] | None = None  # of the values, before a median is taken


def _compute_mean(moments: Moments) -> tuple[Array, Array]:
    return moments.mean[:, 0], np.broadcast_to([1.0, 0.0], (len(moments.mean), 2))


def _compute_variance(moments: Moments) -> tuple[Array, Array]:
    return moments.variance[:, 0], np.broadcast_to([0.0, 1.0], (len(moments.mean), 2))


def _compute_mean_square(moments: Moments) -> tuple[Array, Array]:
    mean = moments.mean[:, 0]
    return mean**2 + moments.m2[:, 0], np.column_stack([2 * mean, np.ones_like(mean)])


def _apply_square_root(estimate: Array, gradient: Array) -> tuple[Array, Array]:
    root = np.sqrt(estimate)
    return root, gradient / np.where(root == 0, np.inf, 2 * root)[:, None]


def _compute_sd(moments: Moments) -> tuple[Array, Array]:
    return _apply_square_root(*_compute_variance(moments))


def _compute_root_mean(moments: Moments) -> tuple[Array, Array]:
    return _apply_square_root(*_compute_mean(moments))


def _compute_root_mean_square(moments: Moments) -> tuple[Array, Array]:
    return _apply_square_root(*_compute_mean_square(moments))


MEAN = Statistic(_compute_mean)
POSITIVE_MEAN = Statistic(_compute_mean, is_nonnegative=True)  # of a loss, a norm or a width
VARIANCE = Statistic(_compute_variance, is_nonnegative=True, is_centred=True)
SD = Statistic(_compute_sd, is_nonnegative=True, is_centred=True)
MEAN_SQUARE = Statistic(_compute_mean_square, is_nonnegative=True)
ROOT_MEAN_SQUARE = Statistic(_compute_root_mean_square, is_nonnegative=True)
ROOT_MEAN = Statistic(_compute_root_mean, is_nonnegative=True)
RATE = Statistic(_compute_mean, "rate")  # of values that are 0 or 1
MEDIAN = Statistic(_compute_mean, "median")
MEDIAN_ABSOLUTE = Statistic(_compute_mean, "median", supports_pairing=False, transform=np.abs)
ROOT_MEDIAN = Statistic(_compute_mean, "median", supports_pairing=False, transform=np.sqrt)
QUARTILE_RANGE = Statistic(_compute_mean, "quartiles", supports_pairing=False)
