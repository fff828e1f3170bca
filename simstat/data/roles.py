"""Assignment of roles to columns. Every column that is omitted by default gets a note."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from simstat.core.cell import Array
from simstat.core.errors import ConfigIssue, SettingsError
from simstat.data.raw_table import normalise_name, normalise_text
from simstat.data.table import Column, Table

ROLE_BY_KEY = {"response": "response", "fold_column": "folds", "test_column": "test rows"}

# Explicit identifier names, and the names that R, pandas and users give to row numbers.
_IDENTIFIER_PATTERN = re.compile(
    r"(?i:(.*[ _.-])?id|id[ _.-].*|row[ _.]?(id|names?)|unnamed: \d+|__index_level_\d+__|\.\.\.1)"
    r"|.*[a-z]I[dD]"
)
_COUNTER_PATTERN = re.compile(
    r"(row|obs|observation|case|record|subject|patient|participant|sample|serial|index|idx)"
    r"\.?(no|nr|num|number|index|#)?\.?|(s[lr]?\.?)?(no|nr|#)\.?"
)


@dataclass
class ColumnRoles:
    """The columns that a study uses, by role."""

    special_columns: dict[str, Column]  # by the keys of ROLE_BY_KEY
    categorical: set[Column]
    predictors: dict[Column, str] = field(default_factory=dict)  # column -> name in terms
    identifiers: list[Column] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def map_names_to_roles(self) -> dict[str, str]:
        return {
            **{column.name: "identifier" for column in self.identifiers},
            **{column.name: "predictor" for column in self.predictors},
            **{column.name: ROLE_BY_KEY[key] for key, column in self.special_columns.items()},
        }


def assign_roles(table: Table, spec: Mapping[str, Any]) -> ColumnRoles:
    """Return the roles that `spec` gives to the columns of `table`, with defaults."""
    columns_by_key = _resolve_columns(table, spec)
    special_columns = {
        key: next(iter(columns_by_key[key])) for key in ROLE_BY_KEY if columns_by_key[key]
    }
    roles = ColumnRoles(special_columns, set(columns_by_key["categorical"]))
    key_by_column: dict[Column, str] = {}
    for key in (*ROLE_BY_KEY, "predictors"):
        for column in columns_by_key[key]:
            if key_by_column.setdefault(column, key) != key:
                message = (
                    f"'{column.name}' is already the `{key_by_column[column]}`. Give it one role."
                )
                raise table.create_error(("data", key), message)
    if spec.get("predictors") is None:
        for column in table.columns:
            if column not in key_by_column and column not in columns_by_key["ignore"]:
                _assign_default_role(table, column, roles)
    else:
        # Terms use the config's spelling, so that they do not depend on the header's.
        roles.predictors = {
            c: n
            for c, n in columns_by_key["predictors"].items()
            if c not in columns_by_key["ignore"]
        }
    if not roles.predictors:
        message = "no column is left to predict from. List some as `predictors`."
        raise table.create_error(("data", "predictors"), " ".join([message, *roles.notes]))
    return roles


def _resolve_columns(table: Table, spec: Mapping[str, Any]) -> dict[str, dict[Column, str]]:
    """Return the columns that each key names. Report all unknown names in one error."""
    columns_by_key: dict[str, dict[Column, str]] = {}
    issues: list[ConfigIssue] = []
    for key in (*ROLE_BY_KEY, "predictors", "ignore", "categorical"):
        names = spec.get(key)
        columns_by_key[key] = {}
        for name in [names] if isinstance(names, str) else names or ():
            try:
                columns_by_key[key][table.get_column(name, ("data", key))] = normalise_text(name)
            except SettingsError as error:
                issues += error.issues
    if issues:
        raise SettingsError(*issues)
    return columns_by_key


def _assign_default_role(table: Table, column: Column, roles: ColumnRoles) -> None:
    """Make a column absent from the config a predictor, unless it is empty or an id."""
    name, key_path = column.name, ("data", "predictors")
    if column in roles.categorical:
        roles.predictors[column] = name
    elif column.type == "empty":
        roles.notes.append(f"'{name}' has no values, so it is not a predictor.")
    elif _is_row_identifier(table, column):
        roles.identifiers.append(column)
        roles.notes.append(f"'{name}' names the rows, so it is not a predictor unless listed.")
    elif not column.has_name:
        message = (
            f"{name} has values but no name. Name it in the header, or add '{name}' to `ignore`."
        )
        raise table.create_error(key_path, message)
    elif _is_possible_identifier(table, column):
        message = "looks like an identifier. List it in `ignore`, `categorical` or `predictors`."
        raise table.create_error(key_path, f"'{name}' {message}{suggest_fold_column(column)}")
    else:
        roles.predictors[table.get_column(name, key_path)] = name
        if _is_row_counter(column):
            roles.notes.append(
                f"'{name}' is a predictor; if it only numbers the rows, `ignore` it."
            )


def suggest_fold_column(identifier: Column) -> str:
    """Return a hint if `identifier` has repeats: ignoring it would split its groups."""
    values = identifier.values[~np.isnan(identifier.values)]
    if len(np.unique(values)) == len(values):
        return ""
    return " If rows with the same value belong together, give it as `fold_column` instead."


def _is_row_identifier(table: Table, column: Column) -> bool:
    if not column.has_name:
        return column is table.columns[0] and _is_integer_valued(column)
    values = column.values[~np.isnan(column.values)]
    has_counter_name = column.type == "number" and _COUNTER_PATTERN.fullmatch(
        normalise_name(column.name)
    )
    is_increasing = table.row_count > 50 and (np.diff(values) > 0).all()
    if _IDENTIFIER_PATTERN.fullmatch(column.name) or (
        has_counter_name and (is_increasing or _is_consecutive_range(values))
    ):
        return _is_integer_valued(column) and len(np.unique(values)) == len(values)
    # R names its row-name column X when it reads a file back.
    is_first = column is table.columns[0] and len(table.columns) > 3
    return column.name == "X" and is_first and values[0] == 1 and _is_row_counter(column)


def _is_possible_identifier(table: Table, column: Column) -> bool:
    """Return whether `column` may be an id. `index` may be a price index, and `NO` a gas."""
    if column.type != "number" or not _is_integer_valued(column):
        return False
    # A few measurements can be distinct by chance.
    has_counter_name = table.row_count > 50 and _COUNTER_PATTERN.fullmatch(
        normalise_name(column.name)
    )
    is_distinct = has_counter_name and len(np.unique(column.values)) == table.row_count
    return bool(is_distinct or _IDENTIFIER_PATTERN.fullmatch(column.name))


def _is_integer_valued(column: Column) -> bool:
    return not (np.floor(column.values) < column.values).any()


def _is_row_counter(column: Column) -> bool:
    return (
        column.type == "number" and len(column.values) > 4 and _is_consecutive_range(column.values)
    )


def _is_consecutive_range(values: Array) -> bool:
    """Return whether `values` are consecutive integers, in any order."""
    low, count = values.min(), len(values)
    has_matching_range = np.isfinite(low) and values.max() == low + count - 1
    return bool(has_matching_range) and np.array_equal(
        np.sort(values), np.floor(low) + np.arange(count)
    )
