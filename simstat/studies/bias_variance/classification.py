"""Simulation of `kind: bias_variance` with two classes, under zero-one loss.

All classifiers are fitted to the same training sets. Their votes are compared with Bayes' rule,
and their error rate is measured separately, against independent classes at the test points.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial

import numpy as np

from simstat.core.cell import Array, Block, Cell, Method, MethodGroup
from simstat.core.kind import CallSpec
from simstat.core.values import BlockValues, CallResults, Quantity
from simstat.inference.votes import VoteAccumulatorFactory
from simstat.methods.base import packing
from simstat.methods.base.imported import ImportedModel, create_model_call
from simstat.methods.base.linear import LinearRegressionMethod
from simstat.methods.base.paths import FitPath, concatenate_batches, create_path
from simstat.methods.base.predictive import PredictiveRegression, iter_batches
from simstat.methods.base.regression import Levels, Regression
from simstat.numerics.logistic.loss import compute_sigmoid, compute_zero_one_loss
from simstat.numerics.logistic.separation import build_failure_masks
from simstat.numerics.scaling import standardise_columns
from simstat.populations.factory import create_population
from simstat.populations.population import Population
from simstat.studies.bias_variance.measures import MEASURES
from simstat.studies.bias_variance.settings import create_fit_task

_LOG_ODDS_TOLERANCE = 1e-12  # smaller true log-odds are rounding error, as in sin(pi * 1)


class ClassificationSimulator:
    """Fits and scores the classifiers of one cell, one block at a time."""

    def __init__(self, cell: Cell) -> None:
        self.population = create_population(cell, is_logistic=True)
        self.task = create_fit_task(cell)
        self._layout = {"signs": (len(self.population.test_truth),), "train_error_rate": ()}
        self._get_path = cache(create_path)
        self._create_vote_factory = partial(
            VoteAccumulatorFactory, bayes_errors=compute_bayes_errors(self.population)
        )

    def __call__(
        self,
        block: Block,
        method_groups: Sequence[MethodGroup],
        get_call_results: Callable[[Method], CallResults],
    ) -> Iterator[BlockValues]:
        x, y = self._draw_training_sets(block)
        probabilities = compute_sigmoid(self.population.test_truth)
        test_draws = block.create_rng("test").random((block.size, len(probabilities)))
        test_classes = test_draws < probabilities
        for method_group in method_groups:
            path = self._get_path(method_group)
            if isinstance(path.regression, ImportedModel):
                fits = packing.unpack_results(method_group, get_call_results, self._layout)
                failures = packing.collect_failure_masks(
                    path.keys, method_group, get_call_results, np.isnan(fits["train_error_rate"])
                )
            else:
                fits = self._fit_classifiers(path.regression, path.levels, x, y)
                failures = path.split_failure_masks(
                    build_failure_masks(fits["status"])
                    if "status" in fits
                    else {path.regression.failure_reason: np.isnan(fits["train_error_rate"])}
                )
            yield BlockValues(self._score_fits(path, fits, test_classes), failures)

    def create_calls(self) -> CallSpec:
        """Return the hooks that fit user-defined classifiers to this cell's data sets."""

        def draw_datasets(block: Block) -> list[tuple[Array, Array]]:
            return list(zip(*self._draw_training_sets(block), strict=True))

        def fit_model(model: ImportedModel, data: tuple[Array, Array]) -> Array:
            fits = self._fit_classifiers(model, [model.level], data[0][None], data[1][None])
            return packing.pack_results(fits, self._layout)

        return CallSpec(draw_datasets, partial(create_model_call, run=fit_model))

    def _draw_training_sets(self, block: Block) -> tuple[Array, Array]:
        x, y = self.population.draw_training_sets(rng := block.create_rng(), rng, block.size)
        return np.broadcast_to(x, (len(y), *x.shape[1:])), y

    def _fit_classifiers(
        self, regression: Regression, levels: Levels, inputs: Array, y: Array
    ) -> dict[str, Array]:
        """Return `signs` (R, L, T) of the test log-odds, and `train_error_rate` (R, L).

        Both are NaN for a failed fit. A linear method adds its `status` (R, L).
        """
        x_test = regression.build_features(self.population, self.population.test_inputs, levels)
        point_count, feature_count = x_test.shape
        element_count = (self.task.n + point_count) * (feature_count + len(levels))
        batch_results = []
        for batch in iter_batches(len(y), element_count):
            x = regression.build_features(self.population, inputs[batch], levels)
            x_new = np.hstack([np.broadcast_to(x_test, (len(x), *x_test.shape)), x])
            log_odds, fits = self._predict_log_odds(regression, levels, x, y[batch], x_new)
            log_odds[np.isnan(log_odds).any(axis=2)] = np.nan
            train_losses = compute_zero_one_loss(log_odds[..., point_count:], y[batch, None])
            fits["signs"] = np.sign(log_odds[..., :point_count]).astype(np.float32)
            fits["train_error_rate"] = train_losses.mean(axis=2)
            batch_results.append(fits)
        return concatenate_batches(batch_results)

    def _predict_log_odds(
        self, regression: Regression, levels: Levels, x: Array, y: Array, x_new: Array
    ) -> tuple[Array, dict[str, Array]]:
        """Return the log-odds (B, L, m) at `x_new`, and the `status` of a linear fit."""
        if isinstance(regression, PredictiveRegression):
            return regression.predict(self.task, x, y, x_new, levels), {}
        assert isinstance(regression, LinearRegressionMethod)
        from simstat.numerics.logistic.fits import LogisticBatch  # it loads SciPy's BLAS

        z, scaling = standardise_columns(x, self.task.has_intercept, scale=False)
        fit = regression.fit_logistic_path(LogisticBatch(z, y, self.task.has_intercept), levels)
        intercepts, weights = np.split(fit.coefficients, [1], axis=2)
        return intercepts + weights @ scaling.transform_rows(x_new).mT, {"status": fit.status}

    def _score_fits(
        self, path: FitPath, fits: dict[str, Array], test_classes: Array
    ) -> dict[str, Quantity]:
        truth, signs = self.population.test_truth, fits["signs"].swapaxes(0, 1)
        error_rates = np.transpose(
            [compute_zero_one_loss(s, test_classes).mean(axis=1) for s in signs]
        )
        probabilities = compute_sigmoid(truth)
        expected_rates = np.transpose(
            [compute_zero_one_loss(s, probabilities).mean(axis=1) for s in signs]
        )
        measures = {
            "test_error_rate": error_rates,
            "train_error_rate": fits["train_error_rate"],
            "decomposition_gap": error_rates - expected_rates,
        }
        votes = [compute_zero_one_loss(s, (truth > 0).astype(np.float32)) for s in signs]
        return {
            "votes": Quantity(self._create_vote_factory, path.keys, votes),
            **{name: path.create_quantity(MEASURES[name], v) for name, v in measures.items()},
        }


def compute_bayes_errors(population: Population) -> Array:
    """Return the error rate (T,) of the more probable class at each test point."""
    magnitudes = np.abs(population.test_truth)
    return compute_sigmoid(np.where(magnitudes < _LOG_ODDS_TOLERANCE, 0.0, -magnitudes))
