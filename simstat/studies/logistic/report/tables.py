"""The tables of a `logistic` study."""

from collections.abc import Iterator

import pandas as pd

from simstat.schema.table_spec import TableSpec
from simstat.study_results.default_tables import (
    TableSources,
    add_robust_alternatives,
    build_main_tables,
)
from simstat.study_results.model import StudyResults
from simstat.study_results.row_selection import filter_rows


def build_tables(results: StudyResults) -> Iterator[TableSpec]:
    """Yield the specifications of the default tables."""
    if results.cells[0].settings["data"]:
        measures = ["log_loss", "error_rate", "train_log_loss", "train_error_rate"]
        yield from build_main_tables(results, results.table, measures)
        return
    rows = _select_fit_rows(results)
    measures = add_robust_alternatives(results, ["inflation", "bias", "coverage", "log_loss"], rows)
    caption = "Bias and coverage are those of the first predictor's coefficient."
    yield from build_main_tables(
        results, rows, [*measures, "error_rate"], source="fits", caption=caption
    )
    yield TableSpec(name="data", source="data", title="What all methods share", theory=True)


def _select_fit_rows(results: StudyResults) -> pd.DataFrame:
    """Return the fit-level measures and the measures of the coefficient of x1."""
    rows = filter_rows(results, results.table, {"estimand": "x1"})
    return rows.drop(columns="estimand", errors="ignore")  # a tree has no coefficients


def _select_data_rows(results: StudyResults) -> pd.DataFrame:
    """Return the measures that depend only on the data, with one row per cell and measure."""
    rows = results.select_rows("separation_rate", "bayes_log_loss", "bayes_error_rate")
    rows = rows.drop_duplicates([*results.factors, "measure"])
    return rows.drop(columns=["method", "estimand", *results.method_settings], errors="ignore")


SOURCES: TableSources = {"fits": _select_fit_rows, "data": _select_data_rows}
