"""Least squares on the leading features. It shows double descent as their count passes n."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from simstat.core.cell import Array, Method
from simstat.methods.base.bases import LegendreBasis
from simstat.methods.base.linear import LinearRegressionMethod
from simstat.methods.base.regression import FitCost, FitTask, Levels, ValidationIssue
from simstat.methods.base.tuning import Tuning
from simstat.methods.ols import Ols
from simstat.schema.study import Count, Settings, define_setting
from simstat.schema.sweep import Sweep


class MinNorm(LinearRegressionMethod):
    """Least squares on the first features; of least norm where many fits are exact."""

    title = "the minimum-norm fit"
    description = "least squares, taking the solution of least norm where many fit exactly"
    tuning: Tuning | None = Tuning("features", "the number of features")
    has_basis_keys = False
    sort_order = 11

    class Keys(Settings):
        features: Sweep[Count] | None = define_setting(
            None,
            "How many features the model sees: the first of the predictors (all by default), "
            "or Legendre polynomials of x from degree 0.",
        )

    def __init__(self, method: Method) -> None:
        super().__init__(method)
        if self.settings["features"] is None:
            self.tuning = None

    def fit_path(self, x: Array, y: Array, levels: Levels) -> Array:
        weights = np.zeros((len(x), len(levels), x.shape[2]))
        for i, feature_count in enumerate(map(self.count_used_columns, levels)):
            weights[:, i, :feature_count] = Ols(self.method).fit_path(
                x[..., :feature_count], y, [0.0]
            )[:, 0]
        return weights

    def fit_shared_design(self, x: Array, y: Array, levels: Levels) -> Iterator[Array]:
        for feature_count in map(self.count_used_columns, levels):
            (w,) = Ols(self.method).fit_shared_design(x[:, :feature_count], y, [0.0])
            yield np.pad(w, ((0, 0), (0, x.shape[1] - w.shape[1])))

    def get_ridge_lambda(self, level: Any, p: int) -> float:
        return 0.0

    def count_used_columns(self, level: Any) -> int | None:
        return level or None

    def get_basis(self, levels: Levels) -> LegendreBasis:
        return LegendreBasis(range(max(levels)))

    def validate_settings(self, task: FitTask, level: Any) -> Iterator[ValidationIssue]:
        if task.is_univariate and not level:
            yield None, "needs `features` for a function of x, such as {features: [5, 20, 200]}."
        if not task.is_univariate and level > task.p:
            yield "features", f"cannot exceed p = {task.p}. Lower it, or raise p."

    def estimate_cost(self, task: FitTask, levels: Levels) -> FitCost:
        n, feature_counts = task.n, np.array([count or task.p for count in levels], dtype=float)
        p = int(feature_counts.max())
        if task.has_shared_design:
            return FitCost(
                np.sum(1e-6 + 3e-10 * (n + feature_counts) * feature_counts),
                4 * (n + p) + n * p // 200,
            )
        seconds = np.sum(2e-6 + n * feature_counts * (4e-9 + 2e-10 * feature_counts.clip(max=n)))
        return FitCost(seconds, (4 * n + len(levels)) * p + 2 * min(n, p) ** 2)
