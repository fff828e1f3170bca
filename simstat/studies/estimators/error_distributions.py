"""Exact properties of each estimator's error, given the population distribution.

In every function `d` is the population distribution and `m` is the sample size.
"""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from math import nan

import numpy as np

from simstat.core.cell import Array
from simstat.populations.distributions import Distribution

_MAX_TERMS = 1_000_000  # in a sum over a discrete distribution
_CANCELLATION_TOLERANCE = 2e-15  # a sum below this fraction of its terms is rounding error


@dataclass(frozen=True)
class ErrorDistribution:
    """Properties of the distribution of estimate − target. NaN means unknown."""

    bias: float = nan
    variance: float = nan
    median: float = nan
    moment_limit: float = math.inf  # moments of this order and above do not exist
    excess_kurtosis: float = nan  # for a variance estimator, only the heavy-tail term


def create_unknown_error(d: Distribution, m: int) -> ErrorDistribution:
    """Return an error distribution with no known properties."""
    return ErrorDistribution()


def derive_affine_error(
    error: ErrorDistribution, base_target: float, slope: float, intercept: float, target: float
) -> ErrorDistribution:
    """Return the error distribution of `slope` × T + `intercept` as an estimator of `target`.

    `error` is that of T as an estimator of `base_target`.
    """

    def transform_location(location: float) -> float:
        terms = (slope * base_target, slope * location, intercept, -target)
        total = sum(terms)
        return 0.0 if abs(total) < _CANCELLATION_TOLERANCE * sum(map(abs, terms)) else total

    if slope == 0:
        return ErrorDistribution(intercept - target, 0, intercept - target)
    return replace(
        error,
        bias=transform_location(error.bias),
        variance=slope**2 * error.variance,
        median=transform_location(error.median),
    )


def _compute_gamma_median(shape: float) -> float:
    from scipy.special import gammaincinv

    return float(gammaincinv(shape, 0.5))


def derive_mean_error(d: Distribution, m: int) -> ErrorDistribution:
    """Return the error distribution of the sample mean."""
    median = 0.0 if d.is_symmetric else nan
    if d.gamma_shape:
        median = d.mean * (_compute_gamma_median(m * d.gamma_shape) / (m * d.gamma_shape) - 1)
    return ErrorDistribution(0, d.variance / m, median, d.tail_index, (d.kurtosis - 3) / m)


def derive_bootstrap_mean_error(d: Distribution, m: int, resample_count: int) -> ErrorDistribution:
    """Return the error distribution of the bootstrap-corrected mean.

    Resampling adds σ²(m − 1)/(m² `resample_count`) to the variance.
    """
    variance = d.variance / m * (1 + (m - 1) / (m * resample_count))
    return ErrorDistribution(0, variance, nan, d.tail_index, (d.kurtosis - 3) / m)


def derive_scaled_variance_error(d: Distribution, m: int, c: float) -> ErrorDistribution:
    """Return the error distribution of c·s² as an estimator of σ².

    s² is unbiased and has variance σ⁴(μ₄/σ⁴ − (m − 3)/(m − 1))/m.
    """
    s2_variance = d.variance**2 * (d.kurtosis - (m - 3) / (m - 1)) / m
    median = c * 2 * _compute_gamma_median((m - 1) / 2) / (m - 1) - 1 if d.name == "normal" else nan
    excess_kurtosis = (
        (d.eighth_moment - 105) / (m * (d.kurtosis - (m - 3) / (m - 1)) ** 2)
        if s2_variance
        else nan
    )
    return ErrorDistribution(
        (c - 1) * d.variance,
        c**2 * s2_variance,
        median * d.variance,
        d.tail_index / 2,
        excess_kurtosis,
    )


