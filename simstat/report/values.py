"""Evaluation of `value(...)` placeholders: one result, rounded according to its MCSE."""

from collections.abc import Mapping

import pandas as pd

from simstat.charts.specs import get_label_columns
from simstat.core.errors import NotApplicableError, SimstatError
from simstat.report.adaptation import (
    check_filter,
    check_measures,
    get_source_rows,
    names_broken_method,
)
from simstat.report.tables.builder import TableBuilder
from simstat.report.tables.cell_format import format_result
from simstat.schema.value_placeholders import OPTION_KEYS, ValuePlaceholder
from simstat.study_results import design_text
from simstat.study_results.row_selection import filter_rows


def format_placeholder(table_builder: TableBuilder, placeholder: ValuePlaceholder) -> str:
    """Return the formatted result that `placeholder` selects.

    Raise `NotApplicableError` unless it selects exactly one row.
    """
    results = table_builder.results
    options = {
        k: v
        for k, v in placeholder.arguments.items()
        if k in OPTION_KEYS and k not in results.display_labels.order
    }
    where = {k: v for k, v in placeholder.arguments.items() if k not in options}
    try:
        rows = _select_single_row(
            table_builder, options.get("source", "results"), placeholder.measure, where
        )
    except (SimstatError, NotApplicableError) as error:
        raise type(error)(f"{placeholder.source_text}: {error}") from None
    decimals = int(options["digits"]) if "digits" in options else None
    return format_result(results, rows, decimals, options.get("mcse", "").lower() != "false")


def _select_single_row(
    table_builder: TableBuilder, source: str, measure: str, where: Mapping[str, str]
) -> pd.DataFrame:
    results, source_rows = table_builder.results, get_source_rows(table_builder, source)
    if "measure" not in source_rows:
        raise SimstatError(f"the source {source} has no measures. Remove 'source'.")
    if names_broken_method(results, where) and measure != "failure_rate":
        raise SimstatError("its method failed in every replication.")
    check_filter(results, [source_rows], where)
    check_measures(results, source_rows, [measure])
    rows = filter_rows(results, source_rows[source_rows["measure"] == measure], where)
    if (rows := rows.dropna(subset=[c for c in where if c in rows])).empty:
        raise NotApplicableError(f"no {measure} has all of these levels")
    label_columns = table_builder.results.display_labels.sort_columns(get_label_columns(rows))
    if ambiguous_columns := [
        column for column in label_columns if rows[column].nunique(dropna=False) > 1
    ]:
        levels = {c: design_text.format_levels(rows[c], "or") for c in ambiguous_columns}
        keys = design_text.join_items(f"{column} ({text})" for column, text in levels.items())
        raise NotApplicableError(f"it matches {len(rows):,} rows. Add {keys}")
    return rows if "mcse" in rows else rows.assign(mcse=float("nan"))
