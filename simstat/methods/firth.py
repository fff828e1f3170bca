"""Firth's fit maximises the log-likelihood + ½ log det(information)."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from simstat.core.cell import Array
from simstat.methods.base.linear import LinearFit, LinearRegressionMethod, NonexistenceCondition
from simstat.methods.base.regression import FitCost, FitTask, Levels

if TYPE_CHECKING:
    from simstat.numerics.logistic.fits import LogisticBatch, LogisticFit


class Firth(LinearRegressionMethod):
    """Firth's bias-reduced logistic fit, finite under separation."""

    title = "Firth's method"
    description = "Firth's bias-reduced fit, which stays finite where the classes are separated"
    models = ("logistic",)
    sort_order = 6

    def fit_logistic_path(self, batch: LogisticBatch, levels: Levels) -> LogisticFit:
        fit = batch.fit_firth()
        return type(fit)(
            fit.coefficients[:, None], fit.status[:, None], fit.iteration_counts[:, None]
        )

    def iter_logistic_fits(
        self, batch: LogisticBatch, levels: Levels, mle: LogisticFit
    ) -> Iterator[LogisticFit]:
        yield batch.fit_firth(with_covariance=True)

    def get_nonexistence_condition(self, level: Any) -> NonexistenceCondition:
        return "too few rows"

    def compute_effective_df(self, fit: LinearFit, levels: Levels) -> Array:
        return (fit.weights != 0).sum(axis=2)

    def is_equivariant(self, level: Any, p: int) -> bool:
        return True

    def estimate_cost(self, task: FitTask, levels: Levels) -> FitCost:
        n, p = task.n, self.count_features(task, levels)
        step_seconds = 3e-7 + n * (2e-9 + 6e-10 * p + 1.2e-11 * p * min(n, p))
        return FitCost(20 * step_seconds, 4 * n * p + 5 * min(n, p) ** 2)
