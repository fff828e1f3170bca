"""Conversion of any DataFrame to a formatted table, row by row."""

from typing import Any

import pandas as pd

from simstat import formatting
from simstat.charts.specs import DEPARTURE
from simstat.core.number_format import format_level, is_missing, is_number
from simstat.report.tables import cell_format
from simstat.report.tables.marginal_means import COUNT
from simstat.report.tables.model import ColumnRole, FormattedTable, TableCell, TableColumn
from simstat.report.tables.pivot import (
    build_label_columns,
    describe_constant_labels,
    describe_truncation,
)
from simstat.schema.table_spec import TableSpec
from simstat.study_results.hypothesis import HAS_WRONG_SIZE
from simstat.study_results.model import StudyResults
from simstat.study_results.row_selection import compute_reduced_counts, mask_inflated_rows

_MERGED_COLUMNS = ("mcse", "low", "high", "theory", "verdict", "replications", "failures")
_DEFAULT_SPEC = TableSpec(name="all", theory=True)


def format_dataframe(
    results: StudyResults, frame: pd.DataFrame, max_rows: int, spec: TableSpec = _DEFAULT_SPEC
) -> FormattedTable:
    """Format the first `max_rows` rows of `frame`, with the label columns first.

    `estimate` and `mcse` are merged into one column, and rounded like other results.
    """
    if frame.empty:
        return FormattedTable()
    rows = frame.head(max_rows)
    label_names = (
        *results.display_labels.order,
        "method",
        "estimand",
        "reference",
        "measure",
        "term",
    )
    label_columns = results.display_labels.sort_columns(
        column for column in rows if column in label_names
    )
    constant_columns = [
        column for column in label_columns if rows[column].nunique(dropna=False) == 1
    ]
    omitted_columns = [
        c
        for c in constant_columns
        if c not in ("measure", "term") and (c != "method" or constant_columns != label_columns)
    ]
    columns = build_label_columns(
        results, [c for c in label_columns if c not in omitted_columns], rows.to_dict("records")
    )
    has_estimates = {"estimate", "mcse"} <= set(rows)
    notes = [describe_constant_labels(results, rows, omitted_columns)]
    for name in rows.columns.drop(label_columns):
        if has_estimates and name == "estimate":
            estimate_columns = _build_estimate_columns(results, rows, spec)
            columns += estimate_columns
            notes.insert(0, cell_format.build_precision_note(results, estimate_columns))
        elif not (has_estimates and name in _MERGED_COLUMNS) and rows[name].notna().any():
            columns.append(_build_column(results, name, rows[name].tolist(), spec))
    return FormattedTable(
        columns, " ".join(filter(None, [*notes, describe_truncation(max_rows, len(frame), "rows")]))
    )


def _build_estimate_columns(
    results: StudyResults, rows: pd.DataFrame, spec: TableSpec
) -> list[TableColumn]:
    defaults = {"measure": "", "theory": float("nan"), "verdict": "", DEPARTURE: 0}
    rows = rows.assign(**{name: value for name, value in defaults.items() if name not in rows})
    rows = rows.assign(**{COUNT: compute_reduced_counts(results, rows)})
    rows[HAS_WRONG_SIZE] = mask_inflated_rows(results, rows)
    formats = cell_format.choose_number_formats(results, rows, spec.digits)
    return cell_format.build_result_columns(("",), rows.to_dict("records"), formats, spec)


def _build_column(
    results: StudyResults, name: str, values: list[Any], spec: TableSpec
) -> TableColumn:
    is_numeric = all(is_number(value) or value is None for value in values)
    role: ColumnRole = "code" if name == "replay" else "number" if is_numeric else "text"
    texts = ["" if is_missing(value) else _format_value(value, spec) for value in values]
    return TableColumn(
        (cell_format.format_column_header(results, name),),
        [TableCell(text) for text in texts],
        role,
    )


def _format_value(value: Any, spec: TableSpec) -> str:
    if not is_number(value):
        return format_level(value)
    decimals = spec.digits if isinstance(spec.digits, int) and isinstance(value, float) else None
    return formatting.format_estimate(value, decimals=decimals)
