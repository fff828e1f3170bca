"""Training and test errors of prediction-only methods on a population."""

import numpy as np

from simstat.core.cell import Array
from simstat.methods.base.paths import concatenate_batches
from simstat.methods.base.predictive import PredictiveRegression, iter_batches
from simstat.methods.base.regression import FitTask, Levels
from simstat.numerics.logistic.loss import compute_log_loss, compute_zero_one_loss
from simstat.populations.multivariate import MultivariatePopulation
from simstat.populations.population import Population


def compute_prediction_losses(predictions: Array, y: Array, is_logistic: bool) -> Array:
    """Return the mean losses (B, q, L) of `predictions` (B, L, m) for `y` (B, m).

    The q losses are the squared error, or the log loss and the error rate if `is_logistic`.
    """
    if is_logistic:
        losses = [
            compute_log_loss(predictions, y[:, None]),
            compute_zero_one_loss(predictions, y[:, None]),
        ]
    else:
        losses = [(predictions - y[:, None]) ** 2]
    return np.stack([loss.mean(axis=2) for loss in losses], axis=1)


def evaluate_on_population(
    regression: PredictiveRegression,
    levels: Levels,
    population: Population,
    task: FitTask,
    data: tuple[Array, Array],
    first_replication: int,
    with_half_error: bool = False,
) -> dict[str, Array]:
    """Fit `levels` to `data`, the data sets from `first_replication` on, and score the fits.

    Return arrays (R, L, ...): `train_error`, the risks of `population`, and `coefficients` or,
    for a function of x, `curve`. `with_half_error` adds `half_test_error`, which uses only the
    first half of the test rows.
    """
    (x, y), batch_results = data, []
    for batch in iter_batches(
        len(y), (y.shape[1] + population.test_row_count) * (task.p + len(levels))
    ):
        test_inputs = population.draw_test_inputs(
            range(first_replication + batch.start, first_replication + batch.stop)
        )
        x_new = regression.build_features(population, test_inputs, levels)
        fitted, predicted, coefficients = regression.predict_with_coefficients(
            task, x[batch], y[batch], x_new, levels
        )
        risks = population.compute_prediction_risks(test_inputs, predicted)
        if with_half_error:
            half_count = population.test_row_count // 2
            half_risks = population.compute_prediction_risks(
                test_inputs[:, :half_count], predicted[..., :half_count]
            )
            risks["half_test_error"] = half_risks["test_error"]
        if (
            isinstance(population, MultivariatePopulation)
            and (is_linear := np.isfinite(coefficients[..., 0])).any()
        ):
            exact_risks = population.compute_linear_risks(
                coefficients[..., 1:], coefficients[..., 0]
            )
            exact_risks["half_test_error"] = exact_risks["test_error"]
            risks = {name: np.where(is_linear, exact_risks[name], risks[name]) for name in risks}
        measures = {
            "train_error": compute_prediction_losses(fitted, y[batch], task.is_logistic)[:, 0],
            **risks,
        }
        measures |= (
            {"curve": predicted} if population.is_univariate else {"coefficients": coefficients}
        )
        batch_results.append(measures)
    return concatenate_batches(batch_results)


def estimate_min_error(errors: Array, half_errors: Array) -> Array:
    """Estimate the minimum true error over levels, (R,), from `errors` (R, L) on m test rows.

    The minimum of noisy errors is biased downwards by a term of order 1/m. On each half of the
    rows that term doubles, so the jackknife over the two halves removes it.
    """
    halves = (half_errors, 2 * errors - half_errors)
    mean_half_minimum = sum(np.fmin.reduce(half, axis=1) for half in halves) / 2
    return 2 * np.fmin.reduce(errors, axis=1) - mean_half_minimum
