"""Untyped table cells: header detection, size limits, and removal of empty and footer rows."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from simstat.core.cell import Array
from simstat.core.errors import SimstatError
from simstat.core.machine import get_physical_memory
from simstat.data.text import TextDecodingError

MAX_BYTES = 5_000_000_000
MAX_TABLE_CELLS = 250_000_000
MAX_COLUMNS = 100_000
HEAD_LINES = 200  # lines searched for the header

PADDING_CHARACTERS = " \t\r\n\0\xa0\u200b\u202f\u3000\ufeff"
MISSING_MARKERS = ("", "?", ".", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null")
AMBIGUOUS_MARKERS = ("NA", "N/A", "n/a", "NaN", "nan", "NULL", "null")  # these can also be names
_NUMBER_PATTERN = re.compile(r"[-+−]?[.,]?\d[\d.,]*([eE][-+]?\d+)?")
TOTAL_PATTERN = re.compile(r"(?i)^(totals?|grand total|sum):?$")

NESTED_COLUMNS_NOTE = "Columns of lists or records were skipped."

ArrowColumn = Any  # a pyarrow array
FileLine = tuple[int, list[str]]  # line number and cells


class FileFormatError(SimstatError):
    """An error in a file. The message omits the file name; `key` is the related setting."""

    SUPPORTED_FORMATS_HINT = "Save the table as CSV, xlsx, Parquet or JSON Lines."

    def __init__(self, message: str, key: str = "file") -> None:
        super().__init__(message)
        self.key = key


def create_encoding_error(error: Exception, encoding: str | None) -> FileFormatError:
    """Return the error for a table that does not decode as `encoding`."""
    reason = (
        error.reason if isinstance(error, TextDecodingError) else f"it cannot be decoded ({error})."
    )
    return FileFormatError(
        f"{reason} Save the file as UTF-8, or name its encoding under `data`: for example "
        "`encoding: cp1252` for Western European Windows, or `encoding: utf-16` for Excel's "
        "Unicode Text (`encoding: utf-16-le` or `utf-16-be` if it has no byte-order mark).",
        "encoding" if encoding else "file",
    )


@dataclass
class RawTable:
    """The columns of a file before type inference."""

    names: list[str]  # empty for unnamed columns
    columns: list[ArrowColumn]  # strings, or numbers if the format is typed
    line_numbers: Array  # the line or row number of each row in the file
    line_unit: str  # "line" or "row"
    notes: list[str] = field(default_factory=list)
    prefers_decimal_point: bool = True  # read 1.234 as a decimal unless other values conflict
    has_native_nulls: bool = False  # the format has native missing values, so NA is a label
    has_final_newline: bool | None = None  # None unless the file is delimited text
    # By column index: a factor's labels in order, each with its numeric code, if any.
    value_labels: dict[int, Mapping[str, float | None]] = field(default_factory=dict)


def normalise_text(text: str) -> str:
    """Return `text` without padding, in Unicode normal form C, with no-break spaces as spaces."""
    text = text.strip(PADDING_CHARACTERS).replace("\xa0", " ").replace("\u202f", " ")
    return unicodedata.normalize("NFC", text)


def normalise_name(name: str) -> str:
    """Return `name` without case, spaces, underscores or NumPy's leading #, for matching."""
    return re.sub(r"^#\s(?=.)|[\s_]", "", normalise_text(name).casefold())


def is_text_cell(cell: str) -> bool:
    """Return whether `cell` is neither a number nor a missing-value marker."""
    cell = cell.strip(PADDING_CHARACTERS)
    return cell not in MISSING_MARKERS and not _NUMBER_PATTERN.fullmatch(cell)


def count_trimmed_cells(cells: Sequence[str]) -> int:
    """Return the number of `cells`, excluding trailing empty ones."""
    count = len(cells)
    while count and not cells[count - 1].strip(PADDING_CHARACTERS):
        count -= 1
    return count


def has_column_name(cells: Sequence[str], name: str | None) -> bool:
    """Return whether `name` matches one of the header `cells`."""
    return name is not None and normalise_name(name) in map(
        normalise_name, filter(_is_possible_name, cells)
    )


def _is_possible_name(cell: str) -> bool:
    return is_text_cell(cell) or cell.strip(PADDING_CHARACTERS) in AMBIGUOUS_MARKERS


