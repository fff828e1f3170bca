"""A user's table with typed columns, and notes on how it was read."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from simstat.core.cell import Array
from simstat.core.errors import ConfigIssue, KeyPath, SettingsError, suggest_names
from simstat.core.file_patterns import is_pattern
from simstat.core.hashing import hash_json
from simstat.core.kind import Dependency
from simstat.data.columns import Column
from simstat.data.raw_table import (
    normalise_name,
    normalise_text,
    retain_rows,
)
from simstat.data.summary_rows.candidates import SummaryRows
from simstat.data.summary_rows.detection import find_summary_rows
from simstat.data.table_files import read_files, shorten_paths
from simstat.data.type_inference import infer_column_types

__all__ = ["Column", "Table", "read_table"]

SENTINELS = (-99999, -9999, -999, -200, -99, 999, 9999, 99999)


@dataclass(frozen=True, eq=False)
class Table:
    """A typed table.

    In its methods, `key_path` is the config key at which an error is reported.
    """

    file: str  # as in the config, so it may be a pattern
    files: Mapping[str, str]  # the SHA-256 of each file that was read, by path
    file_codes: Array  # for each row, the index of its file in `files`
    columns: Sequence[Column]
    line_numbers: Array  # the line or row number of each row in the file
    line_unit: str  # "line" or "row"
    notes: Sequence[str] = ()
    not_missing: Sequence[str] = ()

    @property
    def row_count(self) -> int:
        return len(self.line_numbers)

    @property
    def sha256(self) -> str:
        """The hash of the file, or for several files that of their concatenated hashes."""
        joined_hashes = "".join(self.files.values())
        is_single = len(self.files) == 1
        return joined_hashes if is_single else hashlib.sha256(joined_hashes.encode()).hexdigest()

    @cached_property
    def file_names(self) -> list[str]:
        """The paths in `files`, without the directory that they have in common."""
        return shorten_paths(self.files)

    @property
    def dependencies(self) -> dict[Dependency, str | None]:
        """The state of the pattern, for `Source.dependencies`."""
        return (
            {("matches", self.file): hash_json(list(self.files))} if is_pattern(self.file) else {}
        )

    @cached_property
    def _columns_by_key(self) -> dict[str, list[Column]]:
        columns_by_key: dict[str, list[Column]] = {}
        for column in self.columns:
            columns_by_key.setdefault(normalise_name(column.name), []).append(column)
        return columns_by_key

    def has_column(self, name: str) -> bool:
        return normalise_name(name) in self._columns_by_key

    def get_column(self, name: str, key_path: KeyPath) -> Column:
        """Return the column `name`, ignoring case and spacing if there is no exact match."""
        candidates = self._columns_by_key.get(normalise_name(name), [])
        matches = [
            column for column in candidates if column.name == normalise_text(name)
        ] or candidates
        if not matches:
            hint = suggest_names(name, (column.name for column in self.columns))
            raise self.create_error(
                key_path, f"there is no column '{name}'. {hint}{self._format_header_note()}"
            )
        if len(matches) > 1:
            message = f"{len(matches)} columns are called '{name}'. Give each a name of its own."
            raise self.create_error(key_path, message)
        return matches[0]

    def _format_header_note(self) -> str:
        """Return the note on the header's position, which may explain an unknown name."""
        return "".join(f" {note}" for note in self.notes if "column names" in note)

    def get_numeric_values(self, name: str, key_path: KeyPath) -> Array:
        """Return the column `name` as numbers, NaN if missing. Raise if not numeric."""
        column = self.get_column(name, key_path)
        if column.ambiguity:
            raise self.create_cell_error(key_path, column, *column.ambiguity)
        if column.label_codes:
            return np.append(column.label_codes, np.nan)[
                np.nan_to_num(column.values, nan=-1).astype(int)
            ]
        if column.type in ("text", "date"):
            row = int(np.isnan(column.values).argmin())
            message = f"'{column.format_value(column.values[row]):.60}' is not a number."
            raise self.create_cell_error(
                key_path, column, row, f"{message} Choose a column of numbers."
            )
        return column.values

    def validate_no_sentinels(self, column: Column, key_path: KeyPath) -> None:
        """Raise an error if `column` has a sentinel, such as -999, far from other values."""
        values = column.values
        for sentinel in {np.fmin.reduce(values), np.fmax.reduce(values)}.intersection(SENTINELS):
            other_values = values[np.isfinite(values) & (values != sentinel)]
            is_outlier = len(other_values) and (
                np.abs(other_values).max() < abs(sentinel) / 2 or sentinel < 0 <= other_values.min()
            )
            if is_outlier and f"{sentinel:g}" not in self.not_missing:
                message = (
                    f"{sentinel:g} looks like a code for a missing value. List it in "
                    "`na_values` if it is one, and in `not_missing` if it is a number."
                )
                raise self.create_cell_error(
                    key_path, column, int((values == sentinel).argmax()), message
                )

    def create_spelling_error(
        self, key_path: KeyPath, column: Column, variants: tuple[int, int], hint: str
    ) -> SettingsError:
        """Return an error for two `variants` of a level, at the first row of the rarer."""
        row = int(min((column.values == code for code in variants), key=np.sum).argmax())
        first, second = (column.levels[code] for code in variants)
        return self.create_cell_error(
            key_path, column, row, f"both '{first}' and '{second}' occur. {hint}"
        )

    def format_row_location(self, row: int) -> str:
        """Return the file location of the zero-based `row`, such as `line 12 of a.csv`.

        The file is named only if `file` is a pattern.
        """
        suffix = "" if self.file in self.files else f" of {self.file_names[self.file_codes[row]]}"
        return f"{self.line_unit} {self.line_numbers[row]}{suffix}"

    def create_error(self, key_path: KeyPath, message: str) -> SettingsError:
        return SettingsError(ConfigIssue(key_path, f"{self.file}: {message}"))

    def create_cell_error(
        self, key_path: KeyPath, column: Column, row: int, message: str
    ) -> SettingsError:
        """Return an error whose message gives the location of `row` and `column`."""
        location = f"{self.file}, {self.format_row_location(row)}, column '{column.name}'"
        return SettingsError(ConfigIssue(key_path, f"{location}: {message}"))


