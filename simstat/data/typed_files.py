"""Readers of workbooks, Parquet files and Arrow files, whose cells are typed."""

import re
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime, time
from itertools import dropwhile, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
lazy from pyarrow import feather, parquet

from simstat.core.errors import suggest_names
from simstat.data.merged_cells import MergedRange, iter_filled_rows, load_sheet
from simstat.data.raw_table import (
    HEAD_LINES,
    NESTED_COLUMNS_NOTE,
    ArrowColumn,
    FileFormatError,
    FileLine,
    RawTable,
    count_trimmed_cells,
    create_missing_header_error,
    describe_skipped_lines,
    find_header,
    has_column_name,
    is_text_cell,
    normalise_name,
    transpose_lines,
    validate_file_size,
    validate_table_size,
)

MAX_WORKBOOK_BYTES = 2_500_000_000  # uncompressed
_THOUSANDS_LIKE_PATTERN = re.compile(r"-?\d{1,3}\.\d{3}")


class SheetCandidate(NamedTuple):
    """A worksheet that may contain the table, with its header and score."""

    name: str
    cells: Any
    merged_ranges: list[MergedRange]
    head: list[FileLine]
    header_index: int
    score: tuple[bool, bool]  # has the expected column; has numbers below the header


def read_parquet(spec: Mapping[str, Any], expected_column: str | None) -> RawTable:
    """Read the non-nested columns of the Parquet file that `spec` describes."""
    with parquet.ParquetFile(spec["file"]) as file:
        validate_table_size(file.metadata.num_rows, file.metadata.num_columns)
        return _convert_arrow_table(file.read(use_threads=False))


def read_feather(spec: Mapping[str, Any], expected_column: str | None) -> RawTable:
    """Read the non-nested columns of the Feather (Arrow IPC) file that `spec` describes."""
    with warnings.catch_warnings(action="ignore"):  # version 1 of the format is deprecated
        return _convert_arrow_table(feather.read_table(spec["file"], use_threads=False))


def read_arrow_stream(spec: Mapping[str, Any], expected_column: str | None) -> RawTable:
    """Read the non-nested columns of the Arrow IPC stream that `spec` describes."""
    with pa.OSFile(spec["file"]) as file:
        return _convert_arrow_table(pa.ipc.open_stream(file).read_all())


def _convert_arrow_table(table: pa.Table) -> RawTable:
    validate_table_size(table.num_rows, table.num_columns)
    table.validate(full=True)
    flat_indices = [j for j, field in enumerate(table.schema) if not pa.types.is_nested(field.type)]
    notes = [NESTED_COLUMNS_NOTE] if len(flat_indices) < table.num_columns else []
    table = table.select(flat_indices)
    # Polars writes categories as string views, from which Arrow cannot take elements.
    for j, field in enumerate(table.schema):
        if pa.types.is_dictionary(field.type) and pa.types.is_string_view(field.type.value_type):
            string_type = pa.dictionary(field.type.index_type, pa.string(), field.type.ordered)
            table = table.set_column(j, field.name, table.column(j).cast(string_type))
    columns = [cast_to_string_or_float(cells) for cells in table.columns]
    raw_table = RawTable(table.column_names, columns, np.arange(table.num_rows) + 1, "row", notes)
    is_from_frame = not {b"pandas", b"r"}.isdisjoint(table.schema.metadata or {})
    for j, cells in enumerate(table.columns):
        if categories := _get_declared_categories(cells, is_from_frame):
            raw_table.value_labels[j] = dict.fromkeys(categories)
    return raw_table


def _get_declared_categories(cells: ArrowColumn, is_from_frame: bool) -> list[str]:
    """Return the categories of a dictionary column in declared order, or an empty list.

    Outside pandas and R, an unordered dictionary in order of first appearance is only
    compression.
    """
    if not pa.types.is_dictionary(cells.type):
        return []
    # A row group may store only the categories that it uses, so the largest dictionary comes first.
    dictionaries = sorted((chunk.dictionary for chunk in cells.chunks), key=len, reverse=True)
    categories = pa.chunked_array(dictionaries, cells.type.value_type).cast(pa.string()).unique()
    is_declared = cells.type.ordered or is_from_frame
    if not is_declared and categories.equals(cells.cast(pa.string()).drop_null().unique()):
        return []
    return categories.drop_null().to_pylist()


