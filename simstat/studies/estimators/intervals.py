"""Confidence intervals for a batch of samples."""

import math
from collections.abc import Callable, Mapping
from statistics import NormalDist
from typing import Any

import numpy as np
lazy from scipy.special import betaincinv, chdtri, stdtrit

from simstat.core.cell import Array
from simstat.populations.distributions import Distribution
from simstat.studies.estimators.binomial import is_bernoulli
from simstat.studies.estimators.methods import Estimator
from simstat.studies.estimators.samples import Samples, iter_resample_estimates

INTERVAL_NAMES = ("wald", "wilson", "exact", "t", "bootstrap", "chi_square")
PROPORTION_INTERVALS = ("wilson", "exact")  # defined only for Bernoulli data
_MAX_RESAMPLE_ESTIMATES = 2_000_000  # held in memory at once

Bounds = tuple[Array, Array]


def compute_bounds(
    estimator: Estimator,
    settings: Mapping[str, Any],
    samples: Samples,
    distribution: Distribution,
    level: float,
    rng: np.random.Generator,
) -> Bounds:
    """Return the lower and upper bounds of `settings["interval"]` for each of `samples`.

    Only the family of `distribution` is used, and none of its parameters.
    """
    m, mean, tail = samples.m, samples.mean, (1 - level) / 2
    z = -NormalDist().inv_cdf(tail)
    match settings["interval"]:
        case "bootstrap":
            assert estimator.estimate is not None
            return _compute_percentile_bounds(
                estimator.estimate, samples, settings["draws"], level, rng
            )
        case "exact":
            return _compute_clopper_pearson_bounds(samples, tail)
        case "chi_square":
            power = 0.5 if estimator.target.name == "sd" else 1
            low, high = (samples.sum_of_squares / chdtri(m - 1, q) for q in (tail, 1 - tail))
            return low**power, high**power
        case "wilson":
            centre = (m * mean + z**2 / 2) / (m + z**2)
            radius = z * np.sqrt(m * mean * (1 - mean) + z**2 / 4) / (m + z**2)
            # Rounding must not move a bound off 0 or 1, which may be the true value.
            return np.where(mean > 0, centre - radius, 0), np.where(mean < 1, centre + radius, 1)
        case "wald" if is_bernoulli(distribution):
            radius = z * np.sqrt(mean * (1 - mean) / m)
        case name:
            quantile = z if name == "wald" else -stdtrit(m - 1, tail)
            radius = quantile * np.sqrt(samples.sum_of_squares / (m * (m - 1)))
    return mean - radius, mean + radius


def _compute_clopper_pearson_bounds(samples: Samples, tail: float) -> Bounds:
    counts, indices = np.unique(samples.total, return_inverse=True)
    low = np.where(counts > 0, betaincinv(counts, samples.m - counts + 1, tail), 0)
    high = np.where(counts < samples.m, betaincinv(counts + 1, samples.m - counts, 1 - tail), 1)
    return low[indices], high[indices]


def compute_percentile_rank(resample_count: int, level: float) -> int:
    """Return k: the percentile interval is from the k-th smallest to the k-th largest estimate."""
    return math.floor((resample_count + 1) * (1 - level) / 2 + 1e-9)


def _compute_percentile_bounds(
    estimate: Callable[[Samples], Array],
    samples: Samples,
    resample_count: int,
    level: float,
    rng: np.random.Generator,
) -> Bounds:
    """Return the bootstrap percentile interval, or NaN if a resample's estimate is NaN."""
    rank, sample_count = compute_percentile_rank(resample_count, level), samples.x.shape[1]
    bounds = np.empty((sample_count, 2))
    batch_size = max(1, _MAX_RESAMPLE_ESTIMATES // resample_count)
    for start in range(0, sample_count, batch_size):
        batch = Samples(samples.x[:, start : start + batch_size])
        estimates = np.stack([*iter_resample_estimates(estimate, batch, resample_count, rng)], 1)
        estimates.sort()
        is_undefined = np.isnan(estimates[:, -1:])
        bounds[start : start + batch_size] = np.where(
            is_undefined, np.nan, estimates[:, [rank - 1, -rank]]
        )
    return bounds[:, 0], bounds[:, 1]
