"""Coefficients and standard errors of a fit to a table, in the table's original terms."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from simstat.core.cell import Array
from simstat.data.dataset import Design
from simstat.methods.base.regression import FitTask
from simstat.numerics.cluster_scores import sum_cluster_scores
from simstat.numerics.logistic.loss import compute_sigmoid
from simstat.numerics.ridge import compress_rows, compute_compact_svd
from simstat.studies.cross_validation.grid import TuningGrid
from simstat.studies.cross_validation.protocol import FullFit


class GroupedRows(NamedTuple):
    """The fitted rows of a table whose `fold_column` names groups."""

    x: Array  # (n, p), unscaled
    y: Array
    group_codes: Array


def iter_coefficient_records(
    grid: TuningGrid, full_fit: FullFit, design: Design, task: FitTask, grouped: GroupedRows | None
) -> Iterator[dict[str, Any]]:
    """Yield the detail table `coefficients`: each level's fit on the original scale."""
    estimates = np.column_stack([full_fit.intercepts[0], full_fit.weights[0]])
    if design.power_transform is not None:
        estimates = estimates @ design.power_transform.T
    se = (
        np.full(estimates.shape[1], np.nan)
        if grid.column
        else _compute_standard_errors(full_fit, design, task, grouped)
    )
    reported_terms = slice(0 if task.has_intercept else 1, None)
    terms = ["intercept", *design.names][reported_terms]
    for key, estimate in zip(grid.keys, estimates, strict=True):
        yield {
            **key,
            "term": terms,
            "estimate": estimate[reported_terms] + 0.0,
            "se": se[reported_terms],
        }


def _compute_standard_errors(
    full_fit: FullFit, design: Design, task: FitTask, grouped: GroupedRows | None
) -> Array:
    """Return the unpenalised standard errors, with NaN for terms that are not estimable.

    For `grouped` rows, each is the larger of the ordinary and the cluster-robust one. The latter
    is too noisy alone where `fold_column` only numbers a few folds.
    """
    training_sets, loss = full_fit.training_sets, full_fit.measures["train_error"][0, 0]
    if not np.isfinite(loss):
        return np.full(len(design.names) + 1, np.nan)
    x = np.insert(training_sets.get_rows(0)[:, :-1], 0, float(task.has_intercept), axis=1)
    if full_fit.fitted.intercepts is not None:
        probabilities = compute_sigmoid(
            x[:, 1:] @ full_fit.fitted.weights[0, 0] + full_fit.fitted.intercepts[0, 0]
        )
        x *= np.sqrt(probabilities * (1 - probabilities))[:, None]
    triangular_factor = compress_rows(x)
    norms = np.linalg.norm(triangular_factor, axis=0)
    inverse_norms = np.divide(1, norms, out=np.zeros_like(norms), where=norms > 0)
    _, singular_values, directions = compute_compact_svd(
        triangular_factor * inverse_norms, training_sets.n
    )
    residual_df = training_sets.n - len(singular_values)
    variance = (
        1.0 if task.is_logistic else loss * training_sets.n / residual_df if residual_df else np.nan
    )
    # Express each term's coefficient as a combination of those of the unit-norm columns.
    centre, factor = training_sets.scaling.centre[0, :-1], training_sets.scaling.factor[0, :-1]
    contrasts = np.diag(np.append(1.0, factor))
    contrasts[0, 1:] = -centre * factor
    contrasts = (
        contrasts if design.power_transform is None else design.power_transform @ contrasts
    ) * inverse_norms
    projections = contrasts @ directions.T
    is_estimable = np.hypot.reduce(
        contrasts - projections @ directions, axis=1
    ) < 1e-7 * np.hypot.reduce(contrasts, axis=1)
    se = np.sqrt(variance) * np.hypot.reduce(projections / singular_values, axis=1, initial=0.0)
    if grouped is not None:
        linear_predictor = full_fit.intercepts[0, 0] + grouped.x @ full_fit.weights[0, 0]
        means = compute_sigmoid(linear_predictor) if task.is_logistic else linear_predictor
        columns = np.insert((grouped.x - centre) * factor, 0, float(task.has_intercept), axis=1)
        scores = sum_cluster_scores(
            columns * inverse_norms, grouped.y - means, grouped.group_codes, len(singular_values)
        )
        if scores is None:
            return np.full(len(contrasts), np.nan)
        covariance_factor = (projections / singular_values**2) @ directions @ scores.T
        se = np.maximum(se, np.hypot.reduce(covariance_factor, axis=1, initial=0.0))
    return np.where(is_estimable, se, np.nan)
