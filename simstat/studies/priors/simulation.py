"""Simulation of `kind: priors`: draws weights and data, and scores each method's path."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from itertools import count
from typing import Any

import numpy as np

from simstat.core.cell import Array, Block, Cell, Method, MethodGroup
from simstat.core.kind import CallSpec, Kind
from simstat.core.values import BlockValues, CallResults, Quantity
from simstat.inference.counts import FirstValueAccumulator
from simstat.inference.intervals import Z95
from simstat.inference.statistics import RATE
from simstat.methods.base import packing
from simstat.methods.base.assessment import evaluate_on_population
from simstat.methods.base.imported import ImportedModel, create_model_call
from simstat.methods.base.linear import LinearRegressionMethod
from simstat.methods.base.loading import load_source
from simstat.methods.base.paths import FitPath, create_path, get_path_key
from simstat.methods.base.penalties import PenalisedRegression
from simstat.methods.base.predictive import PredictiveRegression
from simstat.methods.base.regression import Levels
from simstat.methods.ridge import Ridge
from simstat.populations.prior import PriorPopulation, draw_weights
from simstat.studies.priors.measures import MEASURES, NEARBY_EXCESS_RISK
from simstat.studies.priors.posterior import compute_unit_variances
from simstat.studies.priors.settings import create_fit_task
from simstat.studies.priors.summary import (
    LAMBDA_MULTIPLES,
    LOG_LAMBDA_STEP,
    compute_implied_lambda,
    summarise_cell,
)

# Multiples of the implied λ: 1, the two points of the central difference, then the plotted ones.
_NEARBY_MULTIPLES = np.array(
    [1, np.exp(-LOG_LAMBDA_STEP), np.exp(LOG_LAMBDA_STEP), *LAMBDA_MULTIPLES]
)
_MAX_EXAMPLE_WEIGHTS = 100
_RIDGE = Ridge(Method("ridge"))


class PriorSimulator:
    """Fits and scores the method groups of one cell, one block at a time."""

    def __init__(self, cell: Cell, content: None = None) -> None:
        self.population = PriorPopulation(cell)
        self.task = create_fit_task(cell)
        self._get_path = cache(create_path)
        self._layout = {"test_error": (), "coefficients": (self.task.p + 1,)}

    def __call__(
        self,
        block: Block,
        method_groups: Sequence[MethodGroup],
        get_call_results: Callable[[Method], CallResults],
    ) -> Iterator[BlockValues]:
        block_data = BlockData(self.population, block)
        for method_group in method_groups:
            path = self._get_path(method_group)
            if isinstance(path.regression, ImportedModel):
                fit_results = packing.unpack_results(method_group, get_call_results, self._layout)
                failure_mask = ~np.isfinite(fit_results["test_error"])
                values = block_data.score_path(
                    path, fit_results["coefficients"][..., 1:], fit_results["test_error"]
                )
                yield replace(
                    values,
                    failures=packing.collect_failure_masks(
                        path.keys, method_group, get_call_results, failure_mask
                    ),
                )
            elif isinstance(path.regression, PredictiveRegression):
                assessments = (
                    self._assess_replication(path.regression, path.levels, data)
                    for data in block_data.list_replications()
                )
                test_errors = np.concatenate(
                    [assessment["test_error"] for assessment in assessments]
                )
                failures = path.split_failure_masks(
                    {path.regression.failure_reason: ~np.isfinite(test_errors)}
                )
                quantity = path.create_quantity(MEASURES["test_error"], test_errors)
                yield BlockValues({"test_error": quantity}, failures)
            else:
                yield block_data.score_path(path)

    def create_calls(self) -> CallSpec:
        """Return the hooks that fit user-defined models to this cell's data sets."""

        def fit_model(model: ImportedModel, data: Any) -> Array:
            return packing.pack_results(
                self._assess_replication(model, [model.level], data), self._layout
            )

        return CallSpec(
            lambda block: BlockData(self.population, block).list_replications(),
            partial(create_model_call, run=fit_model),
        )

    def _assess_replication(
        self, regression: PredictiveRegression, levels: Levels, data: Any
    ) -> dict[str, Array]:
        replication_index, w, x, y = data
        population = self.population.copy_with_weights(w[None])
        return evaluate_on_population(
            regression, levels, population, self.task, (x[None], y[None]), replication_index
        )


