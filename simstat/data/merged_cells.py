"""Merged cells of a workbook, whose value is stored only in the first of their rows."""

import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple
from xml.etree.ElementTree import iterparse

_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


class MergedRange(NamedTuple):
    """The first column of a merged range. Indices count from 0 at the sheet's cell A1."""

    column: int
    first_row: int
    last_row: int


def load_sheet(workbook: Any, name: str, path: str) -> tuple[Any, list[MergedRange]]:
    """Return the sheet `name` and its merged ranges. `workbook` was opened from `path`."""
    from python_calamine import MergedCellsNotSupported

    try:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
        return sheet, list(_read_ods_ranges(path, name))
    corners = sheet.merged_cell_ranges
    return sheet, [MergedRange(left, top, bottom) for (top, left), (bottom, _) in corners]


def iter_filled_rows(sheet: Any, ranges: Iterable[MergedRange]) -> Iterator[list[Any]]:
    """Yield the rows of `sheet`, with each range's value repeated down its first column.

    A row with no other value stays empty, because it only adds height to the row above.
    """
    if not sheet.height:
        return
    column_offset = sheet.start[1]  # calamine omits leading empty columns, but not rows
    ranges_by_row: dict[int, list[MergedRange]] = defaultdict(list)
    for merged in ranges:
        if 0 <= merged.column - column_offset < sheet.width:
            ranges_by_row[merged.first_row].append(merged)
    active: dict[int, tuple[int, Any]] = {}  # by column: the range's last row, and its value
    for row_index, row in enumerate(sheet.iter_rows()):
        active = {column: entry for column, entry in active.items() if entry[0] >= row_index}
        if active and any(cell != "" for j, cell in enumerate(row) if j not in active):
            for column, (_, value) in active.items():
                row[column] = value
        for merged in ranges_by_row.get(row_index, ()):
            column = merged.column - column_offset
            active[column] = merged.last_row, row[column]
        yield row


def _read_ods_ranges(path: str, sheet_name: str) -> Iterator[MergedRange]:
    """Yield the merged ranges of an OpenDocument sheet, which calamine does not report."""
    with zipfile.ZipFile(path) as archive, archive.open("content.xml") as content:
        row_index, is_selected = 0, False
        for event, element in iterparse(content, ("start", "end")):
            if event == "start" and element.tag == f"{_ODS}table":
                row_index, is_selected = 0, element.get(f"{_ODS}name") == sheet_name
            elif event == "end" and element.tag == f"{_ODS}table-row":
                column = 0
                for cell in element if is_selected else ():
                    if (row_span := int(cell.get(f"{_ODS}number-rows-spanned", 1))) > 1:
                        yield MergedRange(column, row_index, row_index + row_span - 1)
                    column += int(cell.get(f"{_ODS}number-columns-repeated", 1))
                row_index += int(element.get(f"{_ODS}number-rows-repeated", 1))
                element.clear()
