"""Criteria that select a level from one fit to all n rows, with df degrees of freedom.

    AIC = D + 2 df,    BIC = D + df log n,    GCV = (RSS/n)/(1 − df/n)²

D is n log(RSS/n), or twice the summed log loss for a binary response.
"""

from collections.abc import Collection

import numpy as np

from simstat.core.cell import Array
from simstat.methods.base.linear import LinearFit, LinearRegressionMethod
from simstat.methods.base.predictive import PredictiveRegression
from simstat.methods.base.regression import FitTask
from simstat.numerics.logistic.loss import compute_sigmoid
from simstat.numerics.scoring import FittedPaths
from simstat.numerics.splits import FoldSplitter
from simstat.studies.cross_validation.grid import TuningGrid

DF_CRITERIA = ("aic", "bic", "gcv")


@np.errstate(all="ignore")
def compute_criteria(
    requested: Collection[str],
    grid: TuningGrid,
    splitter: FoldSplitter,
    task: FitTask,
    loss: Array,
    fit: FittedPaths | None,
) -> dict[str, Array]:
    """Compute the `requested` criteria, each (R, L), from the training `loss`.

    The result is empty for a method without degrees of freedom, and NaN for a fit that
    interpolates.
    """
    names = [name for name in DF_CRITERIA if name in requested]
    if not names or (df := _compute_total_df(grid, splitter, task, fit)) is None:
        return {}
    n = splitter.n
    df = np.where(df < n - 1e-6, df, np.nan)
    deviance = 2 * n * loss if task.is_logistic else n * np.log(np.maximum(loss, 1e-300))
    values = {
        "aic": deviance + 2 * df,
        "bic": deviance + np.log(n) * df,
        "gcv": loss / (1 - df / n) ** 2,
    }
    return {name: values[name] for name in names}


def _compute_total_df(
    grid: TuningGrid, splitter: FoldSplitter, task: FitTask, fit: FittedPaths | None
) -> Array | None:
    regression = grid.regression
    if isinstance(regression, PredictiveRegression):
        traces = [regression.compute_effective_df(splitter.n, level) for level in grid.levels]
        return None if None in traces or task.is_logistic else np.array(traces, dtype=float)
    assert isinstance(regression, LinearRegressionMethod) and fit is not None
    x, row_variances = splitter.build_training_sets(splitter.rows).matrices[..., :-1], None
    if fit.intercepts is not None:
        probabilities = compute_sigmoid(fit.weights @ x.mT + fit.intercepts[..., None])
        row_variances = probabilities * (1 - probabilities)
    effective_df = regression.compute_effective_df(
        LinearFit(x, fit.weights, task.has_intercept, row_variances), grid.levels
    )
    return None if effective_df is None else effective_df + task.has_intercept
