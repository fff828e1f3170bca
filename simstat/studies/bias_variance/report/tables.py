"""The tables of a `bias_variance` study."""

from collections.abc import Iterator

import pandas as pd

from simstat.schema.table_spec import TableSpec
from simstat.studies.bias_variance.report.claims import (
    get_error_measure,
    is_classification,
    select_best_fits,
)
from simstat.study_results.default_tables import (
    TableSources,
    add_robust_alternatives,
    build_main_tables,
)
from simstat.study_results.model import StudyResults
from simstat.study_results.row_groups import has_match

_MAX_LISTED_FITS = 40  # with more fits, the main table lists only the best levels


def build_tables(results: StudyResults) -> Iterator[TableSpec]:
    """Return the specifications of the default tables."""
    is_best_only = len(results.select_rows(get_error_measure(results))) > _MAX_LISTED_FITS and bool(
        results.method_settings
    )
    rows = _select_best_fit_rows(results) if is_best_only else results.table
    measures = ["bias_squared", "variance"]
    if is_classification(results):
        measures = ["classification_bias", "classification_variance", "net_variance"]
    measures += add_robust_alternatives(results, [get_error_measure(results)], rows)
    if is_best_only:
        caption = "Each method at the level with the least test error in its cell."
        return build_main_tables(
            results, rows, measures, results.method_settings, source="best", caption=caption
        )
    return build_main_tables(results, rows, measures)


def _select_best_fit_rows(results: StudyResults) -> pd.DataFrame:
    """Return all measures of each method's best fit in each cell."""
    labels = [*results.factors, *results.method_settings, "method"]
    return results.table[has_match(results.table, select_best_fits(results), labels)]


SOURCES: TableSources = {"best": _select_best_fit_rows}