def derive_sd_error(d: Distribution, m: int) -> ErrorDistribution:
    """Return the error distribution of the sample standard deviation s.

    For normal data E s = c₄σ, with c₄ = √(2/(m − 1)) Γ(m/2)/Γ((m − 1)/2).
    """
    from scipy.special import poch

    if d.name != "normal":
        return ErrorDistribution(moment_limit=d.tail_index)
    sd, c4 = math.sqrt(d.variance), math.sqrt(2 / (m - 1)) * poch((m - 1) / 2, 0.5)
    median = math.sqrt(2 * _compute_gamma_median((m - 1) / 2) / (m - 1))
    return ErrorDistribution(sd * (c4 - 1), d.variance * (1 - c4**2), sd * (median - 1))


def derive_rate_error(d: Distribution, m: int) -> ErrorDistribution:
    """Return the error distribution of the reciprocal of the sample mean.

    A sum of gamma values is gamma with shape k, so its reciprocal has moments below order k.
    """
    if not d.gamma_shape:
        return ErrorDistribution(moment_limit=m * d.inverse_tail_index)
    rate, k = 1 / d.mean, m * d.gamma_shape
    variance = (rate * k / (k - 1)) ** 2 / (k - 2) if k > 2 else nan
    gamma_median = _compute_gamma_median(k)
    return ErrorDistribution(
        rate / (k - 1) if k > 1 else nan,
        variance,
        rate * (k / gamma_median - 1) if gamma_median else nan,
        k,
    )


def derive_max_error(d: Distribution, m: int) -> ErrorDistribution:
    """Return the error distribution of the sample maximum as an estimator of the upper bound.

    Apart from SciPy's distributions, only the Bernoulli and the uniform are bounded above.
    """
    if d.frozen:
        return replace(
            _derive_order_statistic_error(d, m, m, d.support_max), moment_limit=m * d.tail_index
        )
    if d.is_discrete:
        all_zero_probability = (1 - d.mean) ** m
        return ErrorDistribution(
            -all_zero_probability * d.support_max, all_zero_probability * (1 - all_zero_probability)
        )
    width = d.support_max - d.support_min
    variance = width**2 * m / ((m + 1) ** 2 * (m + 2))
    return ErrorDistribution(-width / (m + 1), variance, width * math.expm1(-math.log(2) / m))


def derive_min_error(d: Distribution, m: int) -> ErrorDistribution:
    """Return the error distribution of the sample minimum as an estimator of the lower bound."""
    if d.frozen:
        error = _derive_order_statistic_error(d, m, 1, d.support_min)
        return replace(error, moment_limit=m * d.tail_index)
    if d.name == "uniform":
        return derive_affine_error(derive_max_error(d, m), 0, -1, 0, 0)
    if d.name == "exponential":
        return ErrorDistribution(d.mean / m, d.variance / m**2, d.median / m, excess_kurtosis=6)
    return ErrorDistribution()


def derive_bootstrap_max_error(d: Distribution, m: int, resample_count: int) -> ErrorDistribution:
    """Return the error distribution of the bootstrap-corrected maximum.

    A resample's maximum is below order statistic i + 1 with probability (i/m)^m.
    """
    if d.name != "uniform":
        return ErrorDistribution(moment_limit=d.tail_index)
    expected_spacing_count = float(((np.arange(max(1, m - 50), m) / m) ** m).sum())
    return ErrorDistribution(
        (d.support_max - d.support_min) * (expected_spacing_count - 1) / (m + 1)
    )


