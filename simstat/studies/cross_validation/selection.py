"""Rules that select a level, and their results for both simulated and real data."""

from collections.abc import Iterator, Mapping, Sequence
from math import isfinite
from typing import Any

import numpy as np

from simstat.core.cell import Array, to_label
from simstat.core.rows import Accumulators
from simstat.core.values import BlockValues
from simstat.inference.counts import SumAccumulator
from simstat.inference.measure import build_catalogue
from simstat.methods.base.regression import FitTask
from simstat.numerics.folds import select_levels
from simstat.numerics.logistic.loss import compute_sigmoid
from simstat.studies.cross_validation.grid import TuningGrid
from simstat.studies.cross_validation.measures import (
    MEASURES,
    RULE_PHRASES,
    create_selected_level_measure,
)
from simstat.studies.cross_validation.search import Search

MAX_PLOTTED_TERMS = 30
# The measure that each rule minimises.
_CRITERION_MEASURES = {"aic": "aic", "bic": "bic", "gcv": "gcv", "holdout": "holdout_error"}


def select_level_indices(search: Search, measures: Mapping[str, Array]) -> dict[str, Array]:
    """Return the level index that each rule selects from `measures` (..., L), or −1."""
    min_index, one_se_index = select_levels(
        measures["cv_error"], measures["cv_se"], search.simplicity
    )
    criterion_indices = {
        rule: select_levels(measures[name], np.zeros_like(measures[name]), search.simplicity)[0]
        for rule, name in _CRITERION_MEASURES.items()
        if name in measures
    }
    return {"min": min_index, "1se": one_se_index, **criterion_indices}


def take_selected(values: Array, index: Array) -> Any:
    """Return `values` (..., L) at `index`, with NaN where `index` is −1."""
    values = np.broadcast_to(values, (*index.shape, values.shape[-1]))
    return np.where(index < 0, np.nan, np.take_along_axis(values, index[..., None], -1)[..., 0])


def compute_selected_measures(
    search: Search, measures: Mapping[str, Array], selected_indices: Mapping[str, Array]
) -> dict[str, Array]:
    """Return the tuned settings and `measures` at each rule's level, as in `lambda_min`."""
    numeric_levels = {  # non-numeric levels have no mean
        setting.tuning.key: np.array(setting.levels, dtype=float)
        for setting in search.settings
        if all(isinstance(level, int | float) and isfinite(level) for level in setting.levels)
    }
    measures = {**numeric_levels, **measures}
    return {
        f"{name}_{rule}": take_selected(values, index)
        for name, values in measures.items()
        for rule, index in selected_indices.items()
    }


def build_block_values(
    search: Search,
    measures: Mapping[str, Array],
    selected_indices: Mapping[str, Array],
    accumulators: Mapping[str, Any],
) -> BlockValues:
    """Build `BlockValues` from `measures` of shape (R, L), or (R,) for the entire path."""
    level_measures = build_catalogue(
        *(
            create_selected_level_measure(setting.tuning.key, setting.tuning.description, rule)
            for setting in search.settings
            for rule in selected_indices
        )
    )
    quantities = {
        name: search.create_quantity(MEASURES.get(name) or level_measures[name], values)
        for name, values in measures.items()
    }
    counts = {
        f"choices {rule}": SumAccumulator(
            np.bincount(index[index >= 0], minlength=len(search.levels))
        )
        for rule, index in selected_indices.items()
    }
    return BlockValues(quantities, accumulators={**counts, **accumulators})


def iter_selection_frequencies(search: Search, outcome: Accumulators) -> Iterator[dict[str, Any]]:
    """Yield the detail table `choices`: how often each rule selected each level of a setting."""
    for setting in search.settings:
        labels = [to_label(level) for level in setting.levels]
        levels = list(setting.tuning.sort_levels(list(dict.fromkeys(labels))))
        level_indices = [levels.index(label) for label in labels]
        for rule in RULE_PHRASES:
            if counts := outcome.get(f"choices {rule}"):
                shares = np.bincount(level_indices, counts.total) / (counts.total.sum() or np.nan)
                columns = {"setting": setting.column, "level": levels, "rule": rule}
                yield {**search.key, **columns, "share": shares}


def iter_first_selections(
    search: Search, selected_indices: Mapping[str, Any]
) -> Iterator[dict[str, Any]]:
    """Yield the detail table `first_choices`: each rule's levels on one data set."""
    for setting in search.settings:
        for rule, index in selected_indices.items():
            if index >= 0:
                level = to_label(setting.levels[index])
                yield {**search.key, "setting": setting.column, "rule": rule, "level": level}


def iter_selected_curves(
    search: Search, selected_indices: Mapping[str, Any], x: Array, curves: Array
) -> Iterator[dict[str, Any]]:
    """Yield the detail table `chosen_curves`: each rule's fit among `curves` (L, m)."""
    column = search.grids[0].column
    for rule, index in selected_indices.items():
        if index >= 0 and (column or rule == "min"):
            key = dict(search.keys[index])
            level = key.pop(column) if column else None
            labels = {"setting": column, "rule": rule, "level": level}
            yield {**key, **labels, "x": x, "fit": curves[index].copy()}


def to_response_scale(values: Array, task: FitTask) -> Array:
    """Convert log-odds to probabilities of class 1. Return other predictions unchanged."""
    return compute_sigmoid(values) if task.is_logistic else values


def iter_coefficient_paths(
    grid: TuningGrid, weights: Array, names: Sequence[str]
) -> Iterator[dict[str, Any]]:
    """Yield the detail table `paths`: the largest `weights` (L, p), on the penalty scale."""
    if grid.column and len(grid.levels) > 1:
        magnitudes = np.nansum(np.abs(weights), axis=0)
        for j in np.sort(np.argsort(-magnitudes, kind="stable")[:MAX_PLOTTED_TERMS]):
            weight = weights[:, j].copy()
            yield {**grid.key, grid.column: grid.levels, "term": names[j], "weight": weight}
