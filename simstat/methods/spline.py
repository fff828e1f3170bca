"""Least squares on piecewise polynomials."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from math import ceil, nan
from typing import Any

import numpy as np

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
    compute_smoother_errors,
)
from simstat.methods.base.tuning import Tuning
from simstat.populations.population import Population
from simstat.schema.study import Count, NonNegativeInt, Settings, define_setting
from simstat.schema.sweep import Sweep

_MAX_THEORY_ELEMENTS = 20_000_000  # in the dense design matrix of the exact formula


class Spline(PredictiveRegression):
    """A regression spline in one predictor, with knots at equally spaced quantiles of it."""

    title = "the spline"
    description = "a regression spline with knots at equally spaced quantiles of the training x"
    tuning = Tuning("knots", "the number of knots")
    failure_reason = "too few distinct values of x between the knots"
    sort_order = 3

    class Keys(Settings):
        knots: Sweep[NonNegativeInt] = define_setting(
            {"from": 0, "to": 6}, "The number of interior knots."
        )
        degree: Sweep[Count] = define_setting(
            3, "The degree of each piece: 1 is linear and 3 cubic."
        )

    def fit_path(self, x: Array, y: Array, x_new: Array, levels: Levels) -> Array:
        from simstat.numerics.smoothers import fit_spline, predict_unsorted

        x, x_new = rescale_to_interval(x, x_new)
        return predict_unsorted(
            partial(fit_spline, degree=self.settings["degree"]), x, y, x_new, levels
        )

    def compute_effective_df(self, n: int, level: Any) -> float:
        return level + self.settings["degree"] + 1

    def create_fitter(self, population: Population, task: FitTask, levels: Levels) -> Fitter:
        if not task.is_univariate:
            return super().create_fitter(population, task, levels)
        from simstat.numerics.smoothers import fit_spline, sort_by_x

        x_test, degree = population.test_inputs[:, 0], self.settings["degree"]

        def fit(x: Array, y: Array) -> Iterator[Prediction]:
            x, y = sort_by_x(x[..., 0], y)
            return (Prediction(*fit_spline(x, y, x_test, knots, degree)) for knots in levels)

        return Fitter(fit)

    def compute_theory(self, population: Population, task: FitTask, level: Any) -> ExpectedErrors:
        from scipy.interpolate import BSpline

        knots, degree, n = level, self.settings["degree"], task.n
        if population.design is None:
            # An outer segment is determined by its knot and the points beyond it.
            return assess_random_design(population, 1 + ceil((n - 1) / (knots + 1)), degree)
        if (
            not task.is_univariate
            or (n + len(population.test_inputs)) * (knots + degree) > _MAX_THEORY_ELEMENTS
        ):
            return ExpectedErrors()
        knot_vector = np.pad(np.linspace(-1, 1, knots + 2), degree, "edge")
        errors = compute_smoother_errors(
            population, lambda x: BSpline.design_matrix(x[:, 0], knot_vector, degree).toarray()
        )
        # Omitting a row moves the knots.
        return replace(errors, leave_one_out_error=nan) if knots else errors

    def validate_settings(self, task: FitTask, level: Any) -> Iterator[ValidationIssue]:
        yield from validate_single_predictor(task)
        if level + self.settings["degree"] >= task.n:
            hint = "Lower them, raise n, or list the pair under exclude."
            yield "knots", f"knots + degree must be below the {task.n} training points. {hint}"

    def estimate_cost(self, task: FitTask, levels: Levels) -> FitCost:
        return FitCost(6e-9 * task.n * (self.settings["degree"] + 1) ** 2 * len(levels), 4 * task.n)
