"""Reader of delimited text. The dialect is detected from the first lines."""

import csv
import gzip
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import dropwhile, islice, tee
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from simstat.core.cell import Array
from simstat.data.raw_table import (
    HEAD_LINES,
    ArrowColumn,
    FileFormatError,
    FileLine,
    RawTable,
    count_trimmed_cells,
    create_encoding_error,
    create_missing_header_error,
    describe_skipped_lines,
    find_header,
    has_column_name,
    is_text_cell,
    transpose_lines,
    validate_file_size,
    validate_table_size,
)
from simstat.data.text import TextDecodingError, open_text, read_chunks

CHUNK_SIZE = 1 << 20
_MIN_ARROW_CELLS = 20_000  # above this, Arrow's reader is tried first
ALIGNED_DELIMITER = "  "
# In order of precedence, which breaks ties.
DELIMITERS = {
    "\t": "tabs",
    ";": "semicolons",
    "|": "bars",
    ",": "commas",
    " ": "spaces",
    ALIGNED_DELIMITER: "two or more spaces",
}
_ALIGNMENT_GAP = re.compile(r"\s{2,}|\t")
_UNQUOTED_TAB = re.compile(r'("[^"]*")|\t')


class Dialect(NamedTuple):
    """A candidate delimiter, with the header that it implies and its score."""

    delimiter: str
    header_line: int  # one-based
    names: list[str]
    # (has several columns, most rows fit, has the expected column, number of rows that fit)
    score: tuple[bool, bool, bool, int]
    notes: list[str]


def read_delimited(spec: Mapping[str, Any], expected_column: str | None) -> RawTable:
    """Read the delimited text file that `spec` describes, which may be gzipped."""
    path = Path(spec["file"])
    encoding = spec.get("encoding")
    try:
        with open_binary(path) as stream, open_text(stream, encoding) as text:
            line_count, has_final_newline = _count_lines(read_chunks(text, encoding), stream)
            text.seek(0)
            head = _read_first_lines(text, (spec.get("header_line") or 0) + HEAD_LINES)
            dialect = _detect_dialect(head, spec, expected_column)
            width = len(dialect.names)
            validate_table_size(line_count - dialect.header_line, width, path.stat().st_size)
            line_numbers = np.arange(dialect.header_line, line_count) + 1
            use_arrow = len(line_numbers) * width > _MIN_ARROW_CELLS and _is_arrow_compatible(
                head, dialect
            )
            columns = _read_with_arrow(path, text.encoding, dialect) if use_arrow else None
            # If the row and line counts are equal, no quoted field spans lines and the line numbers
            # are valid.
            if columns is None or len(columns[0]) != len(line_numbers):
                columns, line_numbers = _read_with_csv_module(text, dialect)
    except (TextDecodingError, UnicodeError, LookupError) as error:
        raise create_encoding_error(error, encoding) from None
    notes = [f"Read as columns separated by {DELIMITERS[dialect.delimiter]}.", *dialect.notes]
    return RawTable(
        dialect.names,
        columns,
        line_numbers,
        "line",
        notes,
        prefers_decimal_point=dialect.delimiter != ";",
        has_final_newline=has_final_newline,
    )


def open_binary(path: Path) -> IO[bytes]:
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")  # type: ignore[return-value]


def _count_lines(chunks: Iterable[str], stream: IO[bytes]) -> tuple[int, bool]:
    """Return the line count of the `chunks` decoded from `stream`, and whether a newline ends them.

    Enforce the limit on the size of `stream`.
    """
    line_count, is_blank, chunk = 0, True, ""
    for chunk in chunks:
        validate_file_size(stream.tell())
        line_count += chunk.count("\n")
        is_blank = is_blank and chunk.isspace()
    if is_blank:
        raise FileFormatError("the file is empty. Export the table again.")
    return line_count + (not chunk.endswith("\n")), chunk.endswith("\n")


def _read_first_lines(text: IO[str], max_lines: int) -> list[str]:
    head: list[str] = []
    character_count = 0
    while len(head) < max_lines and (line := text.readline(32 * CHUNK_SIZE)):
        head.append(line)
        character_count += len(line)
        if character_count > 32 * CHUNK_SIZE or (
            character_count > CHUNK_SIZE and len(head) >= max_lines - HEAD_LINES + 10
        ):
            break
    return head


