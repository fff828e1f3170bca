"""Least squares on the powers of x."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from simstat.core.cell import Array
from simstat.methods.base.bases import LegendreBasis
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
    compute_smoother_errors,
)
from simstat.methods.base.tuning import Tuning
from simstat.populations.population import Population
from simstat.schema.study import NonNegativeInt, Settings, define_setting
from simstat.schema.sweep import Sweep


class Polynomial(PredictiveRegression):
    """A polynomial in one predictor, fitted by least squares."""

    title = "the polynomial"
    description = "a polynomial fitted by least squares"
    tuning = Tuning("degree", "the degree")
    failure_reason = "too few distinct values of x"
    sort_order = 1

    class Keys(Settings):
        degree: Sweep[NonNegativeInt] = define_setting(
            {"from": 0, "to": 9}, "The highest power of x."
        )

    def fit_path(self, x: Array, y: Array, x_new: Array, levels: Levels) -> Array:
        from simstat.numerics.polynomials import predict_polynomials

        x, x_new = rescale_to_interval(x, x_new)
        return predict_polynomials(x, y, x_new, max(levels))[:, levels]

    def compute_effective_df(self, n: int, level: Any) -> float:
        return level + 1

    def get_basis_size(self, task: FitTask, levels: Levels) -> int | None:
        return max(levels) + 1 if task.is_univariate else None

    def create_fitter(self, population: Population, task: FitTask, levels: Levels) -> Fitter:
        if not task.is_univariate:
            return super().create_fitter(population, task, levels)
        from simstat.numerics.polynomials import PolynomialFitter

        polynomial_fitter = PolynomialFitter(population.test_inputs[:, 0], max(levels))

        def fit(x: Array, y: Array) -> Iterator[Prediction]:
            fits, losses = polynomial_fitter.fit(x[..., 0], y)
            return (Prediction(fits[degree], losses[degree]) for degree in levels)

        return Fitter(fit, polynomial_fitter.basis)

    def compute_theory(self, population: Population, task: FitTask, level: Any) -> ExpectedErrors:
        if population.design is None:
            return assess_random_design(population, task.n, level)
        basis = LegendreBasis(range(level + 1))
        return compute_smoother_errors(population, partial(basis.build_features, population))

    def validate_settings(self, task: FitTask, level: Any) -> Iterator[ValidationIssue]:
        yield from validate_single_predictor(task)
        if level >= (n := task.n):
            hint = "Lower it, raise n, list the pair under exclude, or use min_norm."
            yield "degree", f"{n} training points determine no degree above {n - 1}. {hint}"

    def estimate_cost(self, task: FitTask, levels: Levels) -> FitCost:
        basis_size = max(levels) + 1
        return FitCost(
            basis_size * (3e-7 + 2e-10 * (task.n + 30) * (basis_size + 6)),
            basis_size * (basis_size + 3),
        )
