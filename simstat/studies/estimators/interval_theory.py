"""The exact coverage and expected width of the confidence intervals."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
lazy from scipy import special

from simstat.core.cell import Array
from simstat.populations.distributions import Distribution
from simstat.studies.estimators.binomial import compute_count_distribution, is_bernoulli
from simstat.studies.estimators.intervals import compute_percentile_rank

_MAX_BOOTSTRAP_M = 2_000  # the expected width is a double sum over the counts


def derive_interval_properties(
    estimator_name: str, settings: Mapping[str, Any], d: Distribution, m: int, level: float
) -> tuple[float, float]:
    """Return the coverage and the expected width of `settings["interval"]`; NaN if unknown."""
    interval = settings["interval"]
    if d.name == "normal" and interval != "bootstrap":
        return _derive_normal_properties(estimator_name, interval, d.variance, m, level)
    if not is_bernoulli(d) or estimator_name != "mean" or "formula" in settings:
        return math.nan, math.nan
    counts, probabilities = compute_count_distribution(m, d.mean)
    if interval == "bootstrap":
        coverages, widths = _derive_percentile_properties(
            counts, m, d.mean, level, settings["draws"]
        )
    else:
        coverages, widths = _derive_proportion_properties(interval, counts, m, d.mean, level)
    return min(float(probabilities @ coverages), 1.0), float(probabilities @ widths)


def _derive_normal_properties(
    estimator_name: str, interval: str, variance: float, m: int, level: float
) -> tuple[float, float]:
    """Use that (m − 1)s²/σ² is χ² with m − 1 degrees of freedom, and independent of the mean."""
    df, upper_probability = m - 1, (1 + level) / 2
    expected_sd = math.sqrt(2 * variance / df) * special.poch(df / 2, 0.5)
    if interval == "chi_square":
        factors = df / (2 * special.gammaincinv(df / 2, [1 - upper_probability, upper_probability]))
        bounds = expected_sd * np.sqrt(factors) if estimator_name == "sd" else variance * factors
        return level, float(bounds[0] - bounds[1])
    if interval == "t":
        return level, 2 * special.stdtrit(df, upper_probability) * expected_sd / math.sqrt(m)
    z = special.ndtri(upper_probability)
    return 2 * special.stdtr(df, z) - 1, 2 * z * expected_sd / math.sqrt(m)


def _derive_proportion_properties(
    interval: str, counts: Array, m: int, p: float, level: float
) -> tuple[Array, Array]:
    """Return whether `interval` covers `p`, and its width, for each of the success `counts`.

    An interval covers p if the test that it inverts accepts p.
    """
    tail = (1 - level) / 2
    if interval == "exact":
        is_accepted = (special.bdtr(counts, m, p) >= tail) & (
            special.bdtrc(counts - 1, m, p) >= tail
        )
        upper = np.where(counts < m, special.bdtri(counts, m, tail), 1)
        lower = np.where(counts > 0, special.bdtri(counts - 1, m, 1 - tail), 0)
        return is_accepted, upper - lower
    quantile = special.stdtrit(m - 1, 1 - tail) if interval == "t" else special.ndtri(1 - tail)
    squared_errors = (counts - m * p) ** 2
    count_variances = counts * (m - counts) / (m - 1 if interval == "t" else m)
    if interval == "wilson":
        widths = quantile * np.sqrt(4 * count_variances + quantile**2) / (m + quantile**2)
        return squared_errors <= quantile**2 * m * p * (1 - p), widths
    widths = 2 * quantile * np.sqrt(count_variances) / m
    return squared_errors <= quantile**2 * count_variances, widths


def _derive_percentile_properties(
    counts: Array, m: int, p: float, level: float, resample_count: int
) -> tuple[Array, Array]:
    """Return the percentile interval's coverage and expected width, given each of `counts`.

    A resample's count is Binomial(m, count/m). With k the percentile rank, the lower bound
    exceeds a value if fewer than k resamples are at or below that value.
    """
    if m > _MAX_BOOTSTRAP_M:
        return np.full(len(counts), np.nan), np.full(len(counts), np.nan)
    bdtr, rank = special.bdtr, compute_percentile_rank(resample_count, level)
    # Column j refers to the threshold between j/m and (j + 1)/m.
    resample_cdf = bdtr(np.arange(m), m, counts[:, None] / m)
    lower_is_above = bdtr(rank - 1, resample_count, resample_cdf)
    upper_is_below = bdtr(rank - 1, resample_count, 1 - resample_cdf)
    proportions = np.arange(m + 1) / m
    count_at_most_p, count_below_p = (proportions <= p).sum(), (proportions < p).sum()
    coverages = np.ones(len(counts))
    if count_at_most_p <= m:
        coverages -= lower_is_above[:, count_at_most_p - 1]
    if count_below_p:
        coverages -= upper_is_below[:, count_below_p - 1]
    return coverages, (1 - lower_is_above - upper_is_below).sum(axis=1) / m
