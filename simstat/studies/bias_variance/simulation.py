"""Simulation of `kind: bias_variance`.

All models are fitted to the same training sets, and scored against the true function f and
against test responses with independent noise.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial

import numpy as np

from simstat.core.cell import Array, Block, Cell, Method, MethodGroup
from simstat.core.kind import CallSpec, Kind
from simstat.core.rows import Accumulators, CellSummary, Row
from simstat.core.values import BlockValues, CallResults, Quantity
from simstat.inference.counts import FirstValueAccumulator
from simstat.inference.curves import CurveAccumulatorFactory, ErrorCurve, FunctionSpace
from simstat.inference.series import SeriesAccumulatorFactory
from simstat.methods.base import packing
from simstat.methods.base.imported import ImportedModel, create_model_call
from simstat.methods.base.loading import load_source
from simstat.methods.base.paths import FitPath, create_path, get_path_key
from simstat.methods.base.regression import Fitter, Prediction
from simstat.populations.factory import create_population
from simstat.populations.multivariate import MultivariatePopulation
from simstat.studies.bias_variance.classification import ClassificationSimulator
from simstat.studies.bias_variance.classification_summary import summarise_classification
from simstat.studies.bias_variance.measures import MEASURES
from simstat.studies.bias_variance.settings import create_fit_task
from simstat.studies.bias_variance.summary import EXAMPLE_FIT_COUNT, summarise_regression

_TEST_ERROR_SERIES = partial(
    SeriesAccumulatorFactory, measures=[MEASURES["test_error"], MEASURES["median_test_error"]]
)


class BiasVarianceSimulator:
    """Fits and scores the method groups of one cell, one block at a time."""

    def __init__(self, cell: Cell) -> None:
        self.population, self.task = create_population(cell), create_fit_task(cell)
        self._layout = {"values": (len(self.population.test_truth),), "train_error": ()}
        self._prepare_path_cached = cache(self._prepare_path)

    def __call__(
        self,
        block: Block,
        method_groups: Sequence[MethodGroup],
        get_call_results: Callable[[Method], CallResults],
    ) -> Iterator[BlockValues]:
        x, y = self._draw_training_sets(block)
        noise = self.population.draw_noise(
            block.create_rng("test"), block.size, self.population.test_inputs
        )
        sample_accumulators = (
            {} if block.start else {"sample": FirstValueAccumulator((x[0].copy(), y[0].copy()))}
        )
        for method_group in method_groups:
            path, fitter, space = self._prepare_path_cached(method_group)
            if fitter:
                quantities, example_fits = self._score_fits(
                    block, path, space, fitter.fit(x, y), noise
                )
                failures = path.split_failure_masks(
                    {packing.NOT_FINITE_REASON: _find_failures(quantities)}
                )
            else:
                result_arrays = packing.unpack_results(
                    method_group, get_call_results, self._layout
                ).values()
                predictions = map(
                    Prediction, *(array.swapaxes(0, 1) for array in result_arrays), strict=True
                )
                quantities, example_fits = self._score_fits(block, path, space, predictions, noise)
                failures = packing.collect_failure_masks(
                    path.keys, method_group, get_call_results, _find_failures(quantities)
                )
            yield BlockValues(
                quantities,
                failures,
                {**sample_accumulators, "fits": FirstValueAccumulator(example_fits)}
                if sample_accumulators
                else {},
            )

    def create_calls(self) -> CallSpec:
        """Return the hooks that fit user-defined models to this cell's data sets."""

        def draw_datasets(block: Block) -> list[tuple[Array, Array]]:
            x, y = self._draw_training_sets(block)
            return list(zip(np.broadcast_to(x, (len(y), *x.shape[1:])), y, strict=True))

        def fit_model(model: ImportedModel, data: tuple[Array, Array]) -> Array:
            fitter = model.create_fitter(self.population, self.task, [model.level])
            (fit,) = fitter.fit(data[0][None], data[1][None])
            return packing.pack_results(vars(fit), self._layout)

        return CallSpec(draw_datasets, partial(create_model_call, run=fit_model))

    def _draw_training_sets(self, block: Block) -> tuple[Array, Array]:
        return self.population.draw_training_sets(rng := block.create_rng(), rng, block.size)

    def _prepare_path(
        self, method_group: MethodGroup
    ) -> tuple[FitPath, Fitter | None, FunctionSpace]:
        path, population = create_path(method_group), self.population
        if isinstance(path.regression, ImportedModel):
            return path, None, FunctionSpace(population.test_truth)
        fitter = path.regression.create_fitter(population, self.task, path.levels)
        return path, fitter, FunctionSpace(population.test_truth, fitter.basis)

    @np.errstate(all="ignore")
    def _score_fits(
        self,
        block: Block,
        path: FitPath,
        space: FunctionSpace,
        fits: Iterator[Prediction],
        noise: Array,
    ) -> tuple[dict[str, Quantity], list[Array]]:
        """Return the quantities of `fits` and, in the first block, example fits by level.

        Σ (prediction − f − ε)² over the test points is expanded in the coordinates of
        `space`.
        """
        noise_coordinates = space.to_coordinates(noise)
        noise_residual_product = noise @ space.approximation_error
        noise_sum_of_squares = np.vecdot(noise, noise)
        approximation_error = space.approximation_error @ space.approximation_error
        values_by_measure: dict[str, list[Array]] = defaultdict(list)
        curves, example_fits = [], []
        for fit in fits:
            errors = fit.values - space.truth_coordinates
            noise_terms = noise_sum_of_squares - 2 * (
                np.einsum("ri,ri->r", errors, noise_coordinates) + noise_residual_product
            )
            test_error = (
                np.einsum("ri,ri->r", errors, errors) + approximation_error + noise_terms
            ) / space.point_count
            gap = noise_terms / space.point_count - self.population.noise_rms**2
            level_values = {
                "test_error": test_error,
                "train_error": fit.train_error,
                "decomposition_gap": gap,
            }
            if isinstance(self.population, MultivariatePopulation) and fit.weights is not None:
                level_values |= self.population.compute_relative_risk(fit.weights)
                if path.regression.is_sparse:
                    level_values |= self.population.compute_selection_rates(fit.weights)
            if (failure_mask := ~np.isfinite(test_error + fit.train_error)).any():
                errors[failure_mask] = np.nan
                level_values = {
                    name: np.where(failure_mask, np.nan, values)
                    for name, values in level_values.items()
                }
            for name, values in level_values.items():
                values_by_measure[name].append(values)
            curves.append(ErrorCurve.from_errors(block, space, errors))
            if block.start == 0:
                example_fits.append(space.to_values(fit.values[:EXAMPLE_FIT_COUNT]).copy())
        quantities = {
            "curves": Quantity(CurveAccumulatorFactory, path.keys, curves),
            "noise": path.create_quantity(
                MEASURES["noise"], noise_sum_of_squares / space.point_count
            ),
            "test_error": Quantity(
                _TEST_ERROR_SERIES, path.keys, np.array(values_by_measure.pop("test_error"))
            ),
            **{
                name: path.create_quantity(MEASURES[name], np.array(values).T)
                for name, values in values_by_measure.items()
            },
        }
        return quantities, example_fits


def _find_failures(quantities: Mapping[str, Quantity]) -> Array:
    return np.isnan(quantities["test_error"].values).T


def create_simulator(cell: Cell, content: None) -> BiasVarianceSimulator | ClassificationSimulator:
    """Return the simulator for the `model` of `cell`."""
    is_logistic = cell.settings["model"] == "logistic"
    return ClassificationSimulator(cell) if is_logistic else BiasVarianceSimulator(cell)


def summarise_cell(
    cell: Cell, content: None, outcomes: Mapping[MethodGroup, Accumulators], rows: Sequence[Row]
) -> CellSummary:
    """Return the summary for the `model` of `cell`."""
    is_logistic = cell.settings["model"] == "logistic"
    return (summarise_classification if is_logistic else summarise_regression)(cell, outcomes, rows)


KIND = Kind(
    create_simulator,
    summarise_cell,
    load_source,
    get_path_key,
    lambda cell, content: create_simulator(cell, content).create_calls(),
)