def _split_lines(lines: Iterable[str], delimiter: str, strict: bool = False) -> Iterator[FileLine]:
    """Yield the number and cells of each record. Unless `strict`, stop silently on error."""
    if delimiter == " ":
        lines = (_UNQUOTED_TAB.sub(lambda m: m[1] or " ", line.strip()) + "\n" for line in lines)
    elif delimiter == ALIGNED_DELIMITER:
        lines, delimiter = (_ALIGNMENT_GAP.sub("\t", line.strip()) + "\n" for line in lines), "\t"
    else:
        lines = (line.rstrip(" \n") + "\n" for line in lines)
    lines, raw_lines = tee(lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    line_number = 1
    try:
        for cells in reader:
            # An unclosed quote would consume the following rows, so a multi-line row is parsed
            # strictly.
            record_lines = list(islice(raw_lines, reader.line_num + 1 - line_number))
            if strict and len(record_lines) > 1:
                next(csv.reader(record_lines, reader.dialect, strict=True))
            yield line_number, cells
            line_number = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise FileFormatError(
                f"line {line_number} cannot be split into cells ({error}). Close its quotes, "
                "and double any quote inside quoted text."
            ) from None


def _detect_dialect(
    head: list[str], spec: Mapping[str, Any], expected_column: str | None
) -> Dialect:
    configured_delimiter = spec.get("delimiter")
    delimiters = (
        [{"tab": "\t", "space": " "}.get(configured_delimiter, configured_delimiter)]
        if configured_delimiter
        else DELIMITERS
    )
    candidates = (
        _score_delimiter(head, delimiter, spec.get("header_line"), expected_column)
        for delimiter in delimiters
    )
    best = max(filter(None, candidates), key=lambda dialect: dialect.score, default=None)
    if best is None:
        raise create_missing_header_error(spec.get("header_line"))
    return best


def _score_delimiter(
    head: list[str], delimiter: str, header_line: int | None, expected_column: str | None
) -> Dialect | None:
    """Return the dialect that `delimiter` implies, or None if it gives no header."""
    lines = [line for line in _split_lines(head, delimiter) if count_trimmed_cells(line[1])]
    header_index = find_header(lines, header_line, expected_column)
    if header_index is None:
        return None
    line_number, names = lines[header_index]
    rows = [cells for _, cells in lines[header_index + 1 :]]
    if delimiter == " " and names[0] == "#" and rows and len(rows[0]) < len(names):
        names = names[1:]
    # Unquoted decimal commas also produce one extra cell, whereas R always quotes its header.
    elif _has_row_names(rows, len(names)) and (delimiter != "," or '"' in head[line_number - 1]):
        names = ["", *names]
    name_count = count_trimmed_cells(names)
    has_short_row = any(len(cells) < len(names) for cells in rows)
    if has_short_row and all(count_trimmed_cells(cells) <= name_count for cells in rows):
        names = names[:name_count]
    fitting_count = sum(count_trimmed_cells(cells) <= len(names) <= len(cells) for cells in rows)
    score = (
        name_count > 1,
        2 * fitting_count > len(rows),
        has_column_name(names, expected_column),
        fitting_count,
    )
    return Dialect(
        delimiter, line_number, names, score, describe_skipped_lines(lines, header_index, "line")
    )


def _has_row_names(rows: list[list[str]], width: int) -> bool:
    """Return whether each row starts with an unheaded name, as R's write.table writes."""
    first_cells = [cells[0] for cells in rows]
    return (
        all(len(cells) == width + 1 for cells in rows)
        and any(count_trimmed_cells(cells) > width for cells in rows)
        and len(set(first_cells)) == len(first_cells)
        and all(cell.isdecimal() or is_text_cell(cell) or cell == "null" for cell in first_cells)
    )


def _read_with_csv_module(text: IO[str], dialect: Dialect) -> tuple[list[ArrowColumn], Array]:
    """Return the columns and line numbers. This is slow, but can locate a malformed line."""
    text.seek(0)
    lines = _split_lines(text, dialect.delimiter, strict=True)
    return transpose_lines(
        dropwhile(lambda line: line[0] <= dialect.header_line, lines), len(dialect.names)
    )


def _is_arrow_compatible(head: list[str], dialect: Dialect) -> bool:
    """Return false for space delimiters, a space before a quote, or a multi-line header."""
    is_space_delimited = dialect.delimiter in (" ", ALIGNED_DELIMITER)
    has_space_before_quote = f'{dialect.delimiter} "' in "".join(head)
    return not (is_space_delimited or has_space_before_quote or "\n" in "".join(dialect.names))


def _read_with_arrow(path: Path, encoding: str, dialect: Dialect) -> list[ArrowColumn] | None:
    """Return the columns, or None if Arrow fails, as it does for a ragged table."""
    names = [str(j) for j in range(len(dialect.names))]
    read_options = pyarrow.csv.ReadOptions(
        use_threads=False,
        block_size=max(8 * CHUNK_SIZE, 2048 * len(names)),
        skip_rows=dialect.header_line,
        column_names=names,
        encoding="utf8" if encoding in ("ascii", "utf-8-sig") else encoding,
    )
    parse_options = pyarrow.csv.ParseOptions(delimiter=dialect.delimiter, ignore_empty_lines=False)
    convert_options = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
    try:
        with pa.input_stream(path, "gzip" if path.suffix.lower() == ".gz" else None) as stream:
            return pyarrow.csv.read_csv(
                stream, read_options, parse_options, convert_options
            ).columns
    except pa.ArrowException:
        return None
