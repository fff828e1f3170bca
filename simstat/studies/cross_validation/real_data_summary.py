"""The result rows and details of cross-validation on a user's table, from its accumulators."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from simstat.core.cell import Array, Cell, MethodGroup, RowKey
from simstat.core.rows import Accumulators, CellSummary, Row, tabulate_measures
from simstat.studies.cross_validation import selection
from simstat.studies.cross_validation.criteria import DF_CRITERIA
from simstat.studies.cross_validation.search import Search
from simstat.studies.cross_validation.settings import (
    create_fit_task,
)


def summarise_cell(
    cell: Cell, outcomes: Mapping[MethodGroup, Accumulators], rows: Sequence[Row]
) -> CellSummary:
    """Select levels by the mean CV error, and add the rows and details of the full fits."""
    table = list(rows)
    details: dict[str, list[Any]] = defaultdict(list, choices=[], paths=[], coefficients=[])
    for outcome in outcomes.values():
        search, (results, path_details) = outcome["full_fit"].value
        details["constant_fit"] = tabulate_measures({"cv_error": outcome["constant_error"].value})
        means = {
            name: _compute_complete_mean(outcome[name])[: len(search.levels)]
            for name in ("cv_error", "cv_se")
        }
        selected_indices = selection.select_level_indices(search, {**results, **means})
        table += _iter_full_fit_rows(search, results, selected_indices)
        details["choices"] += selection.iter_selection_frequencies(search, outcome)
        details["first_choices"] += selection.iter_first_selections(search, selected_indices)
        for name, parts in path_details.items():
            details[name] += parts
        if plot_data := outcome["plot_data"].value:
            curves = selection.to_response_scale(results["curve"], create_fit_task(cell))
            details["chosen_curves"] += selection.iter_selected_curves(
                search, selected_indices, plot_data[0], curves
            )
            details["sample"] = [plot_data[1]]
    return CellSummary(table, dict(details))


def _compute_complete_mean(accumulator: Any) -> Array:
    """Return each level's mean, or NaN if it failed in any split and is not comparable."""
    return np.where(
        accumulator.moments.count == accumulator.total_count, accumulator.moments.mean[:, 0], np.nan
    )


def _iter_full_fit_rows(
    search: Search, results: Mapping[str, Array], selected_indices: Mapping[str, Array]
) -> Iterator[Row]:
    """Yield the rows that are not averaged over splits, and so have no MCSE."""

    def create_row(key: RowKey, measure: str, value: Array) -> Row:
        if np.isfinite(value):
            return Row(key, measure, float(value), replications=1, failures=0)
        return Row(key, measure, np.nan, replications=0, failures=1)

    test_errors = {
        name: values for name, values in results.items() if name.startswith("test_error")
    }
    for name, values in results.items():
        if name != "curve" and not (search.settings and name in test_errors):
            rows = (
                create_row(key, name, value) for key, value in zip(search.keys, values, strict=True)
            )
            # An interpolating fit has no criterion, which is not a failure.
            yield from (r for r in rows if r.replications or name not in DF_CRITERIA)
    for rule, index in selected_indices.items() if search.settings else ():
        for name, value in selection.compute_selected_measures(
            search, test_errors, {rule: index}
        ).items():
            yield create_row(search.key, name, value)
