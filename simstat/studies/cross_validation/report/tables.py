"""The tables of a `cross_validation` study."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from simstat.schema.table_spec import TableSpec
from simstat.studies.cross_validation.measures import RULE_PHRASES
from simstat.studies.cross_validation.report.view import TuningView, clear_tuned_levels
from simstat.study_results.default_tables import TableSources, build_main_tables, melt_coefficients
from simstat.study_results.model import StudyResults
from simstat.study_results.row_groups import has_match


def build_tables(results: StudyResults) -> Iterator[TableSpec]:
    """Yield the specifications of the default tables for `results`."""
    rows = _build_tuned_rows(results)
    available_measures = dict.fromkeys(rows["measure"])
    measures = list(
        dict.fromkeys(
            [
                *(name for name in results.measures if name in available_measures),
                *available_measures,
            ]
        )
    )
    spec_options: dict[str, Any] = {"source": "tuned"}
    if TuningView(results).tuned_columns:
        spec_options["caption"] = (
            "The CV error and its SE are those at the level where that error is least."
        )
    if rows["method"].nunique() > 1 or not results.swept_factors:
        spec_options |= {"rows": [*results.swept_factors, "measure"], "columns": ["method"]}
    yield from build_main_tables(results, rows, measures, **spec_options)
    if max(results.replications) > 1:
        yield TableSpec(name="choices", source="choices", title="The spread of the chosen values")
    if TuningView(results).tuned_columns and "coefficients" in results.details:
        yield TableSpec(
            name="coefficients", source="chosen", title="Coefficients of the chosen fits",
            rows=(*results.swept_factors, "term"), columns=("method", "rule", "measure"),
            caption="The full table of coefficients has those of every level.",
        )  # fmt: skip


def _build_tuned_rows(results: StudyResults) -> pd.DataFrame:
    """Return the path-level rows, and the CV error and its SE at each path's best level."""
    view, table = TuningView(results), results.table
    rows = view.select_rows(*table["measure"].unique())
    label_columns = [*results.factors, *results.method_settings, "method"]
    cv_rows = view.select_rows("cv_error", "cv_se")
    best_rows = cv_rows[has_match(cv_rows, view.best_rows, label_columns)]
    path_rows = rows[rows["level"].isna() & ~rows["measure"].isin(["cv_error", "cv_se", "nonzero"])]
    return clear_tuned_levels(pd.concat([best_rows, path_rows], ignore_index=True))[list(table)]


def _build_quantile_rows(results: StudyResults) -> pd.DataFrame:
    quantiles = TuningView(results).selection_quantiles
    setting_labels = quantiles["setting"].map(results.display_labels.format_setting)
    return quantiles.assign(setting=setting_labels, rule=quantiles["rule"].replace(RULE_PHRASES))


def _build_coefficient_rows(results: StudyResults) -> pd.DataFrame:
    """Return the coefficients of each rule's selected fit and of each untuned fit."""
    if "coefficients" not in results.details:
        return pd.DataFrame()
    fits, view = results.details["coefficients"], TuningView(results)
    tuned_columns, selections = view.tuned_columns, view.first_selections
    parts = [fits[~fits["method"].isin([m for m, column in tuned_columns.items() if column])]]
    for (setting, rule), rule_selections in selections.groupby(["setting", "rule"], sort=False):
        label_columns = [column for column in results.display_labels.order if column in fits]
        selected_fits = fits[
            has_match(
                fits, rule_selections.assign(**{setting: rule_selections["level"]}), label_columns
            )
        ]
        second_settings = selected_fits["method"].map(view.secondary_columns)
        cleared_fits = clear_tuned_levels(
            selected_fits.assign(setting=setting, second_setting=second_settings)
        )
        parts.append(cleared_fits[list(fits)].assign(rule=RULE_PHRASES[rule]))
    return melt_coefficients(pd.concat(parts, ignore_index=True))


SOURCES: TableSources = {
    "chosen": _build_coefficient_rows,
    "tuned": _build_tuned_rows,
    "choices": _build_quantile_rows,
}
