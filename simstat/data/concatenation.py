"""Concatenation of the untyped tables of several files, with columns matched by name."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from simstat.core.errors import abbreviate_names
from simstat.data.raw_table import (
    ArrowColumn,
    FileFormatError,
    RawTable,
    is_string_column,
    normalise_name,
    normalise_text,
    validate_table_size,
)

_ColumnKey = tuple[str, int]  # a name, and its occurrence number in the header
_ValueLabels = Mapping[str, float | None]


def concatenate_tables(tables: Mapping[str, RawTable]) -> RawTable:
    """Return the rows of `tables`, which are keyed by file name, in the first one's column order.

    Types are inferred afterwards, so that they do not depend on how rows are divided into files.
    """
    first, *others = parts = list(tables.values())
    if not others:
        return first
    indices_by_file = {name: _index_columns(table) for name, table in tables.items()}
    _validate_same_columns(indices_by_file)
    _validate_text_files(tables)
    line_numbers = np.concatenate([table.line_numbers for table in parts])
    validate_table_size(len(line_numbers), len(first.names))
    joined = RawTable(
        names=[],
        columns=[],
        line_numbers=line_numbers,
        line_unit=first.line_unit,
        notes=_merge_notes(tables),
        prefers_decimal_point=first.prefers_decimal_point,
        has_native_nulls=all(table.has_native_nulls for table in parts),
    )
    for key, first_index in next(iter(indices_by_file.values())).items():
        sources = [(table, indices_by_file[name][key]) for name, table in tables.items()]
        columns = _unify_types([table.columns[j] for table, j in sources])
        joined.names.append(first.names[first_index])
        joined.columns.append(pa.chunked_array([c for cells in columns for c in cells.chunks]))
        labels = [table.value_labels.get(j) for table, j in sources]
        if any(labels) and is_string_column(columns[0]):
            joined.value_labels[len(joined.names) - 1] = _merge_value_labels(labels, columns)
    return joined


def _index_columns(table: RawTable) -> dict[_ColumnKey, int]:
    """Return each column's index, except for the empty one that a trailing delimiter makes."""
    indices: dict[_ColumnKey, int] = {}
    variant_counts = Counter(map(normalise_name, table.names))
    occurrences: Counter[str] = Counter()
    for index, (name, cells) in enumerate(zip(table.names, table.columns, strict=True)):
        # Case and spacing are ignored, unless they distinguish two columns such as n and N.
        is_unique = variant_counts[normalise_name(name)] == 1
        name = normalise_name(name) if is_unique else normalise_text(name)
        if name or not is_string_column(cells) or pc.any(pc.not_equal(cells, "")).as_py():
            occurrences[name] += 1
            indices[name, occurrences[name]] = index
    return indices


def _validate_same_columns(indices_by_file: Mapping[str, Mapping[_ColumnKey, int]]) -> None:
    """Raise `FileFormatError` for the first file whose columns differ from those of most files."""
    keys_by_file = {name: frozenset(indices) for name, indices in indices_by_file.items()}
    expected = Counter(keys_by_file.values()).most_common(1)[0][0]
    reference = next(name for name, keys in keys_by_file.items() if keys == expected)
    for name, keys in keys_by_file.items():
        if keys != expected:
            verb, differing = (
                ("lacks", expected - keys) if expected - keys else ("has", keys - expected)
            )
            column_names = abbreviate_names(
                f"'{key[0]}'" if key[0] else "an unnamed column" for key in sorted(differing)
            )
            raise FileFormatError(
                f"{name} {verb} {column_names}, unlike {reference}. Give every file the same "
                "columns, or use a pattern that does not match this file."
            )


def _validate_text_files(tables: Mapping[str, RawTable]) -> None:
    """Raise `FileFormatError` if a file may be truncated, or may have another decimal mark."""
    # A number that is truncated in the last column still parses, so only the line end shows it.
    if any(table.has_final_newline for table in tables.values()) and (
        truncated := [name for name, table in tables.items() if table.has_final_newline is False]
    ):
        raise FileFormatError(
            f"the last line of {abbreviate_names(truncated)} has no line end, unlike those of the "
            "other files, so it may be truncated. Write the file again, or end or delete that line."
        )
    file_by_convention = {t.prefers_decimal_point: name for name, t in tables.items()}
    if len(file_by_convention) > 1:
        raise FileFormatError(
            f"{file_by_convention[False]} is separated by semicolons, unlike "
            f"{file_by_convention[True]}, so their decimal marks may differ. Save the files alike."
        )


def _unify_types(columns: Sequence[ArrowColumn]) -> list[ArrowColumn]:
    """Return `columns` as strings if any of them holds a string, and otherwise as numbers."""
    has_strings = any(is_string_column(c) and c.null_count < len(c) for c in columns)
    return [cells.cast(pa.string() if has_strings else pa.float64()) for cells in columns]


def _merge_value_labels(
    labels_by_file: Sequence[_ValueLabels | None], columns: Sequence[ArrowColumn]
) -> _ValueLabels:
    """Return the labels of all files. They keep their codes only if the files agree on them."""
    pairs = dict.fromkeys(
        pair
        for labels, cells in zip(labels_by_file, columns, strict=True)
        for pair in (labels or dict.fromkeys(cells.drop_null().unique().to_pylist())).items()
    )
    codes = {label: code for label, code in pairs if code is not None}
    if len(set(codes.values())) == len(pairs):
        return dict(sorted(codes.items(), key=lambda item: item[1]))
    return dict.fromkeys(label for label, _ in pairs)


def _merge_notes(tables: Mapping[str, RawTable]) -> list[str]:
    """Return each distinct note once, after the names of its files unless it applies to all."""
    files_by_note: dict[str, list[str]] = {}
    for name, table in tables.items():
        for note in table.notes:
            files_by_note.setdefault(note, []).append(name)
    notes = [
        note if len(names) == len(tables) else f"{abbreviate_names(names)}: {note}"
        for note, names in files_by_note.items()
    ]
    first_name, *_, last_name = tables
    return [f"{len(tables):,} files were joined, from {first_name} to {last_name}.", *notes]
