"""Pivoting of result rows into the row and column layout of a `TableSpec`."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from simstat.charts.specs import DEPARTURE, TARGET, get_label_columns
from simstat.core import number_format
from simstat.report.tables import cell_format, marginal_means
from simstat.report.tables.cell_format import Record
from simstat.report.tables.model import FormattedTable, TableCell, TableColumn
from simstat.schema.table_spec import TableSpec
from simstat.study_results import design_text
from simstat.study_results.hypothesis import HAS_WRONG_SIZE
from simstat.study_results.model import StudyResults
from simstat.study_results.row_groups import compute_group_ids, drop_duplicate_rows
from simstat.study_results.row_selection import (
    compute_bounds,
    compute_departure_signs,
    compute_reduced_counts,
    compute_targets,
    mask_inflated_rows,
)

MAX_ROWS = 1000
MAX_COLUMNS = 120
# Columns whose levels are shown without an "x = " prefix.
_UNPREFIXED_COLUMNS = ("method", "estimand", "term", "measure", "reference", "rule")
_VALUE_COLUMNS = ["estimate", "mcse", "theory", "verdict", "replications", "failures", TARGET]


def pivot_results(results: StudyResults, rows: pd.DataFrame, spec: TableSpec) -> FormattedTable:
    """Pivot the result `rows` into a formatted table, as `spec` describes."""
    rows, averaging_note = prepare_rows(results, rows, spec)
    row_dimensions, column_dimensions = _assign_dimensions(results, rows, spec)
    row_keys, row_indices = _factorise_keys(results, rows, row_dimensions)
    column_keys, column_indices = _factorise_keys(results, rows, column_dimensions)
    truncation_notes = [
        describe_truncation(MAX_ROWS, len(row_keys), "rows"),
        describe_truncation(MAX_COLUMNS, len(column_keys), "columns"),
    ]
    visible_rows = rows[(row_indices < MAX_ROWS) & (column_indices < MAX_COLUMNS)]
    row_keys = row_keys[:MAX_ROWS]
    formats = cell_format.choose_number_formats(results, visible_rows, spec.digits)
    positions = zip(
        row_indices[visible_rows.index], column_indices[visible_rows.index], strict=True
    )
    records_by_position = dict(zip(positions, visible_rows.to_dict("records"), strict=True))
    value_columns = []
    for j, column_key in enumerate(column_keys[:MAX_COLUMNS]):
        headers = tuple(
            _format_level_header(results, column, column_key[column])
            for column in column_dimensions
        )
        records = [records_by_position.get((i, j)) for i in range(len(row_keys))]
        value_columns += cell_format.build_result_columns(headers or ("",), records, formats, spec)
    if column_dimensions and all(column.role in ("number", "count") for column in value_columns):
        value_columns = [replace(column, subheader="") for column in value_columns]
    constant_columns = [
        c for c in get_label_columns(rows) if c not in (*row_dimensions, *column_dimensions)
    ]
    precision_note = (
        cell_format.build_precision_note(results, value_columns, bool(averaging_note))
        if rows["mcse"].notna().any()
        else ""
    )
    sentences = [
        averaging_note,
        precision_note,
        describe_constant_labels(results, rows, constant_columns),
    ]
    note = " ".join(filter(None, [*sentences, *truncation_notes]))
    return FormattedTable(
        [*build_label_columns(results, row_dimensions, row_keys), *value_columns],
        note,
        is_splittable=True,
    )


def prepare_rows(
    results: StudyResults, rows: pd.DataFrame, spec: TableSpec
) -> tuple[pd.DataFrame, str]:
    """Add counts and departures to `rows`, and average them if `spec` requests it.

    Return the rows and a note that describes any averaging.
    """
    bounds = compute_bounds(results, rows := rows.reset_index(drop=True))
    rows = rows.reindex(columns=[*get_label_columns(rows), "measure", *_VALUE_COLUMNS])
    rows = rows.assign(
        **{
            marginal_means.COUNT: compute_reduced_counts(results, rows),
            TARGET: compute_targets(results, rows),
            **bounds,
            HAS_WRONG_SIZE: mask_inflated_rows(results, rows),
        }
    )
    note = ""
    if over := [column for column in spec.mean_over if column in rows]:
        rows = (
            marginal_means.compute_marginal_means if spec.margins else marginal_means.compute_means
        )(results, rows, over)
        factor_text = design_text.join_items(
            map(results.display_labels.format_setting, results.display_labels.sort_columns(over))
        )
        note = f"Means over the levels of {factor_text}."
        if marginal_means.FACTOR in rows:
            note = "Means over the other factors." if over[1:] else ""
    # A paired difference has the measure's name, but not its target.
    departure = 0 if "reference" in rows else compute_departure_signs(results, rows)
    return rows.assign(**{DEPARTURE: departure}), note


def build_label_columns(
    results: StudyResults, columns: Sequence[str], row_keys: Sequence[Record]
) -> list[TableColumn]:
    """Return a table column for each of `columns` that has a value in some of `row_keys`."""
    label_columns = []
    for column in columns:
        texts = [
            cell_format.format_label_cell(results, column, row_key[column]) for row_key in row_keys
        ]
        if any(texts):
            cells = [TableCell(text or number_format.MISSING_TEXT) for text in texts]
            label_columns.append(
                TableColumn((cell_format.format_column_header(results, column),), cells, "label")
            )
    return label_columns


def describe_constant_labels(
    results: StudyResults, rows: pd.DataFrame, columns: Sequence[str]
) -> str:
    """Return a note that lists the values of `columns`, which are constant in `rows`."""
    labels, first_row = results.display_labels, rows.iloc[0]
    # Settings that are constant across the study are listed in its set-up.
    informative_columns = (
        c
        for c in columns
        if c not in labels.order or len(labels.order[c]) > 1 or c in results.factors
    )
    present_columns = [
        c
        for c in labels.sort_columns(informative_columns)
        if not number_format.is_missing(first_row[c])
        and not (c == "estimand" and results.are_across_estimands(rows))
    ]
    text = ", ".join(
        f"{labels.format_setting(c)} = {labels.format_level(c, first_row[c])}"
        for c in present_columns
    )
    return f"Throughout, {text}." if text else ""


def describe_truncation(max_count: int, total: int, noun: str) -> str:
    return f"These are the first {max_count:,} of {total:,} {noun}." if total > max_count else ""


def _assign_dimensions(
    results: StudyResults, rows: pd.DataFrame, spec: TableSpec
) -> tuple[list[str], list[str]]:
    """Return the row and column dimensions. Every varying label is assigned to one of them."""
    label_columns = results.display_labels.sort_columns(get_label_columns(rows))
    varying = [column for column in label_columns if rows[column].nunique(dropna=False) > 1]
    row_dimensions = [column for column in spec.rows if column in rows]
    if marginal_means.FACTOR in rows:
        row_dimensions = [
            *(["estimand"] if "estimand" in varying else []),
            marginal_means.FACTOR,
            marginal_means.LEVEL,
            *row_dimensions,
        ]
    requested = (
        _choose_default_columns(rows, varying, row_dimensions)
        if spec.columns is None
        else spec.columns
    )
    column_dimensions = [column for column in requested if column in rows]
    if "measure" not in (*row_dimensions, *column_dimensions):
        column_dimensions.insert(0, "measure")
    row_dimensions = [
        column for column in dict.fromkeys(row_dimensions) if column not in column_dimensions
    ]
    for column in (c for c in varying if c not in (*row_dimensions, *column_dimensions)):
        # A setting that only some methods have goes on the same axis as the methods.
        follows_method = (
            "method" in column_dimensions
            and column in results.method_settings
            and rows[column].hasnans
        )
        (column_dimensions if follows_method else row_dimensions).append(column)
    if not row_dimensions and "method" in label_columns and "method" not in column_dimensions:
        row_dimensions = ["method"]
    return row_dimensions, column_dimensions


def _choose_default_columns(
    rows: pd.DataFrame, varying: Sequence[str], row_dimensions: Sequence[str]
) -> list[str]:
    """Return `["method"]` for a single measure, unless over 25% of cells would be empty."""
    other_columns = [column for column in varying if column != "method"]
    if (
        rows["measure"].nunique() > 1
        or "method" not in varying
        or "method" in row_dimensions
        or not other_columns
    ):
        return []
    cell_count = len(rows[other_columns].drop_duplicates()) * rows["method"].nunique()
    return ["method"] if len(rows) >= 0.75 * cell_count else []


def _factorise_keys(
    results: StudyResults, rows: pd.DataFrame, columns: Sequence[str]
) -> tuple[list[Record], pd.Series]:
    """Return the distinct combinations of `columns` in config order, and each row's index."""
    if not columns:
        return [{}], pd.Series(0, rows.index)
    ordered = results.display_labels.sort_rows(rows[list(columns)], columns)
    keys = drop_duplicate_rows(ordered, columns).to_dict("records")
    return keys, compute_group_ids(ordered, columns).sort_index()


def _format_level_header(results: StudyResults, column: str, value: object) -> str:
    text = cell_format.format_label_cell(results, column, value)
    return (
        text
        if not text or column in _UNPREFIXED_COLUMNS
        else results.display_labels.format_assignment(column, value)
    )