def cast_to_string_or_float(cells: ArrowColumn) -> ArrowColumn:
    """Return `cells` as float64 if they are numeric, and otherwise as strings."""
    if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
        return cells.cast(pa.float64(), safe=False)
    text = cells.cast(pa.string())
    # Arrow rounds correctly from text, but not from a decimal.
    return text.cast(pa.float64()) if pa.types.is_decimal(cells.type) else text


def read_workbook(spec: Mapping[str, Any], expected_column: str | None) -> RawTable:
    """Read the table in the workbook that `spec` describes."""
    from python_calamine import CalamineError, CalamineWorkbook

    # An xls file is not a zip archive, and calamine reports a corrupt archive itself.
    with (
        suppress(zipfile.BadZipFile, NotImplementedError),
        zipfile.ZipFile(spec["file"]) as archive,
    ):
        validate_file_size(sum(part.file_size for part in archive.infolist()), MAX_WORKBOOK_BYTES)
    try:
        with (
            Path(spec["file"]).open("rb") as file,
            CalamineWorkbook.from_filelike(file) as workbook,
        ):
            sheet = _select_sheet(
                list(_iter_candidate_sheets(workbook, spec, expected_column)), spec
            )
    except CalamineError as error:
        message = f"it cannot be read as a workbook ({error}). Save the table as xlsx or CSV."
        raise FileFormatError(message) from None
    header_line, names = sheet.head[sheet.header_index]
    body = dropwhile(
        lambda line: line[0] <= header_line,
        _iter_sheet_lines(sheet.cells, sheet.merged_ranges, spec),
    )
    notes = [
        f"Read from the sheet '{sheet.name}'.",
        *describe_skipped_lines(sheet.head, sheet.header_index, "row"),
    ]
    return RawTable(names, *transpose_lines(body, len(names)), "row", notes)


def _iter_candidate_sheets(
    workbook: Any, spec: Mapping[str, Any], expected_column: str | None
) -> Iterator[SheetCandidate]:
    """Yield the requested or visible sheets that have a header."""
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    if (requested_sheet := spec.get("sheet")) is not None:
        all_names = [sheet.name for sheet in sheets]
        names = [
            name for name in all_names if normalise_name(name) == normalise_name(requested_sheet)
        ]
        names = names or [name for i, name in enumerate(all_names, 1) if str(i) == requested_sheet]
        if not names:
            hint = suggest_names(requested_sheet, all_names)
            raise FileFormatError(f"there is no sheet '{requested_sheet}'. {hint}", "sheet")
    for name in names:
        cells, ranges = load_sheet(workbook, name, spec["file"])
        lines = islice(
            _iter_sheet_lines(cells, ranges, spec), (spec.get("header_line") or 0) + HEAD_LINES
        )
        head = [line for line in lines if count_trimmed_cells(line[1])]
        header_index = find_header(head, spec.get("header_line"), expected_column)
        if header_index is not None:
            body_cells = (cell for _, row in head[header_index + 1 :] for cell in row)
            has_numbers = any(cell and not is_text_cell(cell) for cell in body_cells)
            score = has_column_name(head[header_index][1], expected_column), has_numbers
            yield SheetCandidate(name, cells, ranges, head, header_index, score)


def _select_sheet(sheets: list[SheetCandidate], spec: Mapping[str, Any]) -> SheetCandidate:
    if not sheets:
        raise create_missing_header_error(spec.get("header_line"))
    max_score = max(sheet.score for sheet in sheets)
    best_sheets = [sheet for sheet in sheets if sheet.score == max_score]
    if len(best_sheets) > 1:
        names = ", ".join(f"'{sheet.name}'" for sheet in best_sheets)
        raise FileFormatError(
            f"the table could be on any of the sheets {names}. Name one as `sheet`."
        )
    return best_sheets[0]


def _iter_sheet_lines(
    sheet: Any, ranges: list[MergedRange], spec: Mapping[str, Any]
) -> Iterator[FileLine]:
    decimal_mark = spec.get("decimal") or "."
    for row_number, row in enumerate(iter_filled_rows(sheet, ranges), 1):
        yield row_number, [_format_cell(value, decimal_mark) for value in row]


def _format_cell(value: Any, decimal_mark: str) -> str:
    """Return `value` as text, because a column can mix numbers and numeric strings."""
    if isinstance(value, float):
        text = repr(value).removesuffix(".0")
        return (text + "0" if _THOUSANDS_LIKE_PATTERN.fullmatch(text) else text).replace(
            ".", decimal_mark
        )
    return str(value.date() if isinstance(value, datetime) and value.time() == time() else value)
