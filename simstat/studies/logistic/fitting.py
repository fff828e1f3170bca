"""Logistic fits to a batch of data sets, with coefficients on the original scale."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from simstat.core.cell import Array, Cell, MethodGroup
from simstat.methods.base.linear import LinearRegressionMethod
from simstat.methods.base.paths import FitPath, create_path
from simstat.methods.base.regression import FitTask
from simstat.numerics.logistic.fits import LogisticBatch, LogisticFit, compute_variances
from simstat.numerics.logistic.separation import FITTED
from simstat.numerics.scaling import standardise_columns
from simstat.studies.logistic.settings import create_fit_task

OPTIMUM_TOLERANCE = 1e-10  # accuracy of an optimum; smaller distances are not plotted


class Coefficients(NamedTuple):
    """Estimates and standard errors, with the intercept in column 0.

    A failed fit has NaN in both, and a method without standard errors has NaN in those.
    """

    estimates: Array  # (R, p + 1)
    standard_errors: Array  # (R, p + 1)
    status: Array  # (R,)
    iterations: Array  # (R,)


class FitBatch:
    """Data sets `x` (R, n, p) and `y` (R, n), standardised once for all of `paths`."""

    def __init__(self, x: Array, y: Array, task: FitTask, paths: Iterable[FitPath]) -> None:
        self.y, self.task, self._paths = y, task, paths
        # NumPy is slow along short rows, so use column-major order if there are few columns.
        columns = np.ascontiguousarray(x.mT).mT if x.shape[2] < 32 else x
        self.z, self.scaling = standardise_columns(columns, task.has_intercept, task.standardize)
        self.problems = LogisticBatch(self.z, y, task.has_intercept)

    @cached_property
    def mle(self) -> LogisticFit:
        """The maximum likelihood fit. Every study needs its status to detect separation."""
        needs_standard_errors = any(
            self.get_ridge_lambda(path, level) == 0 for path in self._paths for level in path.levels
        )
        return self.problems.fit_mle(with_covariance=needs_standard_errors)

    def fit_path(self, path: FitPath) -> Iterator[LogisticFit]:
        """Return the fit at each level of `path`, on the standardised columns."""
        assert isinstance(path.regression, LinearRegressionMethod)
        return path.regression.iter_logistic_fits(self.problems, path.levels, self.mle)

    def get_ridge_lambda(self, path: FitPath, level: Any) -> float | None:
        """Return the ridge λ equivalent to `path` at `level`, or None if there is none."""
        regression = path.regression
        return (
            regression.get_ridge_lambda(level, self.task.p)
            if isinstance(regression, LinearRegressionMethod)
            else None
        )

    def restore_scale(self, fit: LogisticFit, ridge_lambda: float | None) -> Coefficients:
        """Return the coefficients and standard errors of `fit` on the original scale.

        With a non-zero `ridge_lambda`, the standard errors are the Laplace approximation to
        the posterior SDs.
        """
        factor = self.scaling.factor
        origin = -self.scaling.centre * factor
        if fit.covariance_factors is not None:
            coefficient_variances = compute_variances(fit.covariance_factors, origin)
        elif ridge_lambda:
            coefficient_variances = self.problems.compute_ridge_variances(
                np.nan_to_num(fit.coefficients), ridge_lambda, origin
            )
        else:
            coefficient_variances = np.full_like(fit.coefficients, np.nan)
        standard_errors = np.sqrt(coefficient_variances)
        scaled_coefficients = fit.coefficients[:, None]
        standard_errors[:, 1:] *= np.where(factor > 0, factor, np.nan)
        standard_errors[fit.status != FITTED] = np.nan
        slopes, intercepts = self.scaling.unscale_coefficients(
            scaled_coefficients[..., 1:], scaled_coefficients[..., 0]
        )
        estimates = np.hstack([intercepts, slopes[:, 0]])
        return Coefficients(estimates, standard_errors, fit.status, fit.iteration_counts)

    def trace_convergence(self, path: FitPath) -> list[dict[str, Any]]:
        """Return the median distance from the optimum by step, for each solver of `path`."""
        if not isinstance(path.regression, LinearRegressionMethod):
            return []
        return [
            {**path.key, "method": name, **_summarise_convergence(steps, errors)}
            for name, steps, errors in path.regression.iter_convergence_traces(
                self.problems, path.levels
            )
        ]


def compute_implied_lambda(cell: Cell, path: FitPath) -> float | None:
    """Return the value of `lambda: map`, or None if there is no prior or no linear fit.

    The log loss is the negative log likelihood divided by n, which corresponds to σ = 1.
    """
    if not (cell.settings["prior"] and isinstance(path.regression, LinearRegressionMethod)):
        return None
    return path.regression.compute_map_lambda(
        1.0, create_fit_task(cell).n, cell.settings["prior"]["tau"]
    )


def resolve_path(cell: Cell, method_group: MethodGroup) -> FitPath:
    """Return the path of `method_group`, with the level `map` replaced by the implied λ."""
    path = create_path(method_group)
    implied_lambda = compute_implied_lambda(cell, path)
    return replace(
        path,
        levels=[
            implied_lambda if implied_lambda and level == "map" else level for level in path.levels
        ],
    )


def _summarise_convergence(steps: Array, errors: Array) -> dict[str, Array]:
    """Return the median over replications of the largest absolute error at each step.

    The curve ends at the first step below `OPTIMUM_TOLERANCE`.
    """
    max_errors = np.abs(errors).max(axis=2)
    distance = np.median(np.where(np.isnan(max_errors), np.inf, max_errors), axis=0)
    step_count = 1 + np.argmax(np.append(distance[:-1], 0) < OPTIMUM_TOLERANCE)
    return {
        "steps": steps[:step_count],
        "distance": np.maximum(distance[:step_count], OPTIMUM_TOLERANCE),
    }
