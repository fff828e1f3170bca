"""Validation of the columns that a data set uses as its response, predictors and splits."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from simstat.core.errors import ConfigIssue, KeyPath, SettingsError
from simstat.data.roles import ColumnRoles, suggest_fold_column
from simstat.data.table import Column, Table

MAX_LEVELS = 100  # of a text column that is not listed as categorical
MAX_VALUE = 1e150  # so that sums of squares stay finite
PREDICTORS_KEY_PATH = ("data", "predictors")


def validate_columns(table: Table, roles: ColumnRoles, spec: Mapping[str, Any]) -> None:
    """Raise one `SettingsError` that lists the columns that cannot be used."""
    issues: list[ConfigIssue] = []
    role_columns = [(("data", key), column) for key, column in roles.special_columns.items()]
    for key_path, column in [
        *role_columns,
        *((PREDICTORS_KEY_PATH, column) for column in roles.predictors),
    ]:
        try:
            if column.type == "empty":
                raise table.create_error(
                    key_path, f"'{column.name}' has no values. Choose another column."
                )
            if column.type == "text" and not column.ambiguity:
                _validate_ambiguous_markers(table, column, key_path)
            if key_path == PREDICTORS_KEY_PATH and column not in roles.categorical:
                _validate_predictor(table, column)
            elif key_path[1] == "response" and (column.ambiguity or not spec.get("classes")):
                _validate_numeric_column(table, column, key_path)
        except SettingsError as error:
            issues += error.issues
    if issues:
        raise SettingsError(*issues[:20])


def _validate_numeric_column(table: Table, column: Column, key_path: KeyPath) -> None:
    values = table.get_numeric_values(column.name, key_path)
    low, high = np.nanmin(values), np.nanmax(values)
    if max(-low, high) > MAX_VALUE:
        row = int(np.nanargmax(np.abs(values)))
        message = f"{values[row]:g} is too large to fit. Correct it, or write NA if it is missing."
        raise table.create_cell_error(key_path, column, row, message)
    table.validate_no_sentinels(column, key_path)


def _validate_ambiguous_markers(table: Table, column: Column, key_path: KeyPath) -> None:
    """Raise an error if NA or null may be a label, such as North America or a hypothesis.

    The numeric columns may show how the file marks missing values.
    """
    numeric_columns = [c for c in table.columns if c.type == "number"]
    for marker in column.missing_rows.keys() & {"NA", "NULL", "null"}:
        is_abbreviation = marker == "NA" and all(
            re.fullmatch("[A-Z]{2,5}", level) for level in column.levels
        )
        if not is_abbreviation and any(marker in c.missing_rows for c in numeric_columns):
            continue
        if (
            is_abbreviation
            or marker != "NA"
            or any(np.isnan(c.values).any() for c in numeric_columns)
        ):
            message = (
                f"'{marker}' could be a label or mark a missing value. List it in `not_missing` if "
                "it is a label, and in `na_values` if not."
            )
            raise table.create_cell_error(
                key_path, column, int(column.missing_rows[marker][0]), message
            )


def _validate_predictor(table: Table, column: Column) -> None:
    hint = "Leave it out with `ignore` or `predictors`, or list it in `categorical` for indicators."
    if column.ambiguity and column.type == "text":
        row, message = column.ambiguity
        message += " If the column holds categories, list it in `categorical`."
        raise table.create_cell_error(PREDICTORS_KEY_PATH, column, row, message)
    if column.type == "number":
        _validate_numeric_column(table, column, PREDICTORS_KEY_PATH)
        return
    level_count, name = len(column.levels), column.name
    if column.type == "date":
        raise table.create_error(
            PREDICTORS_KEY_PATH,
            f"'{name}' holds dates or times, such as {column.levels[0]}. {hint}",
        )
    if level_count > MAX_LEVELS or level_count > max(4, table.row_count / 2):
        message = (
            f"'{name}' has {level_count:,} different texts in {table.row_count:,} rows, "
            f"such as '{column.levels[0]:.60}', so it looks like an identifier. {hint}"
        )
        raise table.create_error(PREDICTORS_KEY_PATH, message + suggest_fold_column(column))
    if variants := next(column.iter_spelling_variants(), None):
        hint = "Spell them alike, or list the column in `categorical` if they differ."
        raise table.create_spelling_error(PREDICTORS_KEY_PATH, column, variants, hint)