def validate_table_size(row_count: int, column_count: int, text_bytes: int = 0) -> None:
    """Raise `FileFormatError` if the table exceeds the size limits or physical memory."""
    memory_bytes = get_physical_memory()
    required_bytes = text_bytes + 16 * row_count * column_count  # columns plus matrix
    if column_count > MAX_COLUMNS or row_count * column_count > MAX_TABLE_CELLS:
        reason = f"is past the limit of {MAX_TABLE_CELLS:,} cells and {MAX_COLUMNS:,} columns"
    elif required_bytes > memory_bytes:
        reason = (
            f"needs {required_bytes / 1e9:.1f} GB of memory, "
            f"and this machine has {memory_bytes / 1e9:.1f}"
        )
    else:
        return
    hint = "Keep only the rows and columns that the study needs."
    raise FileFormatError(f"{row_count:,} rows by {column_count:,} columns {reason}. {hint}")


def validate_file_size(byte_count: int, limit: int = MAX_BYTES) -> None:
    if byte_count > limit:
        raise FileFormatError(
            f"it holds more than the limit of {limit:,} bytes. Keep only the rows and columns "
            "that the study needs, or save it as Parquet."
        )


def find_header(
    head: Sequence[FileLine], header_line: int | None, expected_column: str | None
) -> int | None:
    """Return the index of the header in `head`, the first non-empty lines, or None.

    If `header_line` is None, the header is the line that is about as wide as the others, has
    `expected_column`, and has more text cells than a title above or the data below. Ties go
    to the first line, because a line of units follows the header.
    """
    if header_line is not None:
        return next((i for i, (number, _) in enumerate(head) if number == header_line), None)
    widths = Counter(len(cells) for _, cells in head)
    modal_width = max(widths, key=lambda width: (widths[width], width), default=0)

    def score_line(i: int) -> tuple[int, int]:
        cells = head[i][1]
        text_cell_count = sum(map(is_text_cell if i else _is_possible_name, cells))
        has_modal_width = (
            text_cell_count > 0
            and modal_width - 1 <= len(cells)
            and count_trimmed_cells(cells) <= modal_width + 1
        )
        return has_modal_width + has_column_name(cells, expected_column), text_cell_count

    best = max(range(len(head)), key=score_line, default=None)
    return best if best is not None and score_line(best)[1] else None


def create_missing_header_error(header_line: int | None) -> FileFormatError:
    if header_line is not None:
        return FileFormatError(
            f"line {header_line} is empty. Give the line of column names.", "header_line"
        )
    return FileFormatError(
        "there is no line of column names. Add one above the values, or point to it with "
        "`header_line`."
    )


def describe_skipped_lines(
    head: Sequence[FileLine], header_index: int, line_unit: str
) -> list[str]:
    """Return a note if lines above the header were skipped, or else an empty list."""
    note = f"The column names are in {line_unit} {head[header_index][0]}; all above was skipped."
    return [note] if header_index else []