def derive_median_error(d: Distribution, m: int) -> ErrorDistribution:
    """Return the error distribution of the sample median."""
    is_odd = m % 2 == 1
    is_median_unbiased = not d.is_discrete and (is_odd or d.is_symmetric)
    error = ErrorDistribution(
        0 if d.is_symmetric else nan,
        nan,
        0 if is_median_unbiased else nan,
        d.tail_index * ((m + 1) // 2),
    )
    if d.name == "uniform":
        return replace(error, variance=3 * d.variance / (m + 2) * (1 if is_odd else m / (m + 1)))
    if d.name == "exponential":
        # Exponential order statistics are sums of independent spacings with means
        # 1/m, 1/(m − 1), and so on.
        spacings = d.mean / np.arange(m, m - m // 2 - 1, -1)
        spacings[-1] /= 1 if is_odd else 2
        return replace(
            error, bias=float(spacings.sum()) - d.median, variance=float(spacings @ spacings)
        )
    if d.frozen and error.moment_limit > 1:
        central_errors = [
            _derive_order_statistic_error(d, m, rank, d.median)
            for rank in {(m + 1) // 2, m // 2 + 1}
        ]
        bias = (
            0
            if d.is_symmetric
            else sum(central_error.bias for central_error in central_errors) / len(central_errors)
        )
        return replace(
            central_errors[0] if is_odd else error,
            bias=bias,
            median=error.median,
            moment_limit=error.moment_limit,
        )
    return error


def derive_bootstrap_median_error(
    d: Distribution, m: int, resample_count: int
) -> ErrorDistribution:
    """Return the error distribution of the bootstrap-corrected median."""
    return ErrorDistribution(0 if d.is_symmetric else nan, moment_limit=d.tail_index)


@np.errstate(all="ignore")
def _derive_order_statistic_error(
    d: Distribution, m: int, rank: int, target: float
) -> ErrorDistribution:
    """Return the error distribution of order statistic `rank` as an estimator of `target`.

    The population CDF at that order statistic has distribution Beta(rank, m − rank + 1).
    """
    from scipy.special import betainc, betaincinv

    beta_shapes = rank, m - rank + 1
    if d.is_discrete:
        min_value, max_value = (
            d.frozen.ppf([1e-15, 1 - 1e-15]) if d.tail_index > 8 else (0, math.inf)
        )
        if not max_value - min_value < _MAX_TERMS:
            return ErrorDistribution()
        values = np.arange(min_value, max_value + 1)
        probabilities = np.diff(
            betainc(*beta_shapes, d.frozen.cdf(np.append(min_value - 1, values)))
        )
        return compute_weighted_moments(values - target, probabilities)

    def compute_error_quantile(u: Array) -> Array:
        return d.frozen.ppf(betaincinv(*beta_shapes, u)) - target

    try:
        with warnings.catch_warnings(action="ignore"):
            error_distribution = _integrate_quantile_function(compute_error_quantile)
    except ValueError, RuntimeError:  # SciPy's root search may fail for an extreme quantile
        error_distribution = ErrorDistribution()
    return replace(error_distribution, median=float(compute_error_quantile(np.array(0.5))))


def compute_weighted_moments(errors: Array, probabilities: Array) -> ErrorDistribution:
    """Return the moments of a discrete distribution of `errors`."""
    bias = float(probabilities @ errors)
    variance, fourth_moment = (probabilities @ (errors - bias) ** power for power in (2, 4))
    return ErrorDistribution(
        bias, float(variance), excess_kurtosis=float(fourth_moment / variance**2 - 3)
    )


def _integrate_quantile_function(quantile: Callable[[Array], Array]) -> ErrorDistribution:
    """Compute the moments of an error from its `quantile` function by tanh-sinh quadrature.

    A moment is returned only if a coarser rule on a shorter range gives the same value.
    """
    t = np.linspace(-3, 3, 193)
    u = 1 / (1 + np.exp(-np.pi * np.sinh(t)))
    errors, weights = quantile(u), np.cosh(t) * u * (1 - u)
    fine, coarse = (
        compute_weighted_moments(
            errors[node_slice], weights[node_slice] / weights[node_slice].sum()
        )
        for node_slice in (slice(None), slice(6, -6, 2))
    )
    # A scale that exists even if the variance does not.
    central_range = float(np.ptp(errors[80:113]))
    if not abs(fine.bias - coarse.bias) <= 1e-6 * central_range:
        return ErrorDistribution()
    if not abs(fine.variance - coarse.variance) <= 1e-5 * fine.variance:
        return ErrorDistribution(fine.bias)
    return fine
