"""Type inference for a whole table: missing values, the decimal mark and declared categories."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from simstat.core.cell import Array
from simstat.data.cell_parsing import (
    OPPOSITE_MARK,
    AmbiguousNumbers,
    create_numeric_column,
    parse_column,
)
from simstat.data.columns import Column, ParseAmbiguity
from simstat.data.raw_table import (
    AMBIGUOUS_MARKERS,
    MISSING_MARKERS,
    PADDING_CHARACTERS,
    ArrowColumn,
    RawTable,
    is_string_column,
    normalise_text,
)


def infer_column_types(raw_table: RawTable, spec: Mapping[str, Any]) -> list[Column]:
    """Return the typed columns, releasing each one's text. Append to `raw_table.notes`."""
    user_markers = [normalise_text(value) for value in spec.get("na_values") or ()]
    labels = {normalise_text(value).casefold() for value in spec.get("not_missing") or ()}
    labels |= {marker.casefold() for marker in AMBIGUOUS_MARKERS if raw_table.has_native_nulls}
    missing_markers = [
        marker for marker in MISSING_MARKERS if marker.casefold() not in labels
    ] + user_markers
    # Compare without case, because YAML parses unquoted null and NULL identically.
    ambiguous_markers = [
        marker
        for marker in AMBIGUOUS_MARKERS
        if marker.casefold() not in {*labels, *map(str.casefold, user_markers)}
    ]
    decimal_marks = spec.get("decimal") or ".,"
    confirmed_marks: set[str] = set()
    parsed_columns: list[Column | AmbiguousNumbers] = []
    missing_rows: list[dict[str, Array]] = []
    # A declared category such as NA is a label, because its format has native missing values.
    missing_categories = [
        marker for marker in missing_markers if marker not in AMBIGUOUS_MARKERS
    ] + user_markers
    category_rows: dict[int, Array] = {}
    raw_table.columns.reverse()
    while raw_table.columns:
        cells, index = raw_table.columns.pop(), len(parsed_columns)
        if index in raw_table.value_labels:
            category_rows[index] = _find_category_rows(cells, raw_table.value_labels[index])
            cells, marker_rows = _replace_missing_markers(cells, missing_categories, ())
        else:
            cells, marker_rows = _replace_missing_markers(cells, missing_markers, ambiguous_markers)
        parsed_columns.append(parse_column(cells, decimal_marks, confirmed_marks))
        missing_rows.append(marker_rows)
    pa.default_memory_pool().release_unused()
    if "," in confirmed_marks:
        raw_table.notes.append("Decimal commas were read as such.")
    file_marks = spec.get("decimal") or "".join(confirmed_marks)
    missing_codes = _parse_numeric_markers(user_markers, file_marks)
    columns = []
    for j, (heading, parsed) in enumerate(zip(raw_table.names, parsed_columns, strict=True)):
        name = " ".join(normalise_text(heading).split()) or f"column {j + 1}"
        column = (
            _resolve_decimal_mark(parsed, file_marks, name, raw_table)
            if isinstance(parsed, AmbiguousNumbers)
            else parsed
        )
        if column.type == "number" and missing_codes:
            values = np.where(np.isin(column.values, missing_codes), np.nan, column.values)
            column = create_numeric_column(values, column.ambiguity)
        if column.type == "text" and j in raw_table.value_labels:
            column = _apply_declared_levels(column, raw_table.value_labels[j])
        if j in raw_table.value_labels:
            values = column.values[category_rows[j]]
            order = dict.fromkeys(values[~np.isnan(values)].tolist())
            column = replace(column, declared_order=tuple(order))
        if normalise_text(heading) or column.type != "empty":
            columns.append(
                replace(
                    column,
                    name=name,
                    has_name=bool(normalise_text(heading)),
                    missing_rows=missing_rows[j],
                )
            )
    return columns


def _find_category_rows(cells: ArrowColumn, categories: Iterable[str]) -> Array:
    """Return the first row of each of `categories` that occurs in `cells`, in order."""
    rows = pc.index_in(pa.array(list(categories), pa.string()), value_set=cells)
    return rows.drop_null().to_numpy()


def _apply_declared_levels(column: Column, labels: Mapping[str, float | None]) -> Column:
    """Return `column` with its levels in the order of `labels`, and their numeric codes."""
    codes = {
        normalise_text(label): code
        for label, code in labels.items()
        if normalise_text(label) in column.levels
    }
    rank = {label: float(i) for i, label in enumerate(codes)}
    new_indices = np.array([*(rank[level] for level in column.levels), np.nan])
    values = new_indices[np.nan_to_num(column.values, nan=-1).astype(int)]
    label_codes = tuple(code for code in codes.values() if code is not None)
    ambiguity = None if label_codes else column.ambiguity
    return replace(
        column, values=values, levels=tuple(codes), label_codes=label_codes, ambiguity=ambiguity
    )


def _parse_numeric_markers(markers: Iterable[str], decimal: str) -> list[float]:
    """Return the `markers` that are numbers, so that -200 also matches -200.0 and -200,0.

    A comma is a decimal mark only if `decimal` is a comma; otherwise 1,000 would match 1.
    """
    normalised = (marker.replace(",", ".") if decimal == "," else marker for marker in markers)
    return [float(marker) for marker in normalised if re.fullmatch(r"-?\d+(\.\d+)?", marker)]


def _replace_missing_markers(
    cells: ArrowColumn, missing_markers: Sequence[str], ambiguous_markers: Sequence[str]
) -> tuple[ArrowColumn, dict[str, Array]]:
    """Return `cells` with null for missing values, and the rows of each ambiguous marker."""
    if not is_string_column(cells):
        return cells, {}
    cells = pc.utf8_trim(cells, PADDING_CHARACTERS)
    is_missing = pc.is_in(cells, pa.array(missing_markers))
    if not pc.any(is_missing).as_py():
        return cells, {}
    rows, markers = np.flatnonzero(is_missing), cells.filter(is_missing)
    present_markers = set(pc.unique(markers).to_pylist())
    marker_rows = {
        marker: rows[np.asarray(pc.equal(markers, marker))]
        for marker in ambiguous_markers
        if marker in present_markers
    }
    return pc.if_else(is_missing, None, cells), marker_rows


def _resolve_decimal_mark(
    ambiguous: AmbiguousNumbers, file_marks: str, name: str, raw_table: RawTable
) -> Column:
    """Return the column, treating a mark as a thousands separator only if the file agrees."""
    mark = file_marks or (
        "." if raw_table.prefers_decimal_point and "," not in ambiguous.example else ""
    )
    if mark in ambiguous.values_by_mark and not ambiguous.has_both_marks:
        column = create_numeric_column(ambiguous.values_by_mark[mark])
        if OPPOSITE_MARK[mark] in ambiguous.example:
            value = column.format_value(column.values[ambiguous.row])
            raw_table.notes.append(
                f"'{name}' has thousands marks: {ambiguous.example} was read as {value}."
            )
        return column
    message = (
        f"'{ambiguous.example}' could have a decimal mark or a thousands mark, and the file does "
        "not settle which. Set `decimal: '.'` or `decimal: ','`, and use that mark throughout."
    )
    return create_numeric_column(
        next(iter(ambiguous.values_by_mark.values())), ParseAmbiguity(ambiguous.row, message)
    )