def transpose_lines(lines: Iterable[FileLine], width: int) -> tuple[list[ArrowColumn], Array]:
    """Return the columns of `lines`, and the line number of each row.

    A line whose width is not `width` is an error, unless it is a trailing note.
    """
    chunks: list[list[ArrowColumn]] = [[] for _ in range(width)]
    line_numbers: list[int] = []
    rows = iter(_iter_fixed_width_lines(lines, width))
    while batch := list(islice(rows, max(100, 500_000 // width))):
        line_numbers += (number for number, _ in batch)
        validate_table_size(len(line_numbers), width)
        for chunk, cells in zip(chunks, zip(*(c for _, c in batch), strict=True), strict=True):
            chunk.append(pa.array(cells, pa.string()))
    return [pa.chunked_array(chunk, pa.string()) for chunk in chunks], np.array(line_numbers, int)


def _iter_fixed_width_lines(lines: Iterable[FileLine], width: int) -> Iterable[FileLine]:
    first_short_line = None
    for number, cells in lines:
        if len(cells) == width and first_short_line is None:
            yield number, cells
            continue
        filled_count = count_trimmed_cells(cells)
        if filled_count == 1 and len(cells) < width and is_text_cell(cells[0]):
            first_short_line = first_short_line or (number, 1)
        elif filled_count and (first_short_line or filled_count > width or len(cells) < width):
            number, count = first_short_line or (
                number,
                filled_count if filled_count > width else len(cells),
            )
            count_text = f"{count} cells" if count > 1 else "1 cell"
            raise FileFormatError(
                f"line {number} has {count_text} where the header has {width}. "
                "Give every column a value or NA, and quote text that holds the delimiter; if the "
                "layout was misjudged, set `delimiter` or `header_line`."
            )
        yield number, (cells + [""] * width)[:width]


def remove_non_data_rows(raw_table: RawTable, keep_footers: bool = False) -> None:
    """Remove empty rows, repeated headers, and trailing notes and incomplete totals, in place."""
    empty_rows = np.arange(len(raw_table.line_numbers))
    for cells in raw_table.columns:
        if not len(empty_rows):
            break
        candidates = cells if len(empty_rows) == len(cells) else cells.take(empty_rows)
        is_blank = (
            pc.equal(pc.utf8_trim(candidates, PADDING_CHARACTERS), "")
            if is_string_column(candidates)
            else candidates.is_null()
        )
        empty_rows = empty_rows[is_blank.fill_null(True).to_numpy()]
    retained_rows = np.delete(np.arange(len(raw_table.line_numbers)), empty_rows)
    if len(empty_rows):
        raw_table.notes.append(f"Empty {raw_table.line_unit}s skipped: {len(empty_rows):,}.")
    if all(map(is_string_column, raw_table.columns)) and not raw_table.has_native_nulls:
        retained_rows = _drop_repeated_headers(raw_table, retained_rows)
        if not keep_footers:
            retained_rows = _drop_footer_rows(raw_table, retained_rows)
    retain_rows(raw_table, retained_rows)


def _drop_repeated_headers(raw_table: RawTable, rows: Array) -> Array:
    """Return `rows` without those that repeat the header, as in concatenated files.

    Raise `FileFormatError` if such a row has the names in another order.
    """
    names = list(map(normalise_text, raw_table.names))

    def read_row(row: int) -> list[str]:
        return [normalise_text(cells[row].as_py() or "") for cells in raw_table.columns]

    # In a column of text, a name could be a value.
    numeric_columns = (
        cells
        for cells, cell in zip(
            raw_table.columns, read_row(rows[0]) if len(rows) else (), strict=False
        )
        if _NUMBER_PATTERN.fullmatch(cell)
    )
    if (column := next(numeric_columns, None)) is None:
        return rows
    text_names = pa.array(filter(is_text_cell, names), pa.string())
    is_name = pc.is_in(pc.utf8_trim(column, PADDING_CHARACTERS), text_names)
    header_rows = [
        r for r in np.flatnonzero(is_name).tolist() if sorted(read_row(r)) == sorted(names)
    ]
    for row in (row for row in header_rows if read_row(row) != names):
        raise FileFormatError(
            f"{raw_table.line_unit} {raw_table.line_numbers[row]} repeats the column names in "
            "another order. Give the joined files the same order of columns."
        )
    if header_rows:
        raw_table.notes.append(f"Repeated headers skipped: {len(header_rows):,}.")
        return rows[~np.isin(rows, header_rows)]
    return rows


def _drop_footer_rows(raw_table: RawTable, rows: Array) -> Array:
    for _ in range(HEAD_LINES):
        if len(rows) < 2 or not (label := _find_footer_label(raw_table, rows[-1])):
            break
        location = f"{raw_table.line_unit} {raw_table.line_numbers[rows[-1]]}"
        raw_table.notes.append(f"Skipped {location} ('{label:.40}'): not data.")
        rows = rows[:-1]
    return rows


def retain_rows(raw_table: RawTable, rows: Array) -> None:
    """Restrict `raw_table` to the indices `rows`, in place."""
    if len(rows) < len(raw_table.line_numbers):
        for j, cells in enumerate(raw_table.columns):
            raw_table.columns[j] = cells.take(rows)
        raw_table.line_numbers = raw_table.line_numbers[rows]


def is_string_column(cells: ArrowColumn) -> bool:
    return pa.types.is_string(cells.type)


def _find_footer_label(raw_table: RawTable, row: int) -> str | None:
    """Return the text that identifies `row` as a note or an incomplete total, or None.

    A total that fills its row like an observation is detected later, by its values.
    """
    cells = [cells[row].as_py() or "" for cells in raw_table.columns]
    previous_cells = [cells[row - 1].as_py() or "" for cells in raw_table.columns]
    filled_indices = [j for j, cell in enumerate(cells) if cell.strip(PADDING_CHARACTERS)]
    is_single_cell = len(filled_indices) == 1 < len(cells) and not any(
        raw_table.names[: filled_indices[0]]
    )
    has_gaps = len(filled_indices) < sum(
        bool(cell.strip(PADDING_CHARACTERS)) for cell in previous_cells
    )
    for j in filled_indices:
        is_total = TOTAL_PATTERN.search(normalise_text(cells[j])) and (
            has_gaps or not is_text_cell(previous_cells[j])
        )
        is_footer = is_text_cell(cells[j]) if is_single_cell else is_total
        if is_footer and pc.index(raw_table.columns[j], cells[j]).as_py() == row:
            return normalise_text(cells[j])
    return None
