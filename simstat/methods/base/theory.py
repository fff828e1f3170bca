"""Exact errors of linear smoothers, and of ridge on Gaussian predictors."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import inf, nan, sqrt

import numpy as np

from simstat.core.cell import Array
from simstat.core.rows import ExactValue
from simstat.numerics import wishart
from simstat.populations.population import Population

MAX_CONDITION = 1e10  # above this the exact values lose too many digits


@dataclass(frozen=True)
class ExpectedErrors:
    """Exact errors of a fit. Bias² and variance are per test point, or their means."""

    bias_squared: Array | float = nan
    variance: Array | float = nan
    train_error: float = nan
    is_unstable: bool = False  # predictions have no fourth moment
    condition: float = 1.0  # the condition number of the formula
    leave_one_out_error: float = nan

    @property
    def excess_error(self) -> float:
        """The test error minus the noise variance."""
        return float(np.mean(self.bias_squared) + np.mean(self.variance))

    def to_exact_value(self, population: Population, value: float, is_unstable: bool) -> ExactValue:
        """Return `value` with a bound on its rounding error, for use when the MCSE is near 0."""
        truth = population.test_truth
        magnitude = abs(np.nan_to_num(value))
        relative_error = 1e-13 * self.condition
        prediction_error = relative_error * np.abs(truth).max() + 1e-8 * (
            truth.std() + population.noise_rms
        )
        return ExactValue(
            value,
            is_unstable,
            prediction_error * (2 * sqrt(magnitude) + prediction_error)
            + relative_error * magnitude,
        )


def assess_random_design(population: Population, point_count: int, degree: int) -> ExpectedErrors:
    """Return whether a polynomial of `degree`, fitted to `point_count` random x, is unstable.

    All k points lie within h with probability hᵏ⁻¹, and noise then gives the fit an error of
    order h⁻ᵈ. Without noise, the fit to a smooth f stays bounded.
    """
    is_noisy = population.noise_rms > 0
    return ExpectedErrors(is_unstable=is_noisy and 1 < point_count <= 4 * degree + 1)


def compute_smoother_errors(
    population: Population,
    build_features: Callable[[Array], Array],
    compute_shrinkage: Callable[[Array], Array | None] = np.ones_like,
    has_intercept: bool = False,
) -> ExpectedErrors:
    """Compute the exact errors of a linear smoother Sy on a fixed design.

    The bias is Sf − f, and the variance at t is Σᵢ S²ₜᵢ σᵢ². `build_features` maps inputs to
    features. S shrinks y along each of their principal directions, by the factors that
    `compute_shrinkage` returns for the eigenvalues of XᵀX/n. Least squares has factors of 1.
    """
    assert population.design is not None
    n, f = population.n, population.evaluate_signal(population.design)
    x, x_test = build_features(population.design), build_features(population.test_inputs)
    x_mean, f_mean = (x.mean(axis=0), f.mean()) if has_intercept else (0.0, 0.0)
    u, s, vt = np.linalg.svd(x - x_mean, full_matrices=False)
    u, s, vt = u[:, : n - has_intercept], s[: n - has_intercept], vt[: n - has_intercept]
    if not s.all() or (shrinkage_factors := compute_shrinkage(s**2 / n)) is None:
        return ExpectedErrors()
    if ((s[1:] > (1 - 1e-8) * s[:-1]) & (np.abs(np.diff(shrinkage_factors)) > 1e-4)).any():
        return ExpectedErrors()  # rounding error decides between equal eigenvalues
    condition = max(1.0, s[0] * np.sqrt(np.abs(shrinkage_factors / s**2).max())) if len(s) else 1.0
    if not condition < MAX_CONDITION:
        return ExpectedErrors()
    test_loadings = (x_test - x_mean) @ vt.T * (shrinkage_factors / s)
    if has_intercept:  # the constant is an additional direction, with no shrinkage
        u, test_loadings = (np.insert(matrix, 0, n**-0.5, axis=1) for matrix in (u, test_loadings))
        shrinkage_factors = np.append(1.0, shrinkage_factors)
    errors = compute_spectral_errors(population, u, shrinkage_factors, test_loadings, f_mean)
    return replace(errors, condition=condition)


def compute_spectral_errors(
    population: Population,
    u: Array,
    shrinkage_factors: Array,
    test_loadings: Array,
    f_mean: float = 0.0,
) -> ExpectedErrors:
    """Compute the exact errors of the smoother U diag(`shrinkage_factors`) Uᵀ on a fixed design.

    `u` (n, m) is orthonormal, and `test_loadings` (T, m) maps Uᵀy to the test predictions. If the
    smoother reproduces constants, `f_mean` may be subtracted from f for accuracy.
    """
    assert population.design is not None
    n, f = population.n, population.evaluate_signal(population.design)
    scores = (f - f_mean) @ u
    noise_variances = np.broadcast_to(population.evaluate_noise_sd(population.design), n) ** 2
    residual = f - f_mean - u @ (shrinkage_factors * scores)
    score_covariance = u.T * noise_variances @ u
    orthogonal_noise = (
        noise_variances.sum() - score_covariance.trace() if len(shrinkage_factors) < n else 0.0
    )
    interpolates = len(shrinkage_factors) == n and (shrinkage_factors == 1).all()
    residual_noise = orthogonal_noise + (1 - shrinkage_factors) ** 2 @ score_covariance.diagonal()
    return ExpectedErrors(
        bias_squared=(f_mean + test_loadings @ scores - population.test_truth) ** 2,
        variance=np.vecdot(test_loadings @ score_covariance, test_loadings),
        train_error=0.0 if interpolates else (residual @ residual + residual_noise) / n,
        leave_one_out_error=_compute_leave_one_out_error(
            u, residual, noise_variances, score_covariance
        )
        if (shrinkage_factors == 1).all()
        else nan,
    )


def _compute_leave_one_out_error(
    u: Array, residual: Array, noise_variances: Array, score_covariance: Array
) -> float:
    """Use the least squares identity: leave-one-out residual = residual/(1 − leverage)."""
    leverage = np.vecdot(u, u)
    if leverage.max() > 1 - 1e-6:
        return nan
    variance = noise_variances * (1 - 2 * leverage) + np.vecdot(u @ score_covariance, u)
    return float(np.mean((residual**2 + variance) / (1 - leverage) ** 2))


def compute_isotropic_ridge_errors(
    n: int, p: int, penalty: float, signal: float, noise_variance: float
) -> ExpectedErrors:
    """Compute the exact errors of argmin RSS + `penalty`·‖w‖² on isotropic Gaussian data.

    There are `n` rows of `p` independent standard normal predictors. `signal` is ‖w‖², and
    `noise_variance` is σ². With no penalty this is the minimum-norm fit, whose variance is
    infinite where p is within 1 of n (double descent).
    """
    if not penalty:
        rank_fraction, gap = min(n / p, 1), abs(n - p) - 1
        variance_term = (
            noise_variance * min(n, p) / gap if gap > 0 else inf if noise_variance and n else 0.0
        )
        variance = signal * rank_fraction * (1 - rank_fraction) + variance_term
        is_unstable = bool(n and (noise_variance or n < p)) and wishart.is_nearly_singular(n, p)
        return ExpectedErrors(
            signal * (1 - rank_fraction) ** 2,
            variance,
            noise_variance * (1 - p / max(n, p)),
            is_unstable,
        )
    is_unstable = wishart.is_nearly_singular(n, p, penalty)
    if min(n, p) > wishart.MAX_RANK:
        return ExpectedErrors(is_unstable=is_unstable)
    # The eigenvectors of XᵀX are uniformly distributed, so w shrinks by the mean of
    # penalty/(s + penalty).
    shrinkage_sum, squared_shrinkage_sum, variance_term = wishart.compute_ridge_moments(
        n, p, penalty
    )
    bias_squared = signal * (shrinkage_sum / p) ** 2
    return ExpectedErrors(
        bias_squared,
        variance=signal * squared_shrinkage_sum / p - bias_squared + noise_variance * variance_term,
        train_error=(
            signal / p * penalty**2 * variance_term
            + noise_variance * (squared_shrinkage_sum + n - p)
        )
        / n,
        is_unstable=is_unstable,
    )
