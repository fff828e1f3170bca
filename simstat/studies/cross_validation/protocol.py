"""Fitting and scoring of paths, on each fold's training set and on all rows."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from simstat.core.cell import Array
from simstat.methods.base.assessment import compute_prediction_losses
from simstat.methods.base.linear import LinearRegressionMethod
from simstat.methods.base.paths import FitPath
from simstat.methods.base.predictive import PredictiveRegression, iter_batches
from simstat.methods.base.regression import FitTask
from simstat.numerics.folds import FoldScores, split_holdout
from simstat.numerics.logistic.separation import FAILURE_REASONS
from simstat.numerics.scaling import Scaling
from simstat.numerics.scoring import FittedPaths, compute_mean_losses, iter_leave_one_out_errors
from simstat.numerics.splits import FoldSplitter, HeldOutSets, TrainingSets
from simstat.studies.cross_validation.grid import TuningGrid


class FullFit(NamedTuple):
    """A path fitted to all the training rows."""

    fitted: FittedPaths
    training_sets: TrainingSets
    weights: Array  # (R, L, p) on the original scale
    intercepts: Array  # (R, L)
    measures: Mapping[str, Array]  # (R, L) each

    def predict(self, x: Array) -> Array:
        """Return the predictions (R, L, m) at the rows `x` (m, p)."""
        return self.weights @ x.T + self.intercepts[..., None]


def cross_validate(
    splitter: FoldSplitter, grids: Sequence[TuningGrid], task: FitTask
) -> list[dict[str, Array]]:
    """Return the CV measures (R, L) of each grid, and its `status`.

    The status is 0, or the failure code of a logistic fit. Linear paths share each batch of
    training sets.
    """
    scores = {grid: FoldScores() for grid in grids}
    status = {grid: np.zeros((splitter.dataset_count, len(grid.levels)), int) for grid in grids}
    refit_grids = []
    for grid in grids:
        if isinstance(grid.regression, PredictiveRegression):
            _score_predictive_folds(splitter, grid, task, scores[grid])
        elif not _try_closed_form_scores(splitter, grid, task, scores[grid]):
            refit_grids.append(grid)
    for use_gram in (True, False):
        batch_grids = [
            grid for grid in refit_grids if _should_use_gram(splitter, grid, task) == use_gram
        ]
        for training_sets, held_out in splitter.iter_fold_batches(use_gram) if batch_grids else ():
            for grid in batch_grids:
                fitted = fit_grid(grid, training_sets, task)
                mean_losses = compute_mean_losses(
                    fitted, training_sets.scaling, held_out, task.is_logistic
                )
                fold_losses = mean_losses.reshape(
                    splitter.dataset_count, -1, *mean_losses.shape[1:]
                )
                scores[grid].add_folds(fold_losses, held_out.rows.shape[1])
                if fitted.status is not None:
                    max_status = fitted.status.reshape(
                        splitter.dataset_count, -1, len(grid.levels)
                    ).max(axis=1)
                    status[grid] = np.maximum(status[grid], max_status)
    return [_extract_cv_measures(scores[grid]) | {"status": status[grid]} for grid in grids]


def average_repeats(repeats: Sequence[dict[str, Array]]) -> dict[str, Array]:
    """Average the measures over `repeats`, and take the maximum of their statuses."""
    if len(repeats) == 1:
        return repeats[0]
    means = {name: np.mean([repeat[name] for repeat in repeats], axis=0) for name in repeats[0]}
    return means | {"status": np.max([repeat["status"] for repeat in repeats], axis=0)}


def build_failure_masks(path: FitPath, cv_results: Mapping[str, Array]) -> dict[str, Array]:
    """Return masks (R, L) by failure reason, from the results of `cross_validate`."""
    failed, status = ~np.isfinite(cv_results["cv_error"]), cv_results["status"]
    reasons_by_code = {
        c: FAILURE_REASONS.get(c, path.regression.failure_reason)
        for c in np.unique(status[failed]).tolist()
    }
    masks: dict[str, Array] = {}
    for code, reason in reasons_by_code.items():
        masks[reason] = masks.get(reason, False) | (failed & (status == code))
    return masks


def compute_holdout_error(
    rows: Array, uniform_draws: Array, holdout_count: int, grid: TuningGrid, task: FitTask
) -> dict[str, Array]:
    """Hold out `holdout_count` of `rows` (R, n, p + 1), and score a fit to the others.

    For a binary response the split is stratified by class.
    """
    split_indices = split_holdout(
        uniform_draws, holdout_count, rows[..., -1] if task.is_logistic else None
    )
    train_rows, holdout_rows = (
        np.take_along_axis(rows, indices[..., None], 1) for indices in split_indices
    )
    return {"holdout_error": compute_held_out_losses(train_rows, holdout_rows, grid, task)[:, 0]}


def compute_held_out_losses(
    train_rows: Array, held_out_rows: Array, grid: TuningGrid, task: FitTask
) -> Array:
    """Return the mean losses (B, q, L) on `held_out_rows` of fits to `train_rows`."""
    if isinstance(regression := grid.regression, PredictiveRegression):
        x, y = train_rows[..., :-1], train_rows[..., -1]
        predictions = regression.predict(task, x, y, held_out_rows[..., :-1], grid.levels)
        return compute_prediction_losses(predictions, held_out_rows[..., -1], task.is_logistic)
    training_sets = FoldSplitter(
        train_rows, np.array(train_rows.shape[1:2]), task.has_intercept, task.standardize
    ).build_training_sets(train_rows)
    return compute_mean_losses(
        fit_grid(grid, training_sets, task),
        training_sets.scaling,
        HeldOutSets(held_out_rows),
        task.is_logistic,
    )


def fit_all_rows(splitter: FoldSplitter, grid: TuningGrid, task: FitTask) -> FullFit:
    """Fit `grid` to all rows of `splitter`, and restore the original scale."""
    training_sets, scored_rows = splitter.build_full_sets(_should_use_gram(splitter, grid, task))
    fitted = fit_grid(grid, training_sets, task)
    losses = compute_mean_losses(fitted, training_sets.scaling, scored_rows, task.is_logistic)
    train_error = losses[:, 0]
    nonzero_count = np.where(
        np.isfinite(train_error), np.count_nonzero(fitted.weights, axis=2), np.nan
    )
    centre, factor = training_sets.scaling.centre, training_sets.scaling.factor
    intercepts = centre[:, -1:] if fitted.intercepts is None else fitted.intercepts
    coefficients = Scaling(centre[:, :-1], factor[:, :-1]).unscale_coefficients(
        fitted.weights, intercepts
    )
    return FullFit(
        fitted, training_sets, *coefficients, {"train_error": train_error, "nonzero": nonzero_count}
    )


def fit_grid(grid: TuningGrid, training_sets: TrainingSets, task: FitTask) -> FittedPaths:
    """Fit the linear method of `grid` to `training_sets`, at every level."""
    regression = grid.regression
    assert isinstance(regression, LinearRegressionMethod)
    if not task.is_logistic:
        return FittedPaths(regression.fit_training_sets(training_sets, grid.levels))
    from simstat.numerics.logistic.fits import LogisticBatch  # it loads SciPy's BLAS

    x = training_sets.matrices[..., :-1]
    y = np.round(training_sets.matrices[..., -1] + training_sets.scaling.centre[:, -1:])
    logistic_fit = regression.fit_logistic_path(
        LogisticBatch(x, y, task.has_intercept), grid.levels
    )
    return FittedPaths(
        logistic_fit.coefficients[..., 1:], logistic_fit.coefficients[..., 0], logistic_fit.status
    )


def _score_predictive_folds(
    splitter: FoldSplitter, grid: TuningGrid, task: FitTask, scores: FoldScores
) -> None:
    dataset_count, n, column_count = splitter.rows.shape
    for fold_size in dict.fromkeys(splitter.fold_sizes.tolist()):
        starts = (splitter.fold_sizes.cumsum() - splitter.fold_sizes)[
            splitter.fold_sizes == fold_size, None
        ]
        for batch in iter_batches(
            len(starts), dataset_count * n * (column_count + len(grid.levels))
        ):
            indices = np.arange(n - fold_size)
            train_indices = indices + fold_size * (indices >= starts[batch])
            train_rows, held_out_rows = (
                splitter.rows[:, row_indices]
                for row_indices in (train_indices, starts[batch] + np.arange(fold_size))
            )
            train_rows = train_rows.reshape(-1, n - fold_size, column_count)
            held_out_rows = held_out_rows.reshape(-1, fold_size, column_count)
            mean_losses = compute_held_out_losses(train_rows, held_out_rows, grid, task)
            scores.add_folds(
                mean_losses.reshape(dataset_count, -1, *mean_losses.shape[1:]), fold_size
            )


def _should_use_gram(splitter: FoldSplitter, grid: TuningGrid, task: FitTask) -> bool:
    accepts_gram = (
        isinstance(grid.regression, LinearRegressionMethod) and grid.regression.accepts_gram
    )
    return accepts_gram and bool(splitter.is_tall) and not task.is_logistic


def _try_closed_form_scores(
    splitter: FoldSplitter, grid: TuningGrid, task: FitTask, scores: FoldScores
) -> bool:
    """Add closed-form leave-one-out errors to `scores`, and return whether they apply.

    They apply to ridge fits whose penalty does not depend on the omitted row.
    """
    regression, p = grid.regression, splitter.column_count - 1
    if (
        task.is_logistic
        or len(splitter.fold_sizes) < splitter.n
        or not isinstance(regression, LinearRegressionMethod)
    ):
        return False
    lambdas = [regression.get_ridge_lambda(level, p) for level in grid.levels]
    if (
        None in lambdas
        or any(map(regression.count_used_columns, grid.levels))
        or (splitter.scale and any(lambdas))
    ):
        return False
    for errors in iter_leave_one_out_errors(
        splitter, np.array(lambdas), lambda training_sets: fit_grid(grid, training_sets, task)
    ):
        scores.add_folds(errors, 1)
    return True


def _extract_cv_measures(scores: FoldScores) -> dict[str, Array]:
    errors = dict(zip(("cv_error", "cv_error_rate"), scores.mean_loss.swapaxes(0, 1), strict=False))
    return errors | {"cv_se": scores.se[:, 0]}
