"""One fit of each method to a user's table."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from math import ceil
from typing import Any, NamedTuple

import numpy as np

from simstat.core.cell import Array, Block, Cell, Method, MethodGroup
from simstat.core.kind import CallSpec
from simstat.core.rows import tabulate_measures
from simstat.core.values import BlockValues, CallResults
from simstat.data.dataset import Dataset, Design
from simstat.inference.counts import FirstValueAccumulator
from simstat.inference.measure import Measure
from simstat.methods.base import packing
from simstat.methods.base.imported import ImportedModel, create_model_call
from simstat.methods.base.paths import FitPath
from simstat.methods.base.predictive import PredictiveRegression
from simstat.methods.base.regression import Levels
from simstat.methods.base.table_designs import TableDesigns
from simstat.numerics.logistic.loss import compute_log_loss, compute_zero_one_loss
from simstat.numerics.logistic.separation import FITTED, build_failure_masks, is_separated
from simstat.studies.logistic.fitting import FitBatch, resolve_path
from simstat.studies.logistic.settings import create_fit_task
from simstat.studies.logistic.standard_errors import compute_coefficients

MAX_PLOTTED_POINTS, BIN_COUNT = 600, 10  # for the figures


class TableFit(NamedTuple):
    """One method's fit to the table."""

    eta: Array  # the log-odds of every row; NaN if the fit failed
    coefficients: tuple[Array, Array] | None  # estimates and standard errors, of a linear fit
    iteration_count: float | None = None


