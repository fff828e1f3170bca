"""Exact risks, averaged over the prior, the predictors and the noise.

Ridge is linear in y, so its risk depends on the noise and the prior only through their
variances: σ² and v, where v is τ² for a Gaussian prior and 2τ² for a Laplace prior.
With t = nλ, and s the eigenvalues of XᵀX:

    E‖ŵ − w‖² = E Σ (v t² + σ² s)/(s + t)²

Its derivative in log λ is E Σ 2ts (vt − σ²)/(s + t)³, which changes sign at vt = σ² for
any X.
"""

from math import isclose, isnan, nan, sqrt
from typing import Any

import numpy as np

from simstat.core.rows import ExactValue
from simstat.methods.base.linear import LinearRegressionMethod
from simstat.methods.base.regression import Regression
from simstat.methods.base.theory import compute_isotropic_ridge_errors
from simstat.numerics import wishart
from simstat.populations.gaussian import build_covariance
from simstat.populations.linear import LinearPopulation
from simstat.populations.prior import compute_prior_variance

CREDIBLE_LEVEL = 0.95
_SQUARED_ERROR_MEASURES = ("coefficient_mse", "excess_risk", "test_error", "sensitivity")


class RiskTheory:
    """Exact values of the measures for one population. Penalties are given as t = nλ."""

    def __init__(self, population: LinearPopulation) -> None:
        self.settings = settings = population.settings
        self.n, self.p, self.predictors = population.n, population.p, population.predictors
        self.is_isotropic = self.predictors.is_standard_normal
        self.has_heavy_tails = population.has_heavy_tails
        self.has_normal_noise = population.noise_distribution.name in ("normal", "norm")
        self.noise_variance, prior = population.noise_rms**2, settings["prior"]
        self.has_gaussian_prior = prior["name"] == "gaussian"
        self.prior_variance = compute_prior_variance(prior)
        # t of ridge at `lambda: map`.
        self.implied_penalty = self.noise_variance / prior["tau"] ** 2
        # The rounding error of a risk. It matters only if the noise variance is near 0.
        expected_squared_norm = self.p * self.prior_variance
        self.rounding_tolerance = 1e-16 * expected_squared_norm + 1e-9 * sqrt(
            expected_squared_norm * min(expected_squared_norm, self.noise_variance)
        )

    def compute_exact_values(self, regression: Regression, level: Any) -> dict[str, ExactValue]:
        """Return the exact value of each measure of `regression` at `level`.

        Only fits that are equivalent to ridge have exact values.
        """
        exact_values = (
            self._compute_linear_values(regression, level)
            if isinstance(regression, LinearRegressionMethod)
            else {}
        )
        test_error = exact_values.get("test_error", ExactValue())
        # 1/wᵀΣw has a variance only for more than 4 weights.
        if (is_unstable := test_error.is_unstable or self.p <= 4) or isnan(test_error.value):
            return exact_values | {"relative_risk": ExactValue(is_unstable=is_unstable)}
        assert isinstance(regression, LinearRegressionMethod)
        return exact_values | {"relative_risk": self._compute_relative_risk(regression, level)}

    def _compute_relative_risk(self, regression: LinearRegressionMethod, level: Any) -> ExactValue:
        """Return the mean relative risk of a ridge fit, under a Gaussian prior with Σ = I.

        Given w, the risk is linear in ‖w‖² and σ², and E 1/‖w‖² = 1/(v(p − 2)).
        """
        is_submodel = (regression.count_used_columns(level) or self.p) < self.p
        if is_submodel or not (self.has_gaussian_prior and self.is_isotropic):
            return ExactValue()
        inverse_signal = 1 / (self.prior_variance * (self.p - 2))
        errors = compute_isotropic_ridge_errors(
            self.n,
            self.p,
            self._get_penalty(regression, level) or 0.0,
            1.0,
            self.noise_variance * inverse_signal,
        )
        return ExactValue(errors.excess_error, tolerance=self.rounding_tolerance * inverse_signal)

    def _get_penalty(self, regression: LinearRegressionMethod, level: Any) -> float | None:
        """Return the t at which ridge gives the same fit, or None."""
        numeric_level = self.implied_penalty / self.n if level == "map" else level
        ridge_lambda = regression.get_ridge_lambda(numeric_level, self.p)
        return None if ridge_lambda is None else self.n * ridge_lambda

    def _compute_linear_values(
        self, regression: LinearRegressionMethod, level: Any
    ) -> dict[str, ExactValue]:
        if (t := self._get_penalty(regression, level)) is None:
            return dict.fromkeys(
                _SQUARED_ERROR_MEASURES, ExactValue(is_unstable=self.has_heavy_tails)
            )
        if (column_count := regression.count_used_columns(level) or self.p) < self.p:
            return self._compute_submodel_values(column_count)
        risk, squared_norm, excess_error = (
            self._compute_ridge_moments(t) if t else self._compute_ols_moments()
        )
        has_sparse_baseline = regression.is_sparse and regression.compute_map_lambda(1, 1, 1)
        # A flat prior gives the usual confidence interval, which has nominal coverage for every w.
        has_exact_coverage = self.has_normal_noise and (
            not t or (self.has_gaussian_prior and self._is_optimal_penalty(t))
        )
        values = {
            "coefficient_mse": risk,
            "test_error": self.noise_variance + excess_error,
            "sensitivity": self.settings["jitter"] ** 2 * squared_norm,
            "zero_share": 0.0,
            "norm": nan,
            # At the implied λ the excess is 0 by definition, so there is nothing to test.
            "excess_risk": nan
            if has_sparse_baseline or isclose(t, self.implied_penalty)
            else self.compute_excess_risk(t),
            "credible_coverage": CREDIBLE_LEVEL if has_exact_coverage else nan,
        }
        is_nearly_singular = wishart.is_nearly_singular(self.n, self.p, t)
        unstable_measures = (
            set(_SQUARED_ERROR_MEASURES) if is_nearly_singular or self.has_heavy_tails else set()
        )
        if is_nearly_singular and abs(self.n - self.p) <= 1:
            unstable_measures.add("norm")
        tolerances = dict.fromkeys(
            ("coefficient_mse", "excess_risk", "test_error"), self.rounding_tolerance
        )
        return {
            measure: ExactValue(value, measure in unstable_measures, tolerances.get(measure, 0.0))
            for measure, value in values.items()
        }

    def _compute_submodel_values(self, column_count: int) -> dict[str, ExactValue]:
        """Return exact values for least squares on the first `column_count` predictors.

        If the predictors are independent, the omitted ones act as additional noise.
        """
        omitted_variance = (self.p - column_count) * self.prior_variance
        expectation = compute_isotropic_ridge_errors(
            self.n,
            column_count,
            0.0,
            column_count * self.prior_variance,
            self.noise_variance + omitted_variance,
        )
        risk = (
            expectation.excess_error + omitted_variance
            if self.is_isotropic and abs(self.n - column_count) > 1
            else nan
        )
        values = {"coefficient_mse": risk, "test_error": self.noise_variance + risk}
        is_unstable = expectation.is_unstable or self.has_heavy_tails
        return {
            measure: ExactValue(values.get(measure, nan), is_unstable, self.rounding_tolerance)
            for measure in _SQUARED_ERROR_MEASURES
        }

    def compute_excess_risk(self, t: float) -> float:
        """Return ridge's risk at penalty `t` minus its risk at the implied λ."""
        moments = self._compute_ridge_moments(t) if t else self._compute_ols_moments()
        return moments[0] - self._compute_ridge_moments(self.implied_penalty)[0]

    def compute_risk_slope(self) -> float:
        """Return the derivative of ridge's risk in log λ, at the implied λ."""
        if self._is_optimal_penalty(t := self.implied_penalty):
            return 0.0
        if not self._has_spectral_density:
            return nan
        s, weights = wishart.compute_spectral_quadrature(self.n, self.p)
        return weights @ (
            2 * t * s * (self.prior_variance * t - self.noise_variance) / (s + t) ** 3
        )

    def _is_optimal_penalty(self, t: float) -> bool:
        return isclose(self.prior_variance * t, self.noise_variance)

    @property
    def _has_spectral_density(self) -> bool:
        return self.is_isotropic and min(self.n, self.p) <= wishart.MAX_RANK

    def _compute_ridge_moments(self, t: float) -> tuple[float, float, float]:
        """Return the expectations of ‖ŵ − w‖², ‖ŵ‖² and (ŵ − w)ᵀΣ(ŵ − w) at penalty `t`."""
        if not self._has_spectral_density:
            return nan, nan, nan
        s, weights = wishart.compute_spectral_quadrature(self.n, self.p)
        risk = compute_isotropic_ridge_errors(
            self.n, self.p, t, self.p * self.prior_variance, self.noise_variance
        ).excess_error
        return (
            risk,
            float(weights @ ((self.prior_variance * s + self.noise_variance) * s / (s + t) ** 2)),
            risk,
        )

    def _compute_ols_moments(self) -> tuple[float, float, float]:
        """Return the ridge moments at λ = 0, from the mean of an inverse Wishart matrix."""
        n, p, noise_variance = self.n, self.p, self.noise_variance
        if n > p + 1 and self.predictors.is_gaussian:
            sigma = build_covariance(p, *self.predictors.correlation_spec)
            risk = noise_variance * float(np.trace(np.linalg.inv(sigma))) / (n - p - 1)
            return risk, p * self.prior_variance + risk, noise_variance * p / (n - p - 1)
        if p > n + 1 and self.is_isotropic:
            risk = compute_isotropic_ridge_errors(
                n, p, 0.0, p * self.prior_variance, noise_variance
            ).excess_error
            return risk, n * self.prior_variance + noise_variance * n / (p - n - 1), risk
        return nan, nan, nan
