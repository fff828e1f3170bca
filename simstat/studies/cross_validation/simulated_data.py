"""Cross-validation on simulated data, where each fit's true test error is known."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from simstat.core.cell import Array, Block, Cell, Method, MethodGroup
from simstat.core.kind import CallSpec
from simstat.core.values import BlockValues, CallResults
from simstat.inference.counts import FirstValueAccumulator
from simstat.methods.base import packing
from simstat.methods.base.assessment import estimate_min_error, evaluate_on_population
from simstat.methods.base.bases import Basis
from simstat.methods.base.imported import ImportedModel, create_model_call
from simstat.methods.base.linear import LinearRegressionMethod
from simstat.methods.base.paths import concatenate_batches
from simstat.methods.base.predictive import PredictiveRegression
from simstat.methods.base.regression import FitTask
from simstat.numerics.folds import compute_fold_order, compute_fold_sizes
from simstat.numerics.splits import MAX_BATCH_ELEMENTS, FoldSplitter, estimate_fit_elements
from simstat.populations.factory import create_population
from simstat.populations.multivariate import (
    SELECTION_MEASURES,
    MultivariatePopulation,
    count_nonzero_weights,
)
from simstat.populations.univariate import UnivariatePopulation
from simstat.studies.cross_validation import protocol, selection
from simstat.studies.cross_validation.criteria import compute_criteria
from simstat.studies.cross_validation.grid import (
    TuningGrid,
    compute_population_lambda_range,
)
from simstat.studies.cross_validation.measures import get_regret_name
from simstat.studies.cross_validation.search import Search, create_search
from simstat.studies.cross_validation.settings import (
    count_holdout_rows,
    create_fit_task,
    get_split_size,
)

_TYPICAL_FEATURE_COUNT = 15  # for a function of x; batches must not depend on the methods
# Also at each selected level.
_RULE_MEASURES = ("test_error", "test_error_rate", "relative_risk", *SELECTION_MEASURES)
_PLOTTED_RESULTS = ("curve", "scaled_weights")  # retained only for the first data set

PathResults = dict[str, Array]  # arrays (R, L, ...) by name


class DatasetBatch(NamedTuple):
    """The data and split draws of R consecutive replications."""

    first_replication: int
    rows: Array  # (R, n, p + 1): the inputs, and then the response
    fold_draws: Array  # (R, repeats, n): uniform draws that assign rows to folds
    holdout_draws: Array  # (R, n): uniform draws that select the hold-out, if any


class CrossValidationSimulator:
    """Simulates blocks of data sets, and cross-validates each path on them."""

    def __init__(self, cell: Cell) -> None:
        self.task = create_fit_task(cell)
        self.split_size = get_split_size(cell)
        self.criteria = cell.settings["criteria"]
        self.population = create_population(cell, self.task.is_logistic)
        self.holdout_count = count_holdout_rows(cell)
        compute_lambda_range = partial(compute_population_lambda_range, self.population, self.task)
        self.get_search = cache(
            lambda method_group: create_search(method_group, cell, self.task, compute_lambda_range)
        )

    def __call__(
        self,
        block: Block,
        method_groups: Sequence[MethodGroup],
        get_call_results: Callable[[Method], CallResults],
    ) -> Iterator[BlockValues]:
        searches = [self.get_search(method_group) for method_group in method_groups]
        built_in_searches = [s for s in searches if not isinstance(s.regression, ImportedModel)]
        grids = [grid for search in built_in_searches for grid in search.grids]
        batches = self.iter_batches(block) if grids else ()
        batch_results = [self._evaluate_grids(grids, batch) for batch in batches]
        for search in searches:
            weight_paths = {}
            if search in built_in_searches:
                grid_results = {
                    grid: concatenate_batches([results[grid] for results in batch_results])
                    for grid in search.grids
                }
                if isinstance(search.regression, LinearRegressionMethod):
                    weight_paths = {g: r.pop("scaled_weights")[0] for g, r in grid_results.items()}
                path_results = search.concatenate_results([*grid_results.values()])
                failures = search.split_failure_masks(
                    protocol.build_failure_masks(search, path_results)
                )
            else:
                path_results = self._add_selection_measures(
                    packing.unpack_results(search.methods, get_call_results, self._build_layout())
                )
                failed = ~np.isfinite(path_results["cv_error"] + path_results["test_error"])
                failures = packing.collect_failure_masks(
                    search.keys, search.methods, get_call_results, failed
                )
            values = self._build_block_values(block, search, path_results, weight_paths)
            yield replace(values, failures=failures)

    def create_calls(self) -> CallSpec:
        """Return the `CallSpec` that cross-validates a user model on one data set."""

        def draw_datasets(block: Block) -> list[DatasetBatch]:
            return [
                DatasetBatch(batch.first_replication + r, *(array[r, None] for array in batch[1:]))
                for batch in self.iter_batches(block)
                for r in range(len(batch.rows))
            ]

        def fit_model(model: ImportedModel, batch: DatasetBatch) -> Array:
            grid = replace(self.get_search((model.method,)).grids[0], regression=model)
            return packing.pack_results(
                self._evaluate_grids([grid], batch)[grid], self._build_layout()
            )

        return CallSpec(draw_datasets, partial(create_model_call, run=fit_model))

    def iter_batches(self, block: Block) -> Iterator[DatasetBatch]:
        """Yield the data sets of `block` in batches of bounded size."""
        input_rng = block.create_rng()
        response_rng = block.create_rng("response")
        fold_rng = block.create_rng("folds")
        (n, p, k, repeats), holdout_rng = self.split_size, block.create_rng("holdout")
        feature_count = _TYPICAL_FEATURE_COUNT if self.task.is_univariate else p
        is_tall = n > p and not self.task.is_logistic
        batch_size = max(
            1, MAX_BATCH_ELEMENTS // (k * estimate_fit_elements(n, feature_count, k, is_tall))
        )
        for start in range(0, block.size, batch_size):
            count = min(batch_size, block.size - start)
            rows = self.population.draw_datasets(input_rng, response_rng, count)
            draws = (
                fold_rng.random((count, repeats, n)),
                holdout_rng.random((count, n if self.holdout_count else 0)),
            )
            yield DatasetBatch(block.start + start, rows, *draws)

    def _evaluate_grids(
        self, grids: Sequence[TuningGrid], batch: DatasetBatch
    ) -> dict[TuningGrid, PathResults]:
        """Evaluate `grids` on `batch`. Paths with equal features share training sets."""
        groups: dict[Basis | None, list[TuningGrid]] = {}
        for grid in grids:
            basis = None
            if self.task.is_univariate and isinstance(grid.regression, LinearRegressionMethod):
                basis = grid.regression.get_basis(grid.levels)
            groups.setdefault(basis, []).append(grid)
        return {
            grid: path_results
            for group in groups.values()
            for grid, path_results in self._evaluate_grid_group(group, batch)
        }

    def _evaluate_grid_group(
        self, grids: Sequence[TuningGrid], batch: DatasetBatch
    ) -> Iterator[tuple[TuningGrid, PathResults]]:
        task, k, first_grid = grids[0].adapt_task(self.task), self.split_size.fold_count, grids[0]
        rows = unshuffled_rows = batch.rows
        if task.is_univariate:
            x = first_grid.regression.build_features(
                self.population, rows[..., :-1], first_grid.levels
            )
            rows = unshuffled_rows = np.concatenate([x, rows[..., -1:]], axis=2)
        sizes, repeat_results = compute_fold_sizes(self.split_size.n, k), []
        for repeat in range(self.split_size.repeat_count):
            # Independently drawn rows are already in random order.
            if repeat or task.is_logistic or self.population.design is not None:
                order = compute_fold_order(
                    batch.fold_draws[:, repeat], k, rows[..., -1] if task.is_logistic else None
                )
                rows = rows[np.arange(len(rows))[:, None], order]
            splitter = FoldSplitter(rows, sizes, task.has_intercept, task.standardize)
            repeat_results.append(protocol.cross_validate(splitter, grids, task))
        for grid, grid_repeats in zip(grids, zip(*repeat_results, strict=True), strict=True):
            path_results = protocol.average_repeats(grid_repeats) | self._evaluate_full_fit(
                grid, splitter, task, batch.first_replication
            )
            if self.holdout_count:
                path_results |= protocol.compute_holdout_error(
                    unshuffled_rows, batch.holdout_draws, self.holdout_count, grid, task
                )
            yield (
                grid,
                path_results
                | {
                    name: path_results[name][:1].copy()
                    for name in _PLOTTED_RESULTS
                    if name in path_results
                },
            )

    def _evaluate_full_fit(
        self, grid: TuningGrid, splitter: FoldSplitter, task: FitTask, first_replication: int
    ) -> PathResults:
        population, regression, fit = self.population, grid.regression, None
        if isinstance(regression, PredictiveRegression):
            data = splitter.rows[..., :-1], splitter.rows[..., -1]
            is_sampled = population.has_exact_risk
            path_results = evaluate_on_population(
                regression, grid.levels, population, task, data, first_replication, is_sampled
            )
            if not isinstance(regression, ImportedModel):
                path_results.pop("coefficients", None)
        else:
            full_fit = protocol.fit_all_rows(splitter, grid, task)
            path_results = {**full_fit.measures, **self._compute_risks(grid, full_fit)}
            fit = full_fit.fitted
        if isinstance(population, UnivariatePopulation):
            path_results["curve"] = path_results["curve"][
                :1, :, population.select_plotted_indices()
            ]
        return path_results | compute_criteria(
            self.criteria, grid, splitter, task, path_results["train_error"], fit
        )

    def _compute_risks(self, grid: TuningGrid, full_fit: protocol.FullFit) -> PathResults:
        population, weight_paths = self.population, {"scaled_weights": full_fit.fitted.weights}
        if isinstance(population, MultivariatePopulation):
            nonzero_count, is_sparse = full_fit.measures["nonzero"], grid.regression.is_sparse
            selection_rates = (
                population.compute_selection_rates(full_fit.weights, nonzero_count)
                if is_sparse
                else {}
            )
            return (
                population.compute_linear_risks(full_fit.weights, full_fit.intercepts)
                | population.compute_relative_risk(full_fit.weights)
                | selection_rates
                | weight_paths
            )
        curves = full_fit.predict(
            grid.regression.build_features(population, population.test_inputs, grid.levels)
        )
        return (
            population.compute_prediction_risks(population.test_inputs[None], curves)
            | {"curve": curves}
            | weight_paths
        )

    def _build_layout(self) -> packing.PartShapes:
        rate_names = ["cv_error_rate", "test_error_rate"] if self.task.is_logistic else []
        holdout_names = ["holdout_error"] if self.holdout_count else []
        layout: dict[str, tuple[int, ...]] = dict.fromkeys(
            ["cv_error", "cv_se", "train_error", "test_error", *rate_names, *holdout_names], ()
        )
        if isinstance(self.population, UnivariatePopulation):
            return layout | {"curve": (len(self.population.select_plotted_indices()),)}
        if self.population.has_exact_risk:
            layout["half_test_error"] = ()
        return layout | {"coefficients": (self.task.p + 1,)}

    def _add_selection_measures(self, path_results: PathResults) -> PathResults:
        """Derive measures from a user model's coefficients, which are NaN if nonlinear."""
        if not isinstance(self.population, MultivariatePopulation):
            return path_results
        w = path_results.pop("coefficients")[..., 1:]
        return (
            path_results
            | {"nonzero": count_nonzero_weights(w)}
            | self.population.compute_relative_risk(w)
            | self.population.compute_selection_rates(w)
        )

    def _build_block_values(
        self,
        block: Block,
        search: Search,
        path_results: PathResults,
        weight_paths: Mapping[TuningGrid, Array],
    ) -> BlockValues:
        measures = {
            name: v for name, v in path_results.items() if name not in ("status", *_PLOTTED_RESULTS)
        }
        half_errors = measures.pop("half_test_error", None)
        selected_indices = selection.select_level_indices(search, measures)
        test_errors = measures["test_error"]
        rule_measures = {
            name: values for name, values in measures.items() if name in _RULE_MEASURES
        }
        # An untuned method also gets the measures of each rule, so that it can be the reference.
        measures |= selection.compute_selected_measures(search, rule_measures, selected_indices)
        if half_errors is None:
            min_errors = np.fmin.reduce(test_errors, axis=1)
        else:
            min_errors = estimate_min_error(test_errors, half_errors)
        for rule in selected_indices if search.settings else ():
            measures[get_regret_name(rule)] = measures[f"test_error_{rule}"] - min_errors
        coverage_margin = selection.take_selected(
            np.abs(path_results["cv_error"] - test_errors) - 1.96 * path_results["cv_se"],
            selected_indices["min"],
        )
        measures["cv_coverage"] = np.where(np.isnan(coverage_margin), np.nan, coverage_margin <= 0)
        accumulators = (
            {}
            if block.start
            else {
                "first": FirstValueAccumulator(
                    self._build_details(block, search, path_results, weight_paths, selected_indices)
                )
            }
        )
        return selection.build_block_values(search, measures, selected_indices, accumulators)

    def _build_details(
        self,
        block: Block,
        search: Search,
        path_results: PathResults,
        weight_paths: Mapping[TuningGrid, Array],
        selected_indices: Mapping[str, Array],
    ) -> dict[str, list[Any]]:
        """Return the detail tables that the figures show for the first data set."""
        population = self.population
        first_indices = {rule: index[0] for rule, index in selected_indices.items()}
        details = {"first_choices": [*selection.iter_first_selections(search, first_indices)]}
        for grid, weights in weight_paths.items():
            assert isinstance(grid.regression, LinearRegressionMethod)
            if self.task.is_univariate:
                names = grid.regression.get_basis(grid.levels).names
            else:
                names = [f"x{j + 1}" for j in range(self.task.p)]
            details.setdefault("paths", []).extend(
                selection.iter_coefficient_paths(grid, weights, names)
            )
        if isinstance(population, UnivariatePopulation):
            plotted_indices = population.select_plotted_indices()
            rows = next(self.iter_batches(block)).rows[0]
            x = population.to_x_values(population.test_inputs[plotted_indices])
            truth, curves = (
                selection.to_response_scale(v, self.task)
                for v in (population.test_truth, path_results["curve"])
            )
            details["chosen_curves"] = [
                *selection.iter_selected_curves(search, first_indices, x, curves[0])
            ]
            details["sample"] = [population.subsample_points(rows[:, :-1], rows[:, -1])]
            details["truth"] = [{"x": x, "truth": truth[plotted_indices]}]
        return details
