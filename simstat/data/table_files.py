"""Reading of the files that a table's `file` matches. An error names the file that caused it."""

import lzma
import os
import zlib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from simstat.core.cell import Array
from simstat.core.errors import ConfigIssue, SettingsError, SimstatError, suggest_names
from simstat.core.file_patterns import is_pattern, list_matching_files, split_pattern
from simstat.core.hashing import hash_file
from simstat.data.concatenation import concatenate_tables
from simstat.data.formats import Reader, select_reader
from simstat.data.raw_table import (
    FileFormatError,
    RawTable,
    remove_non_data_rows,
)

# The exceptions that the format readers raise for a corrupt file.
_READ_ERRORS = (OSError, EOFError, UnicodeError, zlib.error, lzma.LZMAError, pa.ArrowException)


def read_files(
    spec: Mapping[str, Any], expected_column: str | None
) -> tuple[RawTable, Array, dict[str, str]]:
    """Return the rows of the files of `spec`, each row's file index, and the hashes by path."""
    if not (paths := list_matching_files(spec["file"])):
        raise SettingsError(_create_issue(spec["file"], _create_missing_file_error(spec["file"])))
    raw_tables, hashes, issues = {}, {}, []
    for name, path in zip(shorten_paths(paths), paths, strict=True):
        try:
            reader = select_reader(Path(path))
            # Hashing precedes reading, so that a file still being written invalidates the cache.
            hashes[path] = hash_file(path) or ""
            raw_tables[name] = _read_raw_table(reader, {**spec, "file": path}, expected_column)
        except (SimstatError, *_READ_ERRORS) as error:
            issues.append(_create_issue(path, error))
    if issues:
        raise SettingsError(*issues)
    row_counts = [len(raw_table.line_numbers) for raw_table in raw_tables.values()]
    try:
        return concatenate_tables(raw_tables), np.repeat(np.arange(len(paths)), row_counts), hashes
    except FileFormatError as error:
        raise SettingsError(_create_issue(spec["file"], error)) from None


def shorten_paths(paths: Collection[str]) -> list[str]:
    directory = os.path.commonpath([Path(path).parent for path in paths])
    return [str(Path(path).relative_to(directory)) for path in paths]


def _create_issue(file: str, error: BaseException) -> ConfigIssue:
    key = error.key if isinstance(error, FileFormatError) else "file"
    if isinstance(error, SimstatError):
        return ConfigIssue(("data", key), f"{file}: {error}")
    message = f"{file}: it cannot be read ({error}). Check the file, or export it again."
    return ConfigIssue(("data", key), message)


def _create_missing_file_error(file: str) -> FileFormatError:
    directory, name = split_pattern(file)
    sibling_names = sorted(path.name for path in directory.glob("*.*") if path.is_file())
    reason = "no file matches this pattern" if is_pattern(file) else "there is no such file"
    hint = suggest_names(name, sibling_names)
    return FileFormatError(
        f"{reason}; paths are relative to the config's directory. {hint}".rstrip()
    )


def _read_raw_table(
    reader: Reader, spec: Mapping[str, Any], expected_column: str | None
) -> RawTable:
    raw_table = reader(spec, expected_column)
    remove_non_data_rows(raw_table, spec.get("keep_footers", False))
    if not len(raw_table.line_numbers):
        raise FileFormatError("there are no rows below the column names. Export the table again.")
    return raw_table
