"""Simulation of P(y = 1 | x) = 1/(1 + exp(−f(x))), where by default f(x) = b + wᵀx."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from simstat.core.cell import Array, Block, Cell, Method, MethodGroup, RowKey
from simstat.core.kind import CallSpec
from simstat.core.rows import Row, attach_theory
from simstat.core.values import BlockValues, CallResults, Quantity
from simstat.inference.counts import FirstValueAccumulator
from simstat.inference.estimates import InferenceAccumulatorFactory
from simstat.methods.base import packing
from simstat.methods.base.assessment import evaluate_on_population
from simstat.methods.base.imported import ImportedModel, create_model_call
from simstat.methods.base.linear import LinearRegressionMethod
from simstat.methods.base.paths import FitPath, concatenate_batches
from simstat.methods.base.predictive import PredictiveRegression
from simstat.methods.base.registry import create_regression
from simstat.numerics.logistic.separation import FITTED, build_failure_masks, is_separated
from simstat.populations.factory import create_population
from simstat.populations.linear import LinearPopulation
from simstat.populations.multivariate import SELECTION_MEASURES, MultivariatePopulation
from simstat.studies.logistic import theory
from simstat.studies.logistic.fitting import FitBatch, resolve_path
from simstat.studies.logistic.measures import FIT_MEASURES, MEASURES
from simstat.studies.logistic.settings import compute_retention_limit, create_fit_task

VALUES_PER_SLICE = 64_000  # values of x per batch, to fit in the CPU cache
MAX_EXAMPLE_FITS, MAX_EXAMPLE_POINTS = 40, 200  # for the figures
_MEASURE_BY_RISK = {"test_error": "log_loss", "test_error_rate": "error_rate"}

PathResults = Mapping[str, Array]  # arrays of shape (R, L, ...) by name


class LogisticSimulator:
    """Fits and scores the method groups of one simulated cell, one block at a time."""

    def __init__(self, cell: Cell) -> None:
        population = create_population(cell, is_logistic=True)
        assert isinstance(population, MultivariatePopulation)
        self.task, self.population = create_fit_task(cell), population
        self.true_coefficients = None  # a nonlinear f has none
        if isinstance(population, LinearPopulation):
            self.true_coefficients = np.append(population.intercept, population.weights)
        self.term_names = ["intercept", *(f"x{j + 1}" for j in range(self.task.p))]
        self._fitted_slice = slice(0 if self.task.has_intercept else 1, None)
        self._get_path = cache(partial(resolve_path, cell))
        self._get_estimand_keys = cache(self._build_estimand_keys)
        self._layout = {"coefficients": (self.task.p + 1,), **dict.fromkeys(_MEASURE_BY_RISK, ())}

    def __call__(
        self,
        block: Block,
        method_groups: Sequence[MethodGroup],
        get_call_results: Callable[[Method], CallResults],
    ) -> Iterator[BlockValues]:
        paths = [self._get_path(method_group) for method_group in method_groups]
        fits_by_path, separation_mask = self._fit_built_in_paths(block, paths)
        example_data = (
            None if block.start else next(self.iter_dataset_slices(_create_example_block(block)))
        )
        for method_group, path in zip(method_groups, paths, strict=True):
            if isinstance(path.regression, ImportedModel):
                fit: PathResults = packing.unpack_results(
                    method_group, get_call_results, self._layout
                )
                failures = packing.collect_failure_masks(
                    path.keys, method_group, get_call_results, _find_failures(fit)
                )
            else:
                fit = fits_by_path[path]
                failure_masks = {path.regression.failure_reason: _find_failures(fit)}
                failures = path.split_failure_masks(
                    build_failure_masks(fit["status"]) if "status" in fit else failure_masks
                )
            figure_accumulators = (
                {
                    "figures": FirstValueAccumulator(
                        self._build_figure_details(path, fit, *example_data)
                    )
                }
                if example_data
                else {}
            )
            yield BlockValues(
                self._compute_quantities(path, fit, separation_mask), failures, figure_accumulators
            )

    def create_calls(self) -> CallSpec:
        """Return the hooks that fit user-defined models to this cell's data sets."""

        def draw_datasets(block: Block) -> list[tuple[int, tuple[Array, Array]]]:
            datasets = (
                data for x, y in self.iter_dataset_slices(block) for data in zip(x, y, strict=True)
            )
            return list(enumerate(datasets, block.start))

        def fit_model(model: ImportedModel, data: tuple[int, tuple[Array, Array]]) -> Array:
            replication_index, (x, y) = data
            single_batch = x[None], y[None]
            assessment = evaluate_on_population(
                model, [model.level], self.population, self.task, single_batch, replication_index
            )
            return packing.pack_results(assessment, self._layout)

        return CallSpec(draw_datasets, partial(create_model_call, run=fit_model))

    def _fit_built_in_paths(
        self, block: Block, paths: Sequence[FitPath]
    ) -> tuple[dict[FitPath, PathResults], Array]:
        """Return the results of the built-in `paths` and a mask of separated data sets."""
        slice_results: dict[FitPath, list[PathResults]] = {
            path: [] for path in paths if not isinstance(path.regression, ImportedModel)
        }
        separation_masks, replication_index = [], block.start
        for x, y in self.iter_dataset_slices(block):
            batch = FitBatch(x, y, self.task, paths)
            for path, path_results in slice_results.items():
                if isinstance(regression := path.regression, PredictiveRegression):
                    path_results.append(
                        evaluate_on_population(
                            regression,
                            path.levels,
                            self.population,
                            self.task,
                            (x, y),
                            replication_index,
                        )
                    )
                else:
                    path_results.append(_fit_linear_path(batch, path))
            separation_masks.append(is_separated(batch.mle.status))
            replication_index += len(y)
        return {
            path: concatenate_batches(path_results) for path, path_results in slice_results.items()
        }, np.concatenate(separation_masks)

    def iter_dataset_slices(self, block: Block) -> Iterator[tuple[Array, Array]]:
        """Yield the data sets of `block` in batches of `x` (R, n, p) and `y` (R, n)."""
        predictor_rng, label_rng = block.create_rng(), block.create_rng("classes")
        batch_size = max(1, VALUES_PER_SLICE // (self.task.n * self.task.p))
        for start in range(0, block.size, batch_size):
            yield self.population.draw_training_sets(
                predictor_rng, label_rng, min(batch_size, block.size - start)
            )

    def compute_risks(self, coefficients: Array) -> dict[str, Array]:
        """Return the log loss and error rate of `coefficients` (..., p + 1)."""
        risks = self.population.compute_linear_risks(coefficients[..., 1:], coefficients[..., 0])
        return {_MEASURE_BY_RISK[name]: values for name, values in risks.items()}

    def compute_bayes_risks(self) -> dict[str, Array]:
        """Return the log loss and error rate of the true model, each with one element."""
        if self.true_coefficients is not None:
            return self.compute_risks(self.true_coefficients[None])
        inputs, truth = self.population.test_inputs, self.population.test_truth
        risks = self.population.compute_prediction_risks(inputs[None], truth[None, None])
        return {_MEASURE_BY_RISK[name]: values[0] for name, values in risks.items()}

    @np.errstate(all="ignore")
    def _compute_quantities(
        self, path: FitPath, fit: PathResults, separation_mask: Array
    ) -> dict[str, Quantity]:
        truth, estimates, regression = self.true_coefficients, fit["coefficients"], path.regression
        may_have_coefficients = isinstance(regression, LinearRegressionMethod | ImportedModel)
        failure_mask = _find_failures(fit)
        quantities = {}
        measures = {
            "separation_rate": np.broadcast_to(separation_mask[:, None], failure_mask.shape),
            "failure_rate": failure_mask,
        }
        if may_have_coefficients and truth is not None:
            estimates_and_errors = estimates, fit.get("errors", np.full_like(estimates, np.nan))
            pairs = np.array(
                [
                    array[..., self._fitted_slice].reshape(len(array), -1).T
                    for array in estimates_and_errors
                ],
                order="C",
            )
            quantities["coefficients"] = Quantity(
                self._create_accumulator_factory,
                self._get_estimand_keys(path),
                pairs.swapaxes(0, 1),
            )
        if may_have_coefficients and truth is not None and (w := truth[1:]).any():
            measures["inflation"] = estimates[..., 1:] @ w / (w @ w)
        if isinstance(regression, LinearRegressionMethod):
            measures |= self.compute_risks(estimates)
            measures["iterations"] = np.where(failure_mask, np.nan, fit["iterations"])
        else:
            measures |= {name: fit[risk_name] for risk_name, name in _MEASURE_BY_RISK.items()}
        if regression.is_sparse or isinstance(regression, ImportedModel):
            measures |= self.population.compute_selection_rates(estimates[..., 1:])
        for name, values in measures.items():
            retained_count = (
                0
                if MEASURES[name].statistic.statistic_type == "rate"
                else compute_retention_limit(self.task.p)
            )
            quantities[name] = path.create_quantity(MEASURES[name], values, retained_count)
        return quantities

    def _build_estimand_keys(self, path: FitPath) -> list[RowKey]:
        return [
            {**key, "estimand": term}
            for key in path.keys
            for term in self.term_names[self._fitted_slice]
        ]

    def _create_accumulator_factory(
        self, cell: Cell, keys: Sequence[RowKey]
    ) -> _CoefficientAccumulatorFactory:
        measure_names = MEASURES.keys() - {measure.name for measure in FIT_MEASURES}
        assert self.true_coefficients is not None
        true_values = dict(zip(self.term_names, self.true_coefficients, strict=True))
        inference = InferenceAccumulatorFactory(
            cell, keys, measure_names, max_retained=compute_retention_limit(self.task.p)
        )
        return _CoefficientAccumulatorFactory(
            inference, np.array([[true_values[key["estimand"]]] for key in keys])
        )

    def _build_figure_details(
        self, path: FitPath, fit: PathResults, x: Array, y: Array
    ) -> dict[str, list[Any]]:
        """Return the first fits and the first data set as details for figures.

        The column `along` is the standardised true signal, or x1 if the signal is 0. A fit is
        `offset` + `slope` · `along` on the regression line of x on `along`.
        """
        population, p = self.population, self.task.p
        convergence = FitBatch(x, y, self.task, []).trace_convergence(path)
        if not isinstance(population, LinearPopulation):
            return {"convergence": convergence}
        predictors = population.predictors
        direction = population.weights if population.signal_variance else np.eye(1, p)[0]
        direction = direction / predictors.compute_variance(direction) ** 0.5
        conditional_mean = predictors.multiply_by_covariance(direction)

        def build_fit_columns(fits: Array) -> dict[str, Array]:
            plane_columns = {"w1": fits[:, 1], "w2": fits[:, 2]} if p == 2 else {}
            return {
                "fit": np.arange(len(fits)),
                "b": fits[:, 0],
                "offset": fits[:, 0] + predictors.mean * fits[:, 1:].sum(axis=1),
                "slope": fits[:, 1:] @ conditional_mean,
                **plane_columns,
            }

        example_x = x[0, :MAX_EXAMPLE_POINTS].copy()
        example_y = y[0, :MAX_EXAMPLE_POINTS].astype(float)
        example_fits = fit["coefficients"][:MAX_EXAMPLE_FITS].swapaxes(0, 1).copy()
        plane_columns = {"x1": example_x[:, 0], "x2": example_x[:, 1]} if p == 2 else {}
        return {
            "fits": [
                {**key, **build_fit_columns(fits)}
                for key, fits in zip(path.keys, example_fits, strict=True)
            ],
            "truth": [build_fit_columns(np.append(population.intercept, population.weights)[None])],
            "points": [
                {
                    "along": (example_x - predictors.mean) @ direction,
                    "y": example_y,
                    **plane_columns,
                }
            ],
            "convergence": convergence,
        }


class _CoefficientAccumulatorFactory:
    """Accumulates estimates and standard errors, (K, 2, R), against `true_values`."""

    def __init__(self, inference: InferenceAccumulatorFactory, true_values: Array) -> None:
        self.inference, self.true_values = inference, true_values

    def accumulate(self, block: Block, values: Array) -> Any:
        return self.inference.accumulate(
            block, self.true_values, estimate=values[:, 0], se=values[:, 1]
        )


def _find_failures(fit: PathResults) -> Array:
    return fit["status"] != FITTED if "status" in fit else ~np.isfinite(fit["test_error"])


def _create_example_block(block: Block) -> Block:
    return Block(block.cell, 0, min(block.size, MAX_EXAMPLE_FITS))


def _fit_linear_path(batch: FitBatch, path: FitPath) -> PathResults:
    fits = zip(batch.fit_path(path), path.levels, strict=True)
    restored = [
        batch.restore_scale(fit, batch.get_ridge_lambda(path, level)) for fit, level in fits
    ]
    stacked_fields = (np.stack(field, axis=1) for field in zip(*restored, strict=True))
    return dict(
        zip(("coefficients", "errors", "status", "iterations"), stacked_fields, strict=True)
    )


def finalise_rows(cell: Cell, rows: Sequence[Row]) -> list[Row]:
    """Return `rows` with their exact values, followed by the risks of the true model.

    Rows about coefficients are dropped for methods that are not linear.
    """
    regressions = {repr(method.key): create_regression(method) for method in cell.methods}

    def compute_exact_value(key: RowKey, measure: str) -> Any:
        regression = regressions[
            repr({name: value for name, value in key.items() if name != "estimand"})
        ]
        return theory.compute_exact_value(cell.settings, regression, key.get("estimand"), measure)

    # The true model's risks are lower bounds, not expectations, so they are separate rows instead
    # of `theory` values.
    simulator, replication_count = LogisticSimulator(cell), rows[0].replications + rows[0].failures
    bayes_rows = [
        Row(
            method.key,
            f"bayes_{name}",
            float(risk),
            0.0,
            float(risk),
            float(risk),
            replication_count,
        )
        for name, (risk,) in simulator.compute_bayes_risks().items()
        for method in cell.methods
    ]
    representative_rows = [row for row in rows if row.key.get("estimand") in (None, "x1")]
    nonlinear_methods = {
        method
        for measure in ("bias", "false_discovery_rate")
        for method in packing.find_nonlinear_methods(representative_rows, measure, "log_loss")
    }
    retained_rows = [
        row
        for row in rows
        if not (_is_coefficient_row(row) and packing.involves_methods(row, nonlinear_methods))
    ]
    return [*attach_theory(retained_rows, compute_exact_value), *bayes_rows]


def _is_coefficient_row(row: Row) -> bool:
    return "estimand" in row.key or row.measure in ("inflation", *SELECTION_MEASURES)
