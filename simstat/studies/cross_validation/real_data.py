"""Cross-validation of a user's table. A replication is one random split into folds.

The test rows are split off once. Levels are selected by the CV error averaged over all
splits, and test errors are reported only for the selected fits.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import NamedTuple

import numpy as np

from simstat.core.cell import Array, Block, Cell, Method, MethodGroup
from simstat.core.kind import CallSpec
from simstat.core.rows import TableParts
from simstat.core.values import BlockValues, CallResults
from simstat.data.dataset import Dataset, Design
from simstat.data.groups import get_group_strata
from simstat.inference.counts import FirstValueAccumulator
from simstat.methods.base import packing
from simstat.methods.base.assessment import compute_prediction_losses
from simstat.methods.base.auto_grid import LambdaRange
from simstat.methods.base.imported import ImportedModel, create_model_call
from simstat.methods.base.paths import FitPath, merge_details
from simstat.methods.base.predictive import PredictiveRegression
from simstat.methods.base.table_designs import TableDesigns
from simstat.numerics.folds import compute_fold_order, compute_fold_sizes, split_holdout
from simstat.numerics.scoring import FittedPaths, compute_mean_losses
from simstat.numerics.splits import FoldSplitter, HeldOutSets
from simstat.populations.univariate import MAX_PLOTTED_POINTS
from simstat.studies.cross_validation import protocol, selection
from simstat.studies.cross_validation.coefficients import GroupedRows, iter_coefficient_records
from simstat.studies.cross_validation.criteria import compute_criteria
from simstat.studies.cross_validation.grid import (
    TuningGrid,
    compute_sample_lambda_range,
)
from simstat.studies.cross_validation.search import create_search
from simstat.studies.cross_validation.settings import (
    TEST_FRACTION,
    count_holdout,
    count_holdout_rows,
    create_fit_task,
    get_split_size,
)

_MAX_PLOTTED_ROWS = 600


class TableRefit(NamedTuple):
    """A path fitted to all training rows, which does not depend on the split."""

    results: Mapping[str, Array]  # (L,) by measure, and with one predictor the `curve` (L, m)
    details: Mapping[str, TableParts]


class _FullFitResults(NamedTuple):
    """The results of a fit to all training rows, for a linear or predictive method."""

    measures: dict[str, Array]
    test_losses: Array | None  # the losses on the test rows, if there are any
    curve: Array
    fit: FittedPaths | None = None
    details: Mapping[str, TableParts] = {}


class TableCrossValidator:
    """Cross-validates each path on a table, with one random split per block."""

    def __init__(self, cell: Cell, data: Dataset) -> None:
        self.cell = cell
        self.data = data
        self.task = create_fit_task(cell)
        self.fold_count = get_split_size(cell).fold_count
        self.designs = TableDesigns(cell, data, TEST_FRACTION)
        self.holdout_count = count_holdout_rows(cell)
        self.train_indices = self.designs.train_indices
        self.test_indices = self.designs.test_indices
        self._get_design_lambda_range = cache(
            lambda design: compute_sample_lambda_range(
                design.x[self.train_indices], data.y[self.train_indices], self.task
            )
        )
        self.get_search = cache(
            lambda group: create_search(group, cell, self.task, self._get_lambda_range)
        )
        self.curve_points = select_curve_points(data, self.train_indices, self.designs.degree)

    def __call__(
        self,
        block: Block,
        method_groups: Sequence[MethodGroup],
        get_call_results: Callable[[Method], CallResults],
    ) -> Iterator[BlockValues]:
        searches = [self.get_search(method_group) for method_group in method_groups]
        built_in_searches = [s for s in searches if not isinstance(s.regression, ImportedModel)]
        grid_results = self._evaluate_grids([g for s in built_in_searches for g in s.grids], block)
        for search in searches:
            if search in built_in_searches:
                cv_results = search.concatenate_results([grid_results[g][0] for g in search.grids])
                refits = [refit for grid in search.grids if (refit := grid_results[grid][1])]
                failures = search.split_failure_masks(
                    protocol.build_failure_masks(search, cv_results)
                )
            else:
                cv_results = packing.unpack_results(
                    search.methods, get_call_results, self._build_layout()
                )
                refit_results = {m: v[0] for m, v in cv_results.items() if not m.startswith("cv")}
                refits = [TableRefit(refit_results, {})]
                failed = ~np.isfinite(cv_results["cv_error"])
                failures = packing.collect_failure_masks(
                    search.keys, search.methods, get_call_results, failed
                )
            measures = {name: v for name, v in cv_results.items() if name.startswith("cv")}
            accumulators = {}
            if not block.start:
                refit = TableRefit(
                    search.concatenate_results([refit.results for refit in refits], level_axis=0),
                    merge_details((refit.details for refit in refits), shared_names=()),
                )
                accumulators["full_fit"] = FirstValueAccumulator((search, refit))
                accumulators["plot_data"] = FirstValueAccumulator(self._get_plot_data())
                accumulators["constant_error"] = FirstValueAccumulator(
                    self._compute_constant_error()
                )
            selected_indices = selection.select_level_indices(search, measures)
            values = selection.build_block_values(search, measures, selected_indices, accumulators)
            yield replace(values, failures=failures)

    def _compute_constant_error(self) -> float:
        """Return the leave-one-out error of predicting the mean of the training responses."""
        y = self.data.y[self.train_indices]
        if not self.task.is_logistic:
            return float((y - y[0]).var() * (len(y) / (len(y) - 1)) ** 2)
        class_sizes = np.where(y == 1, y.sum(), len(y) - y.sum())
        return float(-np.log(np.maximum(class_sizes - 1, 0.5) / (len(y) - 1)).mean())

    def create_calls(self) -> CallSpec:
        """Return the `CallSpec` that cross-validates a user model on one split."""

        def fit_model(model: ImportedModel, replication: int) -> Array:
            grid = replace(self.get_search((model.method,)).grids[0], regression=model)
            block = Block(self.cell, replication, 1)
            cv_results, full_fit = self._evaluate_grids([grid], block)[grid]
            return packing.pack_results(
                {**cv_results, **(full_fit.results if full_fit else {})}, self._build_layout()
            )

        return CallSpec(lambda block: [block.start], partial(create_model_call, run=fit_model))

    def _build_layout(self) -> packing.PartShapes:
        error_names = ["cv_error", "test_error"] if len(self.test_indices) else ["cv_error"]
        rate_names = [f"{name}_rate" for name in error_names] if self.task.is_logistic else []
        holdout_names = ["holdout_error"] if self.holdout_count else []
        curve_layout = {"curve": self.curve_points.x.shape} if self.curve_points else {}
        return {
            **dict.fromkeys(
                [*error_names, *rate_names, "cv_se", "train_error", *holdout_names], ()
            ),
            **curve_layout,
        }

    def _evaluate_grids(
        self, grids: Sequence[TuningGrid], block: Block
    ) -> dict[TuningGrid, tuple[dict[str, Array], TableRefit | None]]:
        (order, sizes), task, results = self._assign_folds(block), self.task, {}
        for design in dict.fromkeys(map(self.designs.select_design, grids)):
            design_grids = [grid for grid in grids if self.designs.select_design(grid) is design]
            splitter = FoldSplitter(
                self._gather_rows(design, order), sizes, task.has_intercept, task.standardize
            )
            for grid, scores in zip(
                design_grids, protocol.cross_validate(splitter, design_grids, task), strict=True
            ):
                results[grid] = (
                    scores,
                    None if block.start else self._evaluate_full_fit(splitter, grid, design),
                )
        return results

    def _get_plot_data(self) -> tuple[Array, dict[str, Array]] | None:
        """Return the x values of the plotted curves, and a subsample of the training rows."""
        row_indices = self.train_indices[:: math.ceil(len(self.train_indices) / _MAX_PLOTTED_ROWS)]
        return self.curve_points and (
            self.curve_points.x,
            {"x": self.data.x[row_indices, 0], "y": self.data.y[row_indices]},
        )

    def _get_lambda_range(self, path: FitPath) -> LambdaRange:
        return self._get_design_lambda_range(self.designs.centred_design)

    def _assign_folds(self, block: Block) -> tuple[Array, Array]:
        """Return the training row indices sorted by fold, and the fold sizes."""
        train_indices, data = self.train_indices, self.data
        if data.fold_codes is not None:
            folds, strata = self._training_groups
            if self.fold_count < len(strata):
                order = compute_fold_order(
                    block.create_rng("folds").random(len(strata)), self.fold_count, strata
                )
                fold_indices = np.repeat(
                    np.arange(self.fold_count), compute_fold_sizes(len(strata), self.fold_count)
                )
                folds = fold_indices[np.argsort(order)][folds]
            return train_indices[np.argsort(folds, kind="stable")], np.unique(
                folds, return_counts=True
            )[1]
        if self.fold_count < len(train_indices):
            classes = data.y[train_indices] if data.classes else None
            train_indices = train_indices[
                compute_fold_order(
                    block.create_rng("folds").random(len(train_indices)), self.fold_count, classes
                )
            ]
        return train_indices, compute_fold_sizes(len(train_indices), self.fold_count)

    @cached_property
    def _training_groups(self) -> tuple[Array, Array]:
        """Each training row's index among the training groups, and each such group's stratum."""
        assert self.data.fold_codes is not None
        groups, group_indices = np.unique(
            self.data.fold_codes[self.train_indices], return_inverse=True
        )
        return group_indices, get_group_strata(self.data.count_group_rows()[groups])

    def _split_holdout(self) -> tuple[Array, Array]:
        """Return the indices of the training rows to fit, and of those to hold out."""
        train_indices, rng = self.train_indices, self.cell.create_rng("holdout")
        if self.data.fold_codes is None:
            classes = self.data.y[train_indices] if self.data.classes else None
            fit_indices, holdout_indices = split_holdout(
                rng.random(len(train_indices)), self.holdout_count, classes
            )
            return train_indices[fit_indices], train_indices[holdout_indices]
        group_indices, strata = self._training_groups
        holdout_count = count_holdout(self.cell, len(strata))
        _, holdout_groups = split_holdout(rng.random(len(strata)), holdout_count, strata)
        is_held_out = np.isin(group_indices, holdout_groups)
        return train_indices[~is_held_out], train_indices[is_held_out]

    def _gather_rows(self, design: Design, row_indices: Array) -> Array:
        rows, chunk_size = np.empty((1, len(row_indices), len(design.names) + 1)), 4096
        # In chunks, to avoid copying the table.
        for start in range(0, len(row_indices), chunk_size):
            rows[0, start : start + chunk_size, :-1] = design.x[
                row_indices[start : start + chunk_size]
            ]
        rows[0, :, -1] = self.data.y[row_indices]
        return rows

    def _evaluate_full_fit(
        self, splitter: FoldSplitter, grid: TuningGrid, design: Design
    ) -> TableRefit:
        task, requested_criteria = self.task, self.cell.settings["criteria"]
        fit_full_data = (
            self._fit_predictive
            if isinstance(grid.regression, PredictiveRegression)
            else self._fit_linear
        )
        measures, test_losses, curve, fit, details = fit_full_data(splitter, grid, design)
        measures |= compute_criteria(
            requested_criteria, grid, splitter, task, measures["train_error"], fit
        )
        if self.holdout_count:
            train_rows, holdout_rows = (
                self._gather_rows(design, row_indices) for row_indices in self._split_holdout()
            )
            measures["holdout_error"] = protocol.compute_held_out_losses(
                train_rows, holdout_rows, grid, task
            )[:, 0]
        if test_losses is not None:
            measures |= zip(
                ("test_error", "test_error_rate"), test_losses.swapaxes(0, 1), strict=False
            )
        if self.curve_points:
            measures["curve"] = curve
        return TableRefit({name: values[0] for name, values in measures.items()}, details)

    def _fit_predictive(
        self, splitter: FoldSplitter, grid: TuningGrid, design: Design
    ) -> _FullFitResults:
        assert isinstance(grid.regression, PredictiveRegression)
        task, test_rows = self.task, self._gather_rows(design, self.test_indices)
        x, y = splitter.rows[..., :-1], splitter.rows[..., -1]
        x_new = np.hstack([x, test_rows[..., :-1], self._get_curve_features(design)[None]])
        predictions = grid.regression.predict(task, x, y, x_new, grid.levels)
        fitted, test_predictions, curve = np.split(
            predictions, np.cumsum([splitter.n, len(self.test_indices)]), 2
        )
        test_losses = (
            compute_prediction_losses(test_predictions, test_rows[..., -1], task.is_logistic)
            if len(self.test_indices)
            else None
        )
        return _FullFitResults(
            {"train_error": compute_prediction_losses(fitted, y, task.is_logistic)[:, 0]},
            test_losses,
            curve,
        )

    def _fit_linear(
        self, splitter: FoldSplitter, grid: TuningGrid, design: Design
    ) -> _FullFitResults:
        task, test_set = self.task, HeldOutSets(self._gather_rows(design, self.test_indices))
        full_fit = protocol.fit_all_rows(splitter, grid, task)
        fit, curve = full_fit.fitted, full_fit.predict(self._get_curve_features(design))
        test_losses = (
            compute_mean_losses(fit, full_fit.training_sets.scaling, test_set, task.is_logistic)
            if len(self.test_indices)
            else None
        )
        grouped_rows = self._gather_grouped_rows(design)
        details = {
            "paths": list(selection.iter_coefficient_paths(grid, fit.weights[0], design.names)),
            "coefficients": list(
                iter_coefficient_records(grid, full_fit, design, task, grouped_rows)
            ),
        }
        return _FullFitResults({**full_fit.measures}, test_losses, curve, fit, details)

    def _gather_grouped_rows(self, design: Design) -> GroupedRows | None:
        if self.data.fold_codes is None:
            return None
        (rows,) = self._gather_rows(design, self.train_indices)
        return GroupedRows(rows[:, :-1], rows[:, -1], self.data.fold_codes[self.train_indices])

    def _get_curve_features(self, design: Design) -> Array:
        return self.curve_points.get_features(design) if self.curve_points else design.x[:0]


class CurvePoints(NamedTuple):
    """The values of a table's single predictor at which fits are plotted."""

    x: Array
    row_indices: Array | None  # the table rows with these values, if powers are fitted

    def get_features(self, design: Design) -> Array:
        return self.x[:, None] if self.row_indices is None else design.x[self.row_indices]


def select_curve_points(data: Dataset, train_indices: Array, degree: int) -> CurvePoints | None:
    """Return the points at which to plot fits, or None for several predictors."""
    if len(data.names) > 1:
        return None
    values, first_indices = np.unique(data.x[train_indices, 0], return_index=True)
    if len(data.list_terms(degree)) == 1:
        return CurvePoints(np.linspace(values[0], values[-1], MAX_PLOTTED_POINTS), None)
    plotted_indices = np.unique(
        np.linspace(0, len(values) - 1, MAX_PLOTTED_POINTS).round().astype(int)
    )
    return CurvePoints(values[plotted_indices], train_indices[first_indices[plotted_indices]])