def read_table(
    spec: Mapping[str, Any], expected_column: str | None = None, detect_subtotals: bool = True
) -> Table:
    """Read the table that `TableFile.get_source_spec()` describes.

    `expected_column` helps to find the sheet and the header. If `detect_subtotals` is false,
    a row may equal the sum of a few others, as a total effect does.
    """
    skipped_rows: list[int] = []  # indices among all rows of the files
    notes: list[str] = []
    while True:
        # A total's label may have made a numeric column text, so types are inferred again.
        table = _read_typed_table(spec, expected_column, skipped_rows, notes)
        summary = (
            None
            if spec.get("totals") == "keep"
            else find_summary_rows(table.columns, detect_subtotals)
        )
        if summary is None:
            return table
        description = _describe_summary_rows(table, summary)
        if not (summary.is_certain or (summary.is_complete and spec.get("totals") == "drop")):
            if summary.is_complete:
                hint = "Set `totals: drop` to leave such rows out"
            else:
                hint = "Take totals and subtotals out of the file"
            message = f"{description}. {hint}, or set `totals: keep` if they are observations."
            raise table.create_error(("data", "totals"), message)
        retained_rows = np.delete(np.arange(table.row_count + len(skipped_rows)), skipped_rows)
        skipped_rows += retained_rows[summary.rows].tolist()
        notes.append(f"Skipped, as no data: {description}.")


def _describe_summary_rows(table: Table, summary: SummaryRows) -> str:
    locations = []
    for row in summary.rows[:6]:
        labels = [
            c.format_value(c.values[row]) for c in table.columns if c.levels and c.values[row] >= 0
        ]
        locations.append(
            table.format_row_location(row) + (f" ('{' '.join(labels):.40}')" if labels else "")
        )
    omitted_count = len(summary.rows) - len(locations)
    location_list = ", ".join(locations) + (f" and {omitted_count:,} more" if omitted_count else "")
    return f"{location_list} {'holds' if len(locations) == 1 else 'hold'} {summary.description}"


def _read_typed_table(
    spec: Mapping[str, Any],
    expected_column: str | None,
    skipped_rows: Sequence[int],
    notes: Sequence[str],
) -> Table:
    raw_table, file_codes, files = read_files(spec, expected_column or spec.get("response"))
    retained_rows = np.delete(np.arange(len(file_codes)), skipped_rows)
    retain_rows(raw_table, retained_rows)
    raw_table.notes += notes
    columns = infer_column_types(raw_table, spec)
    table = Table(
        spec["file"],
        files,
        file_codes[retained_rows],
        columns,
        raw_table.line_numbers,
        raw_table.line_unit,
        raw_table.notes,
        spec.get("not_missing") or (),
    )
    if len(files) > 1:
        _validate_distinct_files(table)
    return table


def _validate_distinct_files(table: Table) -> None:
    """Raise an error if two files have the same rows, whatever their order and format."""
    columns = [column for column in table.columns if column.has_name] or table.columns
    bounds = np.searchsorted(table.file_codes, np.arange(len(table.files) + 1))
    name_by_hash: dict[bytes, str] = {}
    for name, start, stop in zip(table.file_names, bounds[:-1], bounds[1:], strict=True):
        values = np.array([column.values[start:stop] for column in columns])
        rows_hash = hashlib.sha256(values[:, np.lexsort(values)].tobytes()).digest()
        if (first_name := name_by_hash.setdefault(rows_hash, name)) != name:
            raise table.create_error(
                ("data", "file"),
                f"{first_name} and {name} have the same rows, which would be counted twice. Remove "
                "one. If they agree by chance, add a column that identifies each file's job.",
            )