class BlockData:
    """The true weights and data sets of one block."""

    def __init__(self, population: PriorPopulation, block: Block) -> None:
        self.settings, self.start, rng = population.settings, block.start, block.create_rng()
        self.w = draw_weights(rng, self.settings["prior"], (block.size, population.p))
        self.population = population.copy_with_weights(self.w)
        self.x, self.y = self.population.draw_training_sets(rng, rng, block.size)

    def list_replications(self) -> list[tuple[int, Array, Array, Array]]:
        """Return `(index, w, x, y)` for each replication."""
        return list(zip(count(self.start), self.w, self.x, self.y))

    def score_path(
        self, path: FitPath, fitted_weights: Array | None = None, test_errors: Array | None = None
    ) -> BlockValues:
        """Fit `path` and return its measures.

        For a user-defined model, pass its `fitted_weights` (R, L, p) and `test_errors`
        (R, L); it is then not refitted.
        """
        implied_lambda = compute_implied_lambda(self.population, path.regression)
        levels = [
            implied_lambda if implied_lambda and level == "map" else level for level in path.levels
        ]
        fits, nearby_fits = (
            self._fit_path(path, levels, implied_lambda)
            if fitted_weights is None
            else (fitted_weights, self._ridge_baseline)
        )
        # One per nearby multiple, if there is an implied λ.
        nearby_risks = self._compute_risk(nearby_fits)
        measures = self._compute_measures(fits, nearby_risks[:, :1])
        if test_errors is not None:
            measures["test_error"] = test_errors
        quantities = {
            name: self._create_quantity(path, name, values) for name, values in measures.items()
        }
        quantities |= self._compute_coverage(path, levels, fits)
        if implied_lambda:
            slope = (nearby_risks[:, 2] - nearby_risks[:, 1]) / (2 * LOG_LAMBDA_STEP)
            nearby_path = replace(
                path, keys=[{**path.key, "multiple": multiple} for multiple in LAMBDA_MULTIPLES]
            )
            quantities["risk_slope"] = self._create_quantity(path, "risk_slope", slope)
            quantities["around"] = nearby_path.create_quantity(
                NEARBY_EXCESS_RISK, nearby_risks[:, 3:] - nearby_risks[:, :1]
            )
        key, example_weights = (
            (path.key, nearby_fits[0, 0]) if implied_lambda else (path.keys[-1], fits[0, -1])
        )
        true_weights = self.w[0, :_MAX_EXAMPLE_WEIGHTS].copy()
        example_weights = example_weights[:_MAX_EXAMPLE_WEIGHTS].copy()
        failure_masks = {path.regression.failure_reason: ~np.isfinite(measures["coefficient_mse"])}
        example = {**key, "truth": true_weights, "estimate": example_weights}
        return BlockValues(
            quantities,
            path.split_failure_masks(failure_masks),
            {"example": FirstValueAccumulator(example)},
        )

    def _fit_path(
        self, path: FitPath, levels: list[Any], implied_lambda: float | None
    ) -> list[Array]:
        """Return the weights at `levels`, and those at and near `implied_lambda`.

        Without an implied λ, the second array is a baseline fit at ridge's implied λ.
        """
        regression = path.regression
        assert isinstance(regression, LinearRegressionMethod)
        if not isinstance(regression, PenalisedRegression):
            return [regression.fit_path(self.x, self.y, levels), self._ridge_baseline]
        nearby_lambdas = (
            implied_lambda * _NEARBY_MULTIPLES
            if implied_lambda
            else [compute_implied_lambda(self.population, _RIDGE)]
        )
        return np.split(
            regression.fit_path(self.x, self.y, [*levels, *nearby_lambdas]), [len(levels)], axis=1
        )

    @cached_property
    def _ridge_baseline(self) -> Array:
        return _RIDGE.fit_path(self.x, self.y, [compute_implied_lambda(self.population, _RIDGE)])

    def _compute_risk(self, fits: Array) -> Array:
        errors = fits - self.w[:, None]
        return np.vecdot(errors, errors)

    @np.errstate(all="ignore")
    def _compute_measures(self, fits: Array, baseline_risk: Array) -> dict[str, Array]:
        risk, squared_norms = self._compute_risk(fits), np.vecdot(fits, fits)
        return {
            "coefficient_mse": risk,
            "excess_risk": risk - baseline_risk,
            **self.population.compute_linear_risks(fits, 0.0),
            **self.population.compute_relative_risk(fits),
            "norm": np.sqrt(squared_norms),
            "zero_share": np.where(np.isfinite(squared_norms), (fits == 0).mean(axis=2), np.nan),
            "sensitivity": self.settings["jitter"] ** 2 * squared_norms,
        }

    def _compute_coverage(
        self, path: FitPath, levels: list[Any], fits: Array
    ) -> dict[str, Quantity]:
        """Return the credible-interval coverage of the levels with a closed-form posterior.

        Only ridge has one. With p > n, the posterior under a flat prior (λ = 0) is improper.
        """
        regression, (n, p) = path.regression, self.x.shape[1:]
        if not isinstance(regression, PenalisedRegression) or regression.is_sparse:
            return {}
        proper_indices = [i for i, level in enumerate(levels) if level > 0 or n >= p]
        if not proper_indices:
            return {}
        squared_half_widths = (Z95 * self.population.noise_rms) ** 2 * compute_unit_variances(
            self.x, np.take(levels, proper_indices)
        )
        coverage = ((fits[:, proper_indices] - self.w[:, None]) ** 2 <= squared_half_widths).mean(
            axis=2
        )
        proper_path = replace(path, keys=[path.keys[i] for i in proper_indices])
        return {
            "credible_coverage": self._create_quantity(proper_path, "credible_coverage", coverage)
        }

    def _create_quantity(self, path: FitPath, name: str, values: Array) -> Quantity:
        measure = MEASURES[name]
        if measure.unit == "share" and self.settings["p"] == 1:
            measure = replace(measure, statistic=RATE)
        return path.create_quantity(measure, values)


KIND = Kind(
    PriorSimulator,
    summarise_cell,
    load_source,
    get_path_key,
    lambda cell, content: PriorSimulator(cell).create_calls(),
)
