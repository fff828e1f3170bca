"""Conversion of a table to a data set: incomplete rows are dropped and text is dummy-coded."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from simstat.core.cell import Array
from simstat.data.column_validation import PREDICTORS_KEY_PATH, validate_columns
from simstat.data.dataset import Dataset
from simstat.data.marked_rows import (
    encode_classes,
    encode_folds,
    mask_test_rows,
    validate_groups_intact,
    validate_split,
)
from simstat.data.raw_table import MAX_COLUMNS, MAX_TABLE_CELLS
from simstat.data.roles import ColumnRoles, assign_roles
from simstat.data.table import Table


class Selection(NamedTuple):
    """A data set, with the roles of its columns and the counts of dropped rows."""

    dataset: Dataset
    roles: dict[str, str]  # by column
    dropped_counts: dict[str, int]  # by reason
    notes: list[str]
    categorical: set[str]  # the predictors listed under `categorical`


def select_dataset(table: Table, spec: Mapping[str, Any]) -> Selection:
    """Return the response, predictors and splits that `spec` selects from `table`."""
    roles = assign_roles(table, spec)
    validate_columns(table, roles, spec)
    is_test = (
        mask_test_rows(table, roles.special_columns["test_column"], spec)
        if "test_column" in roles.special_columns
        else None
    )
    is_complete, dropped_counts = _mask_complete_rows(table, roles, is_test, spec)
    response = roles.special_columns["response"]
    y, classes = response.values[is_complete], None
    if spec.get("classes"):
        y, classes = encode_classes(table, replace(response, values=y), spec.get("positive"))
        roles.notes.append(f"The model gives the chance that '{response.name}' is {classes[1]}.")
    elif response.label_codes:
        y = table.get_numeric_values(response.name, ("data", "response"))[is_complete]
    if is_test is not None and "fold_column" in roles.special_columns:
        validate_groups_intact(
            table,
            roles.special_columns["fold_column"],
            is_complete & ~is_test,
            is_complete & is_test,
        )
    is_test = None if is_test is None else is_test[is_complete]
    if is_test is not None:
        validate_split(table, is_test, y if classes else None)
    folds = (
        encode_folds(table, roles, is_complete, is_test)
        if "fold_column" in roles.special_columns
        else None
    )
    x, names, has_powers = _build_predictor_matrix(table, roles, is_complete)
    dataset = Dataset(x, y, names, has_powers, classes, folds, is_test)
    categorical = {column.name for column in roles.predictors if column in roles.categorical}
    return Selection(dataset, roles.map_names_to_roles(), dropped_counts, roles.notes, categorical)


def _mask_complete_rows(
    table: Table, roles: ColumnRoles, is_test: Array | None, spec: Mapping[str, Any]
) -> tuple[Array, dict[str, int]]:
    """Return the mask of complete rows, and counts of the others by first missing column."""
    is_complete = np.ones(table.row_count, bool)
    dropped_counts = {}
    for column in (*roles.special_columns.values(), *roles.predictors):
        is_missing = is_complete & np.isnan(column.values)
        if is_test is not None and column is roles.special_columns.get("fold_column"):
            is_missing &= ~is_test
        if is_missing.any():
            if spec.get("missing") == "error":
                message = "the value is missing. Fill it in, or set `missing: drop`."
                raise table.create_cell_error(
                    ("data", "missing"), column, int(is_missing.argmax()), message
                )
            dropped_counts[f"'{column.name}' is missing"] = int(is_missing.sum())
            is_complete &= ~is_missing
    if is_complete.sum() < 2:
        reasons = "".join(
            f"; {reason} in {row_count:,}"
            for reason, row_count in Counter(dropped_counts).most_common(3)
        )
        message = f"fewer than 2 of {table.row_count:,} rows are complete{reasons}."
        raise table.create_error(
            ("data", "file"), f"{message} Add rows, or `ignore` sparse columns."
        )
    return is_complete, dropped_counts


def _build_predictor_matrix(
    table: Table, roles: ColumnRoles, is_complete: Array
) -> tuple[Array, tuple[str, ...], tuple[bool, ...]]:
    """Return the degree-1 matrix, its column names, and which columns can have powers.

    The first level of a categorical column is the baseline, and has no indicator.
    """
    terms: list[tuple[str, Array, int | None]] = []  # name, values, indicator code
    for column, name in roles.predictors.items():
        if column.type != "text" and column not in roles.categorical:
            terms.append((name, column.values, None))
            continue
        codes, labels = replace(
            column, values=np.where(is_complete, column.values, np.nan)
        ).encode_categories()
        terms += ((f"{name}={labels[code]}", codes, code) for code in range(1, len(labels)))
        remark = "the baseline" if len(labels) > 1 else "the only value, so there is no term"
        roles.notes.append(f"In '{column.name}', {labels[0]} is {remark}.")
    rows = np.flatnonzero(is_complete)
    names = tuple(name for name, _, _ in terms)
    _validate_terms(table, names, len(rows))
    x = np.empty((len(rows), len(terms)))
    for start in range(0, len(rows), 4096):  # one slice fits in the CPU cache
        row_chunk = rows[start : start + 4096]
        for j, (_, values, code) in enumerate(terms):
            x[start : start + 4096, j] = (
                values[row_chunk] if code is None else values[row_chunk] == code
            )
    has_powers = ((x > x.min(axis=0)) & (x < x.max(axis=0))).any(axis=0)
    return x, names, tuple(has_powers.tolist())


def _validate_terms(table: Table, names: tuple[str, ...], row_count: int) -> None:
    if not names:
        raise table.create_error(
            PREDICTORS_KEY_PATH, "no predictor has more than one value. Choose others."
        )
    if len(names) > MAX_COLUMNS or len(names) * row_count > MAX_TABLE_CELLS:
        raise table.create_error(
            PREDICTORS_KEY_PATH,
            f"{row_count:,} rows by {len(names):,} terms is past the limit of {MAX_TABLE_CELLS:,} "
            f"cells and {MAX_COLUMNS:,} terms. Use fewer predictors, or merge rare categories.",
        )
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise table.create_error(
            PREDICTORS_KEY_PATH, f"two terms would be called '{name}'. Rename a column."
        )
