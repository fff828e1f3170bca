"""Exact expected errors. They depend on the noise only through its variance.

For a function of x, each method computes them. On Gaussian predictors, centring for an
intercept leaves m = n − 1 independent rows (without one, m = n), and

    E test error = (σ² + excess)(1 + 1/n),    excess = E (ŵ − w)ᵀΣ(ŵ − w).

Least squares has excess σ²p/(m − p − 1) and E RSS = σ²(m − p), for any Σ. Ridge, and the
minimum-norm fit with p > m, have exact values if Σ = I and nothing is scaled. The expected CV
error is the test error at each fold's number of training rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from math import nan
from typing import Any

from simstat.core.cell import Cell, RowKey
from simstat.core.rows import ExactValue
from simstat.methods.base.imported import ImportedModel
from simstat.methods.base.linear import LinearRegressionMethod
from simstat.methods.base.regression import FitTask, Regression
from simstat.methods.base.theory import ExpectedErrors, compute_isotropic_ridge_errors
from simstat.numerics import wishart
from simstat.populations.linear import LinearPopulation
from simstat.populations.population import Population
from simstat.studies.cross_validation.grid import TuningGrid
from simstat.studies.cross_validation.settings import count_holdout_rows, get_split_size

TheoryFunction = Callable[[Regression, Any, str], ExactValue]  # of method, level and measure

_SQUARED_NOISE_MEASURES = ("cv_error", "cv_se", "train_error", "holdout_error", "gcv")


def create_theory_lookup(
    population: Population, task: FitTask, grids: Sequence[TuningGrid]
) -> Callable[[RowKey, str], ExactValue | None]:
    """Return a function from a row's key and measure to its exact value, or None."""
    levels = {
        repr(key): (grid.regression, level)
        for grid in grids
        for key, level in zip(grid.keys, grid.levels, strict=True)
    }
    user_methods = {
        grid.key["method"] for grid in grids if isinstance(grid.regression, ImportedModel)
    }
    compute_exact_value = (
        _create_gaussian_theory(population)
        if isinstance(population, LinearPopulation)
        else _create_function_theory(population, task)
    )

    def get_exact_value(key: RowKey, measure: str) -> ExactValue | None:
        if population.is_logistic:
            return None
        exact_value = (
            compute_exact_value(*levels[repr(key)], measure)
            if repr(key) in levels
            else ExactValue()
        )
        # Heavy-tailed noise affects the test error only through the fit, and a user model may be
        # robust to it.
        sensitive_measures = (
            _SQUARED_NOISE_MEASURES
            if key["method"] in user_methods
            else (*_SQUARED_NOISE_MEASURES, "test_error", "relative_risk", "regret")
        )
        return (
            replace(exact_value, is_unstable=True)
            if population.has_heavy_tails and measure.startswith(sensitive_measures)
            else exact_value
        )

    return get_exact_value


def _compute_training_size_weights(cell: Cell) -> dict[int, float]:
    """Return, by training set size, the fraction of rows predicted from a set of that size."""
    n, _, fold_count, _ = get_split_size(cell)
    fold_size, larger_fold_count = divmod(n, fold_count)
    weights = {
        n - fold_size: fold_size * (fold_count - larger_fold_count) / n,
        n - fold_size - 1: (fold_size + 1) * larger_fold_count / n,
    }
    return {row_count: weight for row_count, weight in weights.items() if weight}


