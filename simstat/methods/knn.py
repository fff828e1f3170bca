"""k-nearest-neighbour regression and classification."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from simstat.core.cell import Array
from simstat.methods.base.predictive import PredictiveRegression, rescale_to_interval
from simstat.methods.base.regression import (
    FitCost,
    FitTask,
    Fitter,
    Levels,
    Prediction,
    ValidationIssue,
)
from simstat.methods.base.theory import ExpectedErrors
from simstat.methods.base.tuning import Tuning
from simstat.populations.population import Population
from simstat.schema.study import Count, Settings, define_setting
from simstat.schema.sweep import Sweep


class Knn(PredictiveRegression):
    """The mean of the k nearest responses, by Euclidean distance."""

    title = "nearest neighbours"
    description = "the mean response of the k nearest training points"
    tuning = Tuning("k", "the number of neighbours", increases_flexibility=False)
    models = ("linear", "logistic")
    failure_reason = "fewer training rows than k"
    sort_order = 2

    class Keys(Settings):
        k: Sweep[Count] = define_setting([1, 2, 3, 5, 10], "The number of neighbours.")

    def fit_path(self, x: Array, y: Array, x_new: Array, levels: Levels) -> Array:
        """Predict NaN where k exceeds the row count, as it may with user-defined folds."""
        k = np.array(levels)
        predictions = self._predict_neighbour_means(x, y, x_new, k.clip(max=x.shape[1]))
        predictions[:, k > x.shape[1]] = np.nan
        return predictions

    def _predict_neighbour_means(self, x: Array, y: Array, x_new: Array, k: Array) -> Array:
        if x.shape[2] == 1:
            from simstat.numerics.smoothers import fit_nearest_neighbours, predict_unsorted

            x, x_new = rescale_to_interval(x, x_new)
            return predict_unsorted(fit_nearest_neighbours, x, y.astype(float), x_new, k.tolist())
        from scipy.spatial import KDTree

        predictions = np.empty((len(x), len(k), x_new.shape[1]))
        for b in range(len(x)):
            _, neighbours = KDTree(x[b]).query(x_new[b], range(1, k.max() + 1))
            predictions[b] = (y[b, neighbours].cumsum(axis=1)[:, k - 1] / k).T
        return predictions

    def compute_effective_df(self, n: int, level: Any) -> float:
        return n / level

    def create_fitter(self, population: Population, task: FitTask, levels: Levels) -> Fitter:
        if not task.is_univariate:
            return super().create_fitter(population, task, levels)
        from simstat.numerics.smoothers import fit_nearest_neighbours, sort_by_x

        def fit(x: Array, y: Array) -> Iterator[Prediction]:
            x, y = sort_by_x(x[..., 0], y)
            return (
                Prediction(*fit_nearest_neighbours(x, y, population.test_inputs[:, 0], k))
                for k in levels
            )

        return Fitter(fit)

    def compute_theory(self, population: Population, task: FitTask, level: Any) -> ExpectedErrors:
        if population.design is None:
            return ExpectedErrors()
        f, k = population.evaluate_signal(population.design), level
        noise_variances = (
            np.broadcast_to(population.evaluate_noise_sd(population.design), len(f)) ** 2
        )
        compute_means = partial(_compute_neighbour_means, population, task)
        test_means, test_noise = (
            compute_means(population.test_inputs, v, k) for v in (f, noise_variances)
        )
        fitted, train_noise = (compute_means(population.design, v, k) for v in (f, noise_variances))
        return ExpectedErrors(
            bias_squared=(test_means - population.test_truth) ** 2,
            variance=test_noise / k,
            # The neighbours of a training point include the point itself.
            train_error=np.mean(
                (fitted - f) ** 2 + train_noise / k + noise_variances * (1 - 2 / k)
            ),
        )

    def compute_class_probabilities(
        self, population: Population, task: FitTask, level: Any
    ) -> Array | None:
        """On a fixed design, the count of neighbours in class 1 is Poisson binomial."""
        from scipy.special import expit

        if population.design is None:
            return None
        neighbours = _find_neighbours(population, task, population.test_inputs, level)
        pmf = np.zeros((level + 1, len(neighbours)))
        pmf[0] = 1
        for probability in expit(population.evaluate_signal(population.design))[neighbours.T]:
            pmf = pmf * (1 - probability) + np.roll(pmf, 1, axis=0) * probability
        return np.heaviside(np.arange(level + 1) - level / 2, 0.5) @ pmf

    def validate_settings(self, task: FitTask, level: Any) -> Iterator[ValidationIssue]:
        if level > task.n:
            hint = "Lower it, raise n, or list the pair under exclude."
            yield "k", f"cannot exceed the {task.n} training points. {hint}"

    def estimate_cost(self, task: FitTask, levels: Levels) -> FitCost:
        if task.p == 1:
            return FitCost(1e-8 * task.n * len(levels), 4 * task.n)
        return FitCost(1e-4 + 2e-9 * task.n * (task.n + 1000) * task.p, 4 * task.n * task.p)


def _compute_neighbour_means(
    population: Population, task: FitTask, points: Array, values: Array, k: int
) -> Array:
    """Average `values` over the `k` points of the fixed design nearest to each of `points`."""
    if not task.is_univariate:
        return values[_find_neighbours(population, task, points, k)].mean(axis=1)
    start, mean = _find_window_starts(population.n, len(points), k), values.mean()
    if k == 1:
        return values[start]
    cumulative_sums = np.concatenate([[0], np.cumsum(values - mean)])
    return mean + (cumulative_sums[start + k] - cumulative_sums[start]) / k


def _find_neighbours(population: Population, task: FitTask, points: Array, k: int) -> Array:
    """Return the indices (T, k) of the design points nearest to each of `points`."""
    assert population.design is not None
    if task.is_univariate:
        return _find_window_starts(population.n, len(points), k)[:, None] + np.arange(k)
    scale = population.design.std(axis=0) if task.standardize else 1.0
    distances = (np.sum(((population.design - point) / scale) ** 2, axis=1) for point in points)
    return np.array([np.argpartition(d, k - 1)[:k] for d in distances])


def _find_window_starts(n: int, point_count: int, k: int) -> Array:
    """Return the first of the `k` nearest of `n` grid points, for each of `point_count` others.

    Point t of T lies at t(n − 1)/(T − 1) on the grid. Integer arithmetic makes ties exact.
    """
    doubled_positions = 2 * (n - 1) * np.arange(point_count)
    interval_count = max(point_count - 1, 1)
    return np.clip(-((k * interval_count - doubled_positions) // (2 * interval_count)), 0, n - k)
