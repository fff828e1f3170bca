"""MCP and SCAD for a binary response. Their penalties are bounded, so classes can separate."""

import numpy as np

from simstat.core.cell import Array
from simstat.numerics.concave.path import fit_concave_path
from simstat.numerics.concave.quadratic import Shape
from simstat.numerics.logistic.fits import LogisticBatch, LogisticFit
from simstat.numerics.logistic.separation import FITTED, ONE_CLASS, is_separated
from simstat.numerics.logistic.subsets import fit_logistic_subsets

MAX_UNCHECKED_LOG_ODDS = 15.0  # a diverging fit passes this before its gradient vanishes


def fit_logistic_concave_path(batch: LogisticBatch, lambdas: Array, shape: Shape) -> LogisticFit:
    """Return the fit at each of `lambdas`.

    A fit fails if the columns that it leaves unpenalised separate the classes.
    """
    intercept_count, (batch_size, n, _) = batch.intercept_count, batch.x.shape
    constant = np.ones((batch_size, n, intercept_count))
    rows = np.concatenate([constant, batch.x, batch.y[..., None]], axis=2)
    null_intercepts = batch.initial_weights[:, 0] if intercept_count else None
    weights, status, step_counts = fit_concave_path(rows, n, lambdas, shape, True, null_intercepts)
    is_extreme = np.abs(weights @ rows[..., :-1].mT).max(axis=2) > MAX_UNCHECKED_LOG_ODDS
    if is_extreme.any():
        is_unpenalised = np.abs(weights[..., intercept_count:]) > shape[1] * lambdas[:, None]
        refit_status = fit_logistic_subsets(batch, is_unpenalised & is_extreme[..., None]).status
        status = np.where(is_extreme & is_separated(refit_status), refit_status, status)
    status[batch.has_one_class] = ONE_CLASS
    coefficients = np.pad(weights, ((0, 0), (0, 0), (1 - intercept_count, 0)))
    coefficients[status != FITTED] = np.nan
    return LogisticFit(coefficients, status, step_counts)
