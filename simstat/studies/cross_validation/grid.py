"""Tuning grids: the order of their levels, and the statistics for `lambda: auto`."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from simstat.core.cell import Array, Cell, MethodGroup, to_label
from simstat.methods.base.auto_grid import LambdaRange
from simstat.methods.base.linear import LinearRegressionMethod
from simstat.methods.base.paths import FitPath, create_path
from simstat.methods.base.regression import FitTask
from simstat.numerics.logistic.loss import compute_sigmoid
from simstat.numerics.scaling import standardise_columns
from simstat.populations.linear import LinearPopulation
from simstat.populations.population import Population


@dataclass(frozen=True, eq=False)
class TuningGrid(FitPath):
    """A path ordered from the simplest fit, whose row keys all include the level."""

    column: str | None  # of the tuned setting; None for an untuned method

    def adapt_task(self, task: FitTask) -> FitTask:
        """Return `task`, without the intercept if a constant feature replaces it."""
        if isinstance(self.regression, LinearRegressionMethod):
            return replace(
                task, has_intercept=self.regression.has_free_intercept(task, self.levels)
            )
        return task


def create_grid(
    method_group: MethodGroup,
    cell: Cell,
    task: FitTask,
    compute_lambda_range: Callable[[FitPath], LambdaRange],
) -> TuningGrid:
    """Create the grid of `method_group`. Only `lambda: auto` calls `compute_lambda_range`."""
    path = create_path(method_group)
    regression, tuning = path.regression, path.regression.tuning
    if tuning is None:
        return TuningGrid(regression, path.levels, path.keys, path.key, None)
    levels = tuning.sort_levels(path.expand_auto(task, lambda: compute_lambda_range(path)))
    default_column = (
        f"{method_group[0].name}.{tuning.key}" if tuning.key in cell.labels else tuning.key
    )
    column = method_group[0].columns.get(tuning.key, default_column)
    keys = [{**path.key, column: to_label(level)} for level in levels]
    return TuningGrid(regression, levels, keys, path.key, column)


def compute_sample_lambda_range(x: Array, y: Array, task: FitTask) -> LambdaRange:
    """Compute the `LambdaRange` of the training rows `x` (n, p) and `y` (n,)."""
    (n, p), z = x.shape, standardise_columns(x, task.has_intercept, task.standardize)[0]
    # The prediction where all coefficients are 0.
    zero_prediction = 0.5 if task.is_logistic else 0.0
    null_prediction = y.mean() if task.has_intercept else zero_prediction
    eigenvalues = np.linalg.eigvalsh(z.T @ z if p < n else z @ z.T) / n
    eigenvalues = (
        eigenvalues[eigenvalues > 1e-13 * eigenvalues[-1]] if eigenvalues[-1] > 0 else np.ones(1)
    )
    residuals = y - null_prediction
    lambda_max, sd = np.abs(residuals @ z).max() / n, np.sqrt(residuals @ residuals / n)
    return LambdaRange(n, p, lambda_max, (eigenvalues[0], eigenvalues[-1]), sd)


def compute_population_lambda_range(
    population: Population, task: FitTask, path: FitPath
) -> LambdaRange:
    """Compute a `LambdaRange` from `population`, common to all replications and seeds."""
    if isinstance(population, LinearPopulation) and population.predictors.is_gaussian:
        return _compute_gaussian_lambda_range(population, task)
    inputs = population.build_quadrature_inputs()
    x = path.regression.build_features(population, inputs, path.levels)
    f = population.evaluate_signal(inputs)
    y = compute_sigmoid(f) if task.is_logistic else f
    sample_range = compute_sample_lambda_range(x, y, task)
    signal = f.var() if task.has_intercept else f @ f / len(f)
    sd = 0.5 if task.is_logistic else np.sqrt(signal + population.noise_rms**2)
    eigenvalues, covariance_sd = (1.0, 1.0), sd
    assert isinstance(path.regression, LinearRegressionMethod)
    if not (task.is_univariate and path.regression.get_basis(path.levels).is_orthonormal):
        eigenvalues = sample_range.eigenvalue_range
        z = standardise_columns(x, task.has_intercept, task.standardize)[0]
        covariance_sd *= np.sqrt(np.mean(z**2, axis=0).max())
    n, p = population.n, sample_range.p
    lambda_max = _estimate_lambda_max(sample_range.lambda_max, covariance_sd, n, p)
    return LambdaRange(n, p, lambda_max, eigenvalues, sd)


def _compute_gaussian_lambda_range(population: LinearPopulation, task: FitTask) -> LambdaRange:
    n = population.n
    p = task.p
    b = population.intercept
    rho, structure = population.predictors.correlation_spec
    signal, max_covariance = population.signal_variance, np.abs(population.signal_covariance).max()
    if task.is_logistic:
        nodes, weights = hermegauss(101)
        probabilities = compute_sigmoid(b + np.sqrt(signal) * nodes)
        # Stein's lemma: Cov(x, y) = Σw E[σ′(η)], and E[σ′(η)] ≤ 1/√(2π wᵀΣw).
        slope = weights @ (probabilities * (1 - probabilities)) / weights.sum()
        max_covariance, sd = max_covariance * min(slope, (2 * np.pi * signal + 1e-300) ** -0.5), 0.5
    else:
        sd = np.sqrt(signal + population.noise_rms**2 + (0 if task.has_intercept else b**2))
    if structure == "ar1":
        eigenvalue_bounds = (1 - abs(rho)) / (1 + abs(rho)), min(p, (1 + abs(rho)) / (1 - abs(rho)))
    else:
        eigenvalue_bounds = 1 - rho, 1 + (p - 1) * rho
    return LambdaRange(
        n,
        p,
        _estimate_lambda_max(max_covariance, sd, n, p),
        (min(eigenvalue_bounds), max(eigenvalue_bounds)),
        sd,
    )


def _estimate_lambda_max(max_covariance: float, sd: float, n: int, p: int) -> float:
    """Estimate a sample's λ_max.

    It is the population value plus noise, or the largest of `p` null covariances if greater.
    """
    return float(max(max_covariance + sd / np.sqrt(n), sd * np.sqrt(2 * np.log(2 * p) / n)))
