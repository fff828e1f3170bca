"""Base class of methods that give only predictions. Subclasses implement `fit_path`."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from simstat.core.cell import Array
from simstat.methods.base.regression import (
    FitTask,
    Fitter,
    Levels,
    Prediction,
    Regression,
    ValidationIssue,
)
from simstat.numerics.scaling import standardise_columns
from simstat.populations.population import Population

_PROBABILITY_EPSILON = 2.0**-52  # the log loss is infinite at probabilities 0 and 1
_MAX_BATCH_ELEMENTS = 1 << 19  # in the largest array of a batch


class PredictiveRegression(Regression):
    """A method that gives predictions and no coefficients."""

    def fit_path(self, x: Array, y: Array, x_new: Array, levels: Levels) -> Array:
        """Fit each of `levels` to `x` (B, n, p) and `y` (B, n), and predict at `x_new`.

        `x_new` has the shape (B, m, p). Return predictions (B, L, m), which for a binary
        response are probabilities of class 1.
        """
        raise NotImplementedError

    def compute_effective_df(self, n: int, level: Any) -> float | None:
        """Return the trace of the smoother matrix on `n` rows, or None if there is none."""
        return None

    # The interface used by the kinds.

    def predict(self, task: FitTask, x: Array, y: Array, x_new: Array, levels: Levels) -> Array:
        """Call `fit_path`, standardising if `task` requires. Binary fits give log-odds."""
        if task.standardize and x.shape[2] > 1:
            x, scaling = standardise_columns(x)
            x_new = scaling.transform_rows(x_new)
        predictions = self.fit_path(x, y, x_new, levels)
        return compute_log_odds(predictions) if task.is_logistic else predictions

    def predict_with_coefficients(
        self, task: FitTask, x: Array, y: Array, x_new: Array, levels: Levels
    ) -> tuple[Array, Array, Array]:
        """Return the predictions at `x` and at `x_new`, and the coefficients.

        The coefficients have the shape (B, L, p + 1), and are NaN unless the fit is linear.
        """
        predictions = self.predict(task, x, y, np.concatenate([x, x_new], axis=1), levels)
        coefficients = np.full((len(x), len(levels), x.shape[2] + 1), np.nan)
        return predictions[..., : x.shape[1]], predictions[..., x.shape[1] :], coefficients

    def create_fitter(self, population: Population, task: FitTask, levels: Levels) -> Fitter:
        x_test = self.build_features(population, population.test_inputs, levels)

        def fit(inputs: Array, y: Array) -> Iterator[Prediction]:
            x = np.broadcast_to(self.build_features(population, inputs, levels), (*y.shape, task.p))
            values = np.empty((len(levels), len(y), len(x_test)))
            train_errors = np.empty((len(levels), len(y)))
            for batch in iter_batches(len(y), (task.n + len(x_test)) * (task.p + len(levels))):
                x_new = np.broadcast_to(x_test, (len(y[batch]), *x_test.shape))
                predictions = self.predict(
                    task, x[batch], y[batch], np.hstack([x_new, x[batch]]), levels
                )
                test_predictions, fitted = np.split(
                    predictions.swapaxes(0, 1), [len(x_test)], axis=2
                )
                values[:, batch], train_errors[:, batch] = (
                    test_predictions,
                    np.mean((fitted - y[batch]) ** 2, axis=2),
                )
            return map(Prediction, values, train_errors, strict=True)

        return Fitter(fit)


def iter_batches(count: int, elements_per_item: int) -> Iterator[slice]:
    """Split `count` items of `elements_per_item` array elements each into bounded slices."""
    batch_size = max(1, _MAX_BATCH_ELEMENTS // elements_per_item)
    return (slice(start, min(start + batch_size, count)) for start in range(0, count, batch_size))


def compute_log_odds(probabilities: Array) -> Array:
    """Return the logit of `probabilities`, clipped so that it is finite."""
    clipped = np.clip(probabilities, _PROBABILITY_EPSILON, 1 - _PROBABILITY_EPSILON)
    return np.log(clipped) - np.log1p(-clipped)


def validate_single_predictor(task: FitTask) -> Iterator[ValidationIssue]:
    """Yield a validation error if `task` has more than one predictor."""
    if task.p > 1:
        hint = "Use a `function` of one x or a single predictor, or fit powers with data.degree."
        yield None, f"needs one predictor, and there are {task.p:,}. {hint}"


def rescale_to_interval(x: Array, x_new: Array) -> tuple[Array, Array]:
    """Map the single predictor of `x` and `x_new` jointly to [−0.99, 0.99].

    Return arrays of the shapes (B, n) and (B, m).
    """
    combined = np.concatenate([x[..., 0], x_new[..., 0]], axis=1)
    combined -= combined.min(axis=1, keepdims=True)
    width = combined.max(axis=1, keepdims=True)
    combined = combined * (1.98 / np.where(width > 0, width, 1)) - 0.99
    return combined[:, : x.shape[1]].copy(), combined[:, x.shape[1] :].copy()
