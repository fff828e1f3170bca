"""f(x) = b + wᵀx on p predictors."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from simstat.core.cell import Array, Cell
from simstat.inference.measure import define_loss_measure
from simstat.populations.multivariate import MultivariatePopulation

RELATIVE_RISK = define_loss_measure("relative_risk", "relative risk")

_SAMPLED_TEST_ROW_COUNT = 1_000


class LinearPopulation(MultivariatePopulation):
    """A linear signal. By default the weights are equal and ‖w‖ = 1."""

    def __init__(self, cell: Cell, is_logistic: bool = False) -> None:
        super().__init__(cell, is_logistic)
        coefficients = self.settings.get("coefficients")
        if coefficients is None:
            coefficients = [self.p**-0.5] * self.p
        self.weights = np.pad(np.array(coefficients, dtype=float), (0, self.p - len(coefficients)))
        self.is_relevant = self.weights != 0
        self.intercept: float = self.settings.get("true_intercept", 0.0)
        self.has_exact_risk = self.predictors.is_gaussian or not is_logistic
        if self.has_exact_risk:
            self.test_row_count = _SAMPLED_TEST_ROW_COUNT

    def draw_test_inputs(self, replications: Sequence[int]) -> Array:
        """Draw new inputs per replication, so that errors are comparable with the exact risk."""
        if not self.has_exact_risk:
            return super().draw_test_inputs(replications)
        generators = (self.cell.create_rng("test rows", index) for index in replications)
        return np.stack([self.draw_inputs(rng, (self.test_row_count,)) for rng in generators])

    def build_test_inputs(self) -> Array:
        """For a numeric response, return inputs on which a linear fit has its exact risk."""
        if self.is_logistic:
            return super().build_test_inputs()
        rng = self.cell.create_rng("test")
        return self.predictors.draw_moment_matched_rows(rng, self.settings["test_points"])

    def evaluate_signal(self, inputs: Array) -> Array:
        if self.weights.ndim > 1:
            return np.matvec(inputs, self.weights) + self.intercept
        flat = inputs.reshape(-1, self.p) @ self.weights + self.intercept
        return flat.reshape(inputs.shape[:-1])

    @cached_property
    def signal_covariance(self) -> Array:
        """Σw, the covariance of each predictor with f(x)."""
        return self.predictors.multiply_by_covariance(self.weights)

    @property
    def signal_variance(self) -> float:
        return float(self.signal_covariance @ self.weights)

    def compute_relative_risk(self, weights: Array) -> dict[str, Array]:
        """Return (ŵ − w)ᵀΣ(ŵ − w)/wᵀΣw, for a numeric response with a signal."""
        if self.is_logistic or not self.weights.any():
            return {}
        true_weights = self.weights[..., None, :]
        risk = self.predictors.compute_variance(weights - true_weights)
        return {RELATIVE_RISK.name: risk / self.predictors.compute_variance(true_weights)}

    def compute_linear_risks(self, weights: Array, intercepts: Array | float) -> dict[str, Array]:
        if not self.has_exact_risk:
            return super().compute_linear_risks(weights, intercepts)
        if not self.is_logistic:
            errors = weights - self.weights[..., None, :]
            mean_error = intercepts - self.intercept
            if self.predictors.mean:
                mean_error = mean_error + self.predictors.mean * errors.sum(axis=-1)
            error_variance = self.predictors.compute_variance(errors)
            return {"test_error": self.noise_rms**2 + error_variance + mean_error**2}
        from simstat.numerics.logistic import risk  # it loads SciPy

        variance = self.predictors.compute_variance(weights).clip(0)
        fitted = risk.PredictorMoments(
            np.asarray(intercepts), variance, weights @ self.signal_covariance
        )
        moments = self.intercept, self.signal_variance, fitted
        return {
            "test_error": risk.compute_expected_log_loss(*moments),
            "test_error_rate": risk.compute_expected_error_rate(*moments),
        }