class TableFitSimulator:
    """Fits and scores the method groups of one cell on a user's table."""

    def __init__(self, cell: Cell, data: Dataset) -> None:
        self.data, self.task, self.designs = data, create_fit_task(cell), TableDesigns(cell, data)
        self.train_indices, test_indices = self.designs.train_indices, self.designs.test_indices
        # The indices of the rows that are scored, by the prefix of their measure names.
        if len(test_indices):
            self.indices_by_prefix = {"": test_indices, "train_": self.train_indices}
        elif len(self.train_indices) < len(data.y):  # the held-out rows contain only one class
            self.indices_by_prefix = {"train_": self.train_indices}
        else:
            self.indices_by_prefix = {"": self.train_indices}
        self.group_codes = None if data.fold_codes is None else data.fold_codes[self.train_indices]
        self._fitted_slice = slice(0 if self.task.has_intercept else 1, None)
        self._layout = {"eta": (len(data.y),), "coefficients": (self.task.p + 1,)}

    def __call__(
        self,
        block: Block,
        method_groups: Sequence[MethodGroup],
        get_call_results: Callable[[Method], CallResults],
    ) -> Iterator[BlockValues]:
        paths = [resolve_path(block.cell, method_group) for method_group in method_groups]

        @cache
        def get_batch(design: Design) -> FitBatch:
            train_x = (
                design.x
                if len(self.train_indices) == len(design.x)
                else design.x[self.train_indices]
            )
            return FitBatch(train_x[None], self.data.y[self.train_indices][None], self.task, paths)

        has_separation = is_separated(get_batch(self.designs.stable_design).mle.status)[0]
        for method_group, path in zip(method_groups, paths, strict=True):
            design = self.designs.select_design(path)
            if isinstance(path.regression, ImportedModel):
                predictions = packing.unpack_results(method_group, get_call_results, self._layout)
                failures = packing.collect_failure_masks(
                    path.keys, method_group, get_call_results, _find_failures(predictions)
                )
            elif isinstance(path.regression, PredictiveRegression):
                predictions = self._fit_and_predict(path.regression, path.levels)
                failures = path.split_failure_masks(
                    {path.regression.failure_reason: _find_failures(predictions)}
                )
            else:
                yield self._score_linear_path(path, design, get_batch(design), has_separation)
                continue
            pairs = zip(predictions["eta"][0], predictions["coefficients"][0], strict=True)
            fits = [_create_table_fit(design, eta, coefficients) for eta, coefficients in pairs]
            yield replace(self._build_values(path, fits, has_separation), failures=failures)

    def create_calls(self) -> CallSpec:
        """Return the hooks that fit user-defined models to the table."""

        def fit_model(model: ImportedModel, data: None) -> Array:
            return packing.pack_results(self._fit_and_predict(model, [model.level]), self._layout)

        return CallSpec(lambda block: [None], partial(create_model_call, run=fit_model))

    def _fit_and_predict(
        self, regression: PredictiveRegression, levels: Levels
    ) -> dict[str, Array]:
        x, y = self.designs.centred_design.x[None], self.data.y[None]
        training_data = x[:, self.train_indices], y[:, self.train_indices]
        _, eta, coefficients = regression.predict_with_coefficients(
            self.task, *training_data, x, levels
        )
        return {"eta": eta, "coefficients": coefficients}

    def _score_linear_path(
        self, path: FitPath, design: Design, batch: FitBatch, has_separation: bool
    ) -> BlockValues:
        z, table_fits = batch.scaling.transform_rows(design.x)[0], []  # avoids cancellation
        fits = list(batch.fit_path(path))
        for level, fit in zip(path.levels, fits, strict=True):
            eta = z @ fit.coefficients[0, 1:] + fit.coefficients[0, 0]
            iteration_count = fit.iteration_counts[0] if fit.status[0] == FITTED else np.nan
            coefficients = compute_coefficients(
                design, batch, fit, batch.get_ridge_lambda(path, level), self.group_codes
            )
            table_fits.append(TableFit(eta, coefficients, iteration_count))
        status = np.stack([fit.status for fit in fits], axis=1)
        values = self._build_values(path, table_fits, has_separation, batch.trace_convergence(path))
        return replace(values, failures=path.split_failure_masks(build_failure_masks(status)))

    def _build_values(
        self,
        path: FitPath,
        fits: Sequence[TableFit],
        has_separation: bool,
        convergence: Sequence[Any] = (),
    ) -> BlockValues:
        y = self.data.y
        term_names = ["intercept", *self.designs.centred_design.names][self._fitted_slice]
        values_by_measure: dict[str, list[Any]] = defaultdict(list)
        details = defaultdict(list, self._build_table_details() | {"convergence": [*convergence]})
        for key, (eta, coefficients, iteration_count) in zip(path.keys, fits, strict=True):
            has_failed = not np.isfinite(eta).all()
            values_by_measure["separation_rate"].append(has_separation)
            values_by_measure["failure_rate"].append(has_failed)
            if iteration_count is not None:
                values_by_measure["iterations"].append(iteration_count)
            for prefix, indices in self.indices_by_prefix.items():
                values_by_measure[f"{prefix}log_loss"].append(
                    compute_log_loss(eta[indices], y[indices]).mean()
                )
                values_by_measure[f"{prefix}error_rate"].append(
                    compute_zero_one_loss(eta[indices], y[indices]).mean()
                )
            if coefficients:
                estimate, se = (array[self._fitted_slice] for array in coefficients)
                details["coefficients"].append(
                    {**key, "term": term_names, "estimate": estimate, "se": se}
                )
            if not has_failed:
                details["bins"].append(
                    {
                        **key,
                        **_compute_calibration_bins(eta[self.train_indices], y[self.train_indices]),
                    }
                )
        quantities = {
            name: path.create_quantity(Measure(name, name), np.array([values], float), 1)
            for name, values in values_by_measure.items()
        }
        return BlockValues(
            quantities, accumulators={"figures": FirstValueAccumulator(dict(details))}
        )

    def _build_table_details(self) -> dict[str, list[Any]]:
        data = self.data
        plotted_indices = self.train_indices[:: ceil(len(self.train_indices) / MAX_PLOTTED_POINTS)]
        predictor_columns = (
            {f"x{j + 1}": x for j, x in enumerate(data.x[plotted_indices].T)}
            if len(data.names) <= 2
            else {}
        )
        terms = data.list_terms(self.designs.degree)
        term_names = ["intercept", *(term.name for term in terms)]
        term_sds = [
            np.nan,
            *(np.std(data.x[self.train_indices, term.column] ** term.power) for term in terms),
        ]
        is_indicator = [False, *(np.isin(data.x[:, term.column], (0, 1)).all() for term in terms)]
        df = np.inf if self.group_codes is None else len(np.unique(self.group_codes)) - 1
        columns: dict[str, list[Any]] = {
            "term": term_names,
            "term_sd": term_sds,
            "indicator": is_indicator,
            "df": [df] * len(term_names),  # of the t distribution of estimate / se
        }
        is_majority = data.y == (data.y[self.train_indices].mean() > 0.5)
        constant_errors = {
            f"{prefix}error_rate": 1 - is_majority[indices].mean()
            for prefix, indices in self.indices_by_prefix.items()
        }
        return {
            "constant_fit": tabulate_measures(constant_errors),
            "points": [{"y": data.y[plotted_indices], **predictor_columns}],
            "terms": [{name: values[self._fitted_slice] for name, values in columns.items()}],
        }


def _find_failures(predictions: Mapping[str, Array]) -> Array:
    return ~np.isfinite(predictions["eta"].sum(axis=2))


def _create_table_fit(design: Design, eta: Array, coefficients: Array) -> TableFit:
    if not np.isfinite(coefficients).all():
        return TableFit(eta, None)
    estimates = (
        coefficients if design.power_transform is None else design.power_transform @ coefficients
    )
    return TableFit(eta, (estimates, np.full_like(estimates, np.nan)))


def _compute_calibration_bins(eta: Array, y: Array) -> dict[str, Array]:
    """Return the mean of `eta` and of `y` in quantile bins of `eta`. Ties share a bin."""
    edges = np.quantile(eta, np.arange(1, BIN_COUNT) / BIN_COUNT, method="lower")
    _, bin_indices, bin_sizes = np.unique(
        np.searchsorted(edges, eta), return_inverse=True, return_counts=True
    )
    return {
        "along": np.bincount(bin_indices, eta) / bin_sizes,
        "y": np.bincount(bin_indices, y) / bin_sizes,
    }
