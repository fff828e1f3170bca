"""The log loss and error rate of a linear classifier on new Gaussian data.

The true predictor η and the fitted η̂ are jointly normal, and y = 1 where η exceeds a logistic
variable L. With L as a mixture of normals, both risks are sums of normal integrals:

    log loss = E (η̂ − L)₊ − E η̂ · E σ(η) − Cov(η, η̂) · E σ′(η)
    error rate = P(η − L and η̂ differ in sign)
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, owens_t

from simstat.core.cell import Array

# Monahan and Stefanski's mixture: Σ weight · Φ(slope · t) is within 2.2e-9 of σ(t) for every t.
MIXTURE_WEIGHTS = np.array([
    0.003246343272134, 0.051517477033972, 0.195077912673858, 0.315569823632818,
    0.274149576158423, 0.131076880695470, 0.027912418727972, 0.001449567805354,
])  # fmt: skip
MIXTURE_SLOPES = np.array([
    1.365340806296348, 1.059523971016916, 0.830791313765644, 0.650732166639391,
    0.508135425366489, 0.396313345166341, 0.308904252267995, 0.238212616409306,
])  # fmt: skip
EPSILON = 1e-100  # replaces 0 where a formula holds only in the limit


class PredictorMoments(NamedTuple):
    """The moments of the normal distribution of η̂, for each of any number of fits."""

    mean: Array
    variance: Array
    covariance: Array  # with η


def compute_expected_log_loss(mean: float, variance: float, fitted: PredictorMoments) -> Array:
    """Return the expected log loss of each fit. `mean` and `variance` are those of η."""
    scale = np.sqrt(variance + MIXTURE_SLOPES**-2)
    mean_probability = ndtr(mean / scale) @ MIXTURE_WEIGHTS
    mean_derivative = (_compute_normal_density(mean / scale) / scale) @ MIXTURE_WEIGHTS
    scale = np.sqrt(fitted.variance[..., None] + MIXTURE_SLOPES**-2)
    z = fitted.mean[..., None] / scale
    softplus = (scale * (z * ndtr(z) + _compute_normal_density(z))) @ MIXTURE_WEIGHTS
    return np.maximum(
        softplus - fitted.mean * mean_probability - fitted.covariance * mean_derivative, 0.0
    )


def compute_expected_error_rate(mean: float, variance: float, fitted: PredictorMoments) -> Array:
    """Return the expected error rate of each fit, using Owen's T function.

    `mean` and `variance` are those of η. A fit that is 0 everywhere has error rate ½.
    """
    scale = np.sqrt(variance + MIXTURE_SLOPES**-2)
    sd = np.sqrt(fitted.variance)[..., None] + EPSILON
    h, k = (mean or EPSILON) / scale, np.clip(fitted.mean[..., None] / sd, -40, 40)
    k[k == 0] = EPSILON
    rho = fitted.covariance[..., None] / (sd * scale)
    conditional_sd = np.sqrt(np.maximum(1 - rho**2, EPSILON))
    owens_terms = owens_t(h, (k - rho * h) / (h * conditional_sd)) + owens_t(
        k, (h - rho * k) / (k * conditional_sd)
    )
    return np.maximum((2 * owens_terms + (h * k < 0)) @ MIXTURE_WEIGHTS, 0.0)


def _compute_normal_density(z: Array) -> Array:
    return np.exp(-0.5 * z * z) / np.sqrt(2 * np.pi)
