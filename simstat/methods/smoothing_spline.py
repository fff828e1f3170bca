"""The smoothing spline minimises RSS + λ ∫ f″², with λ set by the trace of its smoother."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from simstat.core.cell import Array
from simstat.methods.base.predictive import (
    PredictiveRegression,
    rescale_to_interval,
    validate_single_predictor,
)
from simstat.methods.base.regression import (
    FitCost,
    FitTask,
    Fitter,
    Levels,
    Prediction,
    ValidationIssue,
)
from simstat.methods.base.theory import (
    ExpectedErrors,
    assess_random_design,
    compute_spectral_errors,
)
from simstat.methods.base.tuning import Tuning
from simstat.numerics.smoothing_spline import MAX_KNOTS, predict_smoothing_splines
from simstat.populations.population import Population
from simstat.schema.study import Real, Settings, define_setting
from simstat.schema.sweep import Sweep


class SmoothingSpline(PredictiveRegression):
    """A natural cubic smoothing spline in one predictor."""

    title = "the smoothing spline"
    description = "a natural cubic smoothing spline, whose df is the trace of its smoother matrix"
    tuning = Tuning("df", "the degrees of freedom")
    failure_reason = f"too few distinct values of x for df, or more than {MAX_KNOTS:,}"
    sort_order = 3

    class Keys(Settings):
        df: Sweep[Annotated[Real, Field(ge=2)]] = define_setting(
            {"from": 2, "to": 12}, "The trace of the smoother matrix. 2 is the straight line."
        )

    def fit_path(self, x: Array, y: Array, x_new: Array, levels: Levels) -> Array:
        x, x_new = rescale_to_interval(x, x_new)
        return predict_smoothing_splines(x, y[..., None], x_new, np.array(levels))[..., 0]

    def compute_effective_df(self, n: int, level: Any) -> float:
        return level

    def create_fitter(self, population: Population, task: FitTask, levels: Levels) -> Fitter:
        """On a fixed design, fit all responses with one eigendecomposition."""
        if population.design is None:
            return super().create_fitter(population, task, levels)
        points = np.vstack([population.design, population.test_inputs])
        x, x_new = rescale_to_interval(population.design[None], points[None])

        def fit(inputs: Array, y: Array) -> Iterator[Prediction]:
            for values in predict_smoothing_splines(x, y.T[None], x_new, np.array(levels))[0]:
                fitted, predicted = np.split(values.T, [task.n], axis=1)
                yield Prediction(predicted, np.mean((fitted - y) ** 2, axis=1))

        return Fitter(fit)

    def compute_theory(self, population: Population, task: FitTask, level: Any) -> ExpectedErrors:
        """Use Reinsch's form S = (I + λK)⁻¹, and interpolate the eigenvectors of K."""
        from scipy.interpolate import CubicSpline
        from scipy.optimize import brentq

        if population.design is None:
            return assess_random_design(population, task.n, 1)  # its lines are not penalised
        if not task.is_univariate:
            return ExpectedErrors()
        roughness, u = _decompose_penalty_matrix(population.n)

        def compute_shrinkage(log_penalty: float) -> Array:
            return 1 / (1 + np.exp(log_penalty) * roughness)

        shrinkage_factors = (roughness == 0).astype(float)
        if level > 2:
            root = brentq(lambda v: compute_shrinkage(v).sum() - level, -100, 100, xtol=1e-13)
            shrinkage_factors = compute_shrinkage(root)
        interpolants = CubicSpline(population.design[:, 0], u, bc_type="natural")
        test_loadings = interpolants(population.test_inputs[:, 0]) * shrinkage_factors
        errors = compute_spectral_errors(population, u, shrinkage_factors, test_loadings)
        return replace(errors, condition=population.n**2)

    def validate_settings(self, task: FitTask, level: Any) -> Iterator[ValidationIssue]:
        yield from validate_single_predictor(task)
        if level >= task.n:
            hint = "Lower it, raise n, or list the pair under exclude."
            yield "df", f"must be below the {task.n} training points. {hint}"
        if task.is_univariate and task.n > MAX_KNOTS:
            yield None, f"takes at most {MAX_KNOTS:,} training points. Lower n, or use spline."

    def estimate_cost(self, task: FitTask, levels: Levels) -> FitCost:
        n, level_count = min(task.n, MAX_KNOTS), len(levels)
        if task.has_shared_design:
            return FitCost(3e-10 * level_count * n * (3 * n + 200), level_count * 2 * (n + 200))
        return FitCost(n * (4e-10 * n**2 + 1e-7 * n + 4e-7 * level_count), 4 * level_count * n)


@lru_cache(maxsize=1)
def _decompose_penalty_matrix(n: int) -> tuple[Array, Array]:
    """Return the eigenvalues and eigenvectors of K = QR⁻¹Qᵀ for `n` knots at unit spacing."""
    second_differences = np.diff(np.eye(n), 2, axis=0)
    r = (4 * np.eye(n - 2) + np.eye(n - 2, k=1) + np.eye(n - 2, k=-1)) / 6
    # The SVD of a square root of K keeps its small eigenvalues accurate.
    _, s, vt = np.linalg.svd(np.linalg.solve(np.linalg.cholesky(r), second_differences))
    return np.append(s**2, [0, 0]), vt.T
