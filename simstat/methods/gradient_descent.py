"""Gradient descent from zero on the penalised objective. Early stopping regularises.

On squared error without an L1 term, t steps of size η shrink a principal direction of
variance d by the factor d/(d + λ) · (1 − (1 − η(d + λ))ᵗ).
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np

from simstat.core.cell import Array
from simstat.methods.base.linear import LinearRegressionMethod
from simstat.methods.base.penalties import (
    L1_RATIO_DESCRIPTION,
    LAMBDA_DESCRIPTION,
    create_number_or_keyword_validator,
)
from simstat.methods.base.regression import FitCost, FitTask, Levels
from simstat.methods.base.tuning import Tuning
from simstat.numerics.descent import run_gradient_descent
from simstat.numerics.logistic.separation import FITTED, UNCONVERGED
from simstat.schema.study import Count, NonNegative, Positive, Proportion, Settings, define_setting
from simstat.schema.sweep import Sweep

if TYPE_CHECKING:
    from simstat.numerics.logistic.fits import LogisticBatch, LogisticFit

StepSize = Annotated[
    Positive | Literal["auto"], create_number_or_keyword_validator("auto", "a number above 0")
]

NEWTON_STEPS = 15  # plotted for comparison with gradient descent


class GradientDescent(LinearRegressionMethod):
    """Full-batch gradient descent from zero, with a proximal step for an L1 penalty."""

    title = "gradient descent"
    description = "gradient descent from zero, stopped after a set number of steps"
    tuning = Tuning("iterations", "the number of steps")
    models = ("linear", "logistic")
    failure_reason = "the step is too long"
    sort_order = 10

    class Keys(Settings):
        iterations: Sweep[Count] = define_setting(
            {"from": 1, "to": 1000, "num": 40, "scale": "log"}, "The number of steps."
        )
        step: Sweep[StepSize] = define_setting(
            "auto", "The step size. `auto` is 1/L, with L the largest curvature of the objective."
        )
        lambda_: Sweep[NonNegative] = define_setting(0, LAMBDA_DESCRIPTION, key="lambda")
        l1_ratio: Sweep[Proportion] = define_setting(0, L1_RATIO_DESCRIPTION)

    @property
    def l1_ratio(self) -> float:
        return float(self.settings["l1_ratio"])

    @property
    def is_sparse(self) -> bool:
        return bool(self.settings["lambda"] * self.l1_ratio > 0)

    def fit_path(self, x: Array, y: Array, levels: Levels) -> Array:
        return self._run_descent(x, y, levels, is_logistic=False, has_intercept=False)[..., 1:]

    def fit_logistic_path(self, batch: LogisticBatch, levels: Levels) -> LogisticFit:
        from simstat.numerics.logistic.fits import LogisticFit

        w = self._run_descent(batch.x, batch.y, levels, True, bool(batch.intercept_count))
        status = np.where(np.isnan(w[..., 0]), UNCONVERGED, FITTED)
        return LogisticFit(w, status, np.broadcast_to(levels, status.shape))

    def iter_convergence_traces(
        self, batch: LogisticBatch, levels: Levels
    ) -> Iterator[tuple[str, Array, Array]]:
        penalty, alpha = float(self.settings["lambda"]), self.l1_ratio
        optimum = batch.fit_path(np.array([penalty]), alpha)
        if (is_fitted := optimum.status[:, 0] == FITTED).any():
            steps = np.unique(np.geomspace(1, max(levels), 40).round().astype(int))
            descent_iterates = self.fit_logistic_path(batch, steps.tolist()).coefficients
            yield self.method.name, steps, (descent_iterates - optimum.coefficients)[is_fitted]
            newton_iterates = batch.compute_iterates(NEWTON_STEPS, penalty, alpha)
            yield (
                "Newton",
                np.arange(newton_iterates.shape[1]) + 1,
                (newton_iterates - optimum.coefficients)[is_fitted],
            )

    @np.errstate(all="ignore")
    def compute_shrinkage_factors(self, eigenvalues: Array, level: Any) -> Array | None:
        if self.is_sparse:
            return None
        curvature, step = eigenvalues + self.settings["lambda"], self.settings["step"]
        step_size = 1 / curvature[..., :1] if step == "auto" else step
        return eigenvalues / curvature * (1 - (1 - step_size * curvature) ** level)

    def estimate_cost(self, task: FitTask, levels: Levels) -> FitCost:
        n, p = task.n, self.count_features(task, levels)
        rank = min(n, p)
        step_seconds = 2e-7 + (n * (3e-9 + 3e-10 * p) if task.is_logistic else 2e-10 * p * rank)
        seconds = n * p * (4e-9 + 3e-11 * rank) + max(levels) * step_seconds
        return FitCost(seconds, super().estimate_cost(task, levels).element_count)

    def _run_descent(
        self, x: Array, y: Array, levels: Levels, is_logistic: bool, has_intercept: bool
    ) -> Array:
        step = self.settings["step"]
        return run_gradient_descent(
            x, y, levels, [self.settings["lambda"]], self.l1_ratio,
            logistic=is_logistic, intercept=has_intercept, step=None if step == "auto" else step,
        )[:, 0]  # fmt: skip