def _create_function_theory(population: Population, task: FitTask) -> TheoryFunction:
    n, is_leave_one_out = population.n, get_split_size(population.cell).fold_count == population.n

    @cache
    def compute_errors(regression: Regression, level: Any, row_count: int) -> ExpectedErrors:
        return regression.compute_theory(population, replace(task, n=row_count), level)

    def compute_exact_value(regression: Regression, level: Any, measure: str) -> ExactValue:
        if isinstance(regression, ImportedModel):
            return ExactValue()
        full_errors = compute_errors(regression, level, n)
        if measure == "test_error":
            return full_errors.to_exact_value(
                population,
                full_errors.excess_error + population.noise_rms**2,
                full_errors.is_unstable,
            )
        if measure == "train_error":
            return full_errors.to_exact_value(population, full_errors.train_error, False)
        if measure not in ("cv_error", "cv_se"):
            return ExactValue()
        if population.design is None:
            return ExactValue(
                is_unstable=compute_errors(
                    regression, level, min(_compute_training_size_weights(population.cell))
                ).is_unstable
            )
        value = (
            full_errors.leave_one_out_error if is_leave_one_out and measure == "cv_error" else nan
        )
        return full_errors.to_exact_value(population, value, False)

    return compute_exact_value


def _create_gaussian_theory(population: LinearPopulation) -> TheoryFunction:
    n, fold_weights = population.n, _compute_training_size_weights(population.cell)
    tolerance = 1e-12 * (
        population.noise_rms**2 + population.p * population.weights @ population.weights
    )
    tolerance += 1e-24 * population.intercept**2
    compute_errors = cache(partial(_compute_gaussian_errors, population))

    def compute_exact_value(regression: Regression, level: Any, measure: str) -> ExactValue:
        if not isinstance(regression, LinearRegressionMethod):
            return ExactValue()
        if measure == "train_error":
            return ExactValue(
                compute_errors(regression, level, n)[1].train_error, tolerance=tolerance
            )
        if measure == "relative_risk":
            test_error, errors = compute_errors(regression, level, n)
            risk = test_error / (1 + population.settings["intercept"] / n) - population.noise_rms**2
            signal = population.signal_variance
            return ExactValue(risk / signal, errors.is_unstable, tolerance / signal)
        size_weights = {
            "test_error": {n: 1.0},
            "cv_error": fold_weights,
            "cv_se": fold_weights,
            "holdout_error": {n - count_holdout_rows(population.cell): 1.0},
        }.get(measure, {})
        if not size_weights:
            return ExactValue()
        value = sum(
            weight * compute_errors(regression, level, row_count)[0]
            for row_count, weight in size_weights.items()
        )
        is_unstable = any(
            compute_errors(regression, level, row_count)[1].is_unstable
            for row_count in size_weights
        )
        return ExactValue(nan if measure == "cv_se" else value, is_unstable, tolerance)

    return compute_exact_value


def _compute_gaussian_errors(
    population: LinearPopulation, regression: LinearRegressionMethod, level: Any, n: int
) -> tuple[float, ExpectedErrors]:
    """Return the expected test error and other errors of a fit to `n` rows, or NaN."""
    settings, noise_variance, w = population.settings, population.noise_rms**2, population.weights
    if (penalty := regression.get_ridge_lambda(level, len(w))) is None:
        return nan, ExpectedErrors()
    p, m = regression.count_used_columns(level) or len(w), n - settings["intercept"]
    is_unstable = bool(m and (noise_variance or m < p)) and wishart.is_nearly_singular(
        m, p, m * penalty
    )
    is_spherical = population.predictors.is_standard_normal and not settings["standardize"]
    is_well_specified = settings["intercept"] or not population.intercept
    # Omitted predictors act as additional noise, if they are independent.
    noise_variance += w[p:] @ w[p:]
    if (
        not (is_well_specified and population.predictors.is_gaussian)
        or (w[p:].any() and not population.predictors.is_standard_normal)
        or (penalty and not (is_spherical and m))
    ):
        return nan, ExpectedErrors(is_unstable=is_unstable)
    errors = compute_isotropic_ridge_errors(m, p, n * penalty, float(w[:p] @ w[:p]), noise_variance)
    test_error = (
        (noise_variance + errors.excess_error) * (1 + settings["intercept"] / n)
        if is_spherical or m >= p
        else nan
    )
    return test_error, ExpectedErrors(
        train_error=errors.train_error * m / n, is_unstable=is_unstable
    )
