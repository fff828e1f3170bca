"""The posterior mode and mean of a distribution's mean, under a conjugate prior."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from simstat.core.cell import Array
from simstat.populations.distributions import Distribution
from simstat.studies.estimators.binomial import compute_count_distribution
from simstat.studies.estimators.error_distributions import (
    ErrorDistribution,
    compute_weighted_moments,
    derive_affine_error,
    derive_mean_error,
)
from simstat.studies.estimators.samples import Samples


class PriorFamily(NamedTuple):
    """A family of priors, and the distribution to which it is conjugate."""

    parameter_names: tuple[str, str]
    distribution_name: str
    mode_latex: str
    mean_latex: str


_NORMAL_LATEX = r"\frac{m \bar x / \sigma^2 + \mu_0 / \tau^2}{m / \sigma^2 + 1 / \tau^2}"
PRIOR_FAMILIES = {
    "beta": PriorFamily(
        ("a", "b"),
        "bernoulli",
        r"\frac{\sum_i x_i + a - 1}{m + a + b - 2}",
        r"\frac{\sum_i x_i + a}{m + a + b}",
    ),
    "normal": PriorFamily(("mean", "sd"), "normal", _NORMAL_LATEX, _NORMAL_LATEX),
    "gamma": PriorFamily(
        ("shape", "rate"),
        "poisson",
        r"\frac{\sum_i x_i + \text{shape} - 1}{m + \text{rate}}",
        r"\frac{\sum_i x_i + \text{shape}}{m + \text{rate}}",
    ),
}


def create_posterior_estimate(
    prior: Mapping[str, float], is_mode: bool, data_variance: float
) -> Callable[[Samples], Array]:
    """Return the function from samples to the posterior mode if `is_mode`, or else its mean.

    The parameter names in `prior` identify its family. A normal prior treats `data_variance`
    as known. A posterior with a shape below 1 has its mode at the boundary.
    """

    def estimate_proportion(samples: Samples) -> Array:
        a = np.maximum(prior["a"] + samples.total - is_mode, 0)
        b = np.maximum(prior["b"] + (samples.m - samples.total) - is_mode, 0)
        return a / (a + b)

    def estimate_poisson_mean(samples: Samples) -> Array:
        return np.maximum(prior["shape"] + samples.total - is_mode, 0) / (prior["rate"] + samples.m)

    def estimate_normal_mean(samples: Samples) -> Array:
        data_weight = prior["sd"] ** 2 / (prior["sd"] ** 2 + data_variance / samples.m)
        return prior["mean"] + data_weight * (samples.mean - prior["mean"])

    if "a" in prior:
        return estimate_proportion
    return estimate_poisson_mean if "shape" in prior else estimate_normal_mean


def derive_posterior_error(
    d: Distribution, m: int, prior: Mapping[str, float], is_mode: bool
) -> ErrorDistribution:
    """Return the error distribution of the posterior mode if `is_mode`, or else of its mean.

    The prior acts as k further observations with sum c, so the estimate is (m x̄ + c)/(m + k).
    """
    if "a" in prior:
        c, k = prior["a"] - is_mode, prior["a"] + prior["b"] - 2 * is_mode
        if min(c, k - c) < 0:
            return _derive_truncated_proportion_error(d, m, c, k)
    elif "shape" in prior:
        c, k = prior["shape"] - is_mode, prior["rate"]
        if c < 0:
            return _derive_truncated_poisson_error(d, m, c, k)
    else:
        k = d.variance / prior["sd"] ** 2
        c = k * prior["mean"]
    return derive_affine_error(derive_mean_error(d, m), d.mean, m / (m + k), c / (m + k), d.mean)


def _derive_truncated_proportion_error(
    d: Distribution, m: int, c: float, k: float
) -> ErrorDistribution:
    """Return the error of (S + c)/(m + k), which is set to 0 or 1 where it would pass them."""
    counts, probabilities = compute_count_distribution(m, d.mean)
    with np.errstate(all="ignore"):
        conditions = [counts + c <= 0, counts + c >= m + k]
        estimates = np.select(conditions, [0.0, 1.0], (counts + c) / (m + k))
        return compute_weighted_moments(estimates - d.mean, probabilities)


def _derive_truncated_poisson_error(
    d: Distribution, m: int, c: float, k: float
) -> ErrorDistribution:
    """Return the error of (S + c)/(m + k) for −1 < c < 0, which is set to 0 where S = 0."""
    expected_total = m * d.mean
    zero_probability = math.exp(-expected_total)
    numerator_variance = expected_total + c * zero_probability * (
        c * (1 - zero_probability) + 2 * expected_total
    )
    return ErrorDistribution(
        (c * (1 - zero_probability) - k * d.mean) / (m + k), numerator_variance / (m + k) ** 2
    )
