import zipfile

import openpyxl
import pytest

ROWS = [
    ["site", "dose", "y"],
    ["north", 0, 1.5],
    [None, None, 2.75],
    [None, 5, 7],
    ["south", None, 3.25],
    [None, 7, 9.5],
    [None, 3, 4.1],
]
RANGES = [(0, 1, 3), (0, 4, 5), (1, 1, 2), (1, 3, 4)]  # column, first row, last row
EXPECTED = [[0, 0], [0, 0], [0, 5], [1, 5], [1, 7]]  # the last row's site is unmerged and missing


@pytest.mark.parametrize(("top", "left"), [(1, 1), (4, 3)])
def test_xlsx_merged_cell_fills_each_row(table_loader, tmp_path, top, left):
    workbook = openpyxl.Workbook()
    sheet = workbook.active
    for i, row in enumerate([*ROWS, ["Source: a survey"]]):
        for j, value in enumerate(row):
            sheet.cell(top + i, left + j, value)
    for column, first_row, last_row in RANGES:
        sheet.merge_cells(None, top + first_row, left + column, top + last_row, left + column)
    sheet.merge_cells(None, top + len(ROWS), left, top + len(ROWS) + 1, left + 2)
    if top > 1:
        sheet.cell(1, left, "A title")
        sheet.merge_cells(None, 1, left, 2, left + 2)
    workbook.save(path := tmp_path / "t.xlsx")
    source = table_loader(path)
    assert source.content.x.tolist() == EXPECTED
    assert source.facts["table"]["left_out"] == [{"reason": "'site' is missing", "rows": 1}]


def test_ods_merged_cell_fills_each_row(table_loader, tmp_path):
    spans = {(first, column): last - first + 1 for column, first, last in RANGES}

    def format_cell(i, j, value):
        if value is None:
            return "<table:covered-table-cell/>"
        return (
            f'<table:table-cell table:number-rows-spanned="{spans.get((i, j), 1)}" '
            f'office:value-type="string"><text:p>{value}</text:p></table:table-cell>'
        )

    rows = "".join(
        '<table:table-row><table:table-cell table:number-columns-repeated="2"/>'
        f"{''.join(format_cell(i, j, value) for j, value in enumerate(row))}</table:table-row>"
        for i, row in enumerate(ROWS)
    )
    namespaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    with zipfile.ZipFile(path := tmp_path / "t.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {namespaces}><office:body><office:spreadsheet>"
            '<table:table table:name="data"><table:table-row table:number-rows-repeated="3">'
            f"<table:table-cell/></table:table-row>{rows}</table:table>"
            "</office:spreadsheet></office:body></office:document-content>",
        )
    assert table_loader(path).content.x.tolist() == EXPECTED
