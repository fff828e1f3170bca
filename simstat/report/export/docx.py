"""Word export, as a native table with three rules and repeating header rows."""

import io
import zipfile
from collections.abc import Sequence
from datetime import datetime
from typing import Any

import docx
from docx.enum.section import WD_ORIENT
from docx.enum.table import WD_CELL_VERTICAL_ALIGNMENT
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from docx.shared import Mm, Pt, RGBColor

from simstat.report.linear_math import linearise_formula
from simstat.report.markdown import TextRun, iter_text_runs
from simstat.report.tables.model import CaptionedTable, HeaderSpan, TableCell, TableColumn, Tabular
from simstat.report.tables.page_fit import fit_table

FONT_NAME = "Times New Roman"
_MARGIN = Mm(15)
_DIGIT_WIDTH = 0.61  # in ems; wider than Times, in case a fallback font is used
_PORTRAIT_WIDTH, _LANDSCAPE_WIDTH = 104, 152  # A4 text width, in 8-point digits
_FIXED_TIMESTAMP = (2000, 1, 1, 0, 0, 0)  # makes the output reproducible


def export_docx(table: CaptionedTable, label: str) -> bytes:
    """Return `table` as a Word document, with its title and caption. `label` is unused."""
    document = docx.Document()
    tabulars = fit_table(table, _LANDSCAPE_WIDTH if table.is_user_defined else _PORTRAIT_WIDTH)
    font_size = _configure_document(document, tabulars)
    document.core_properties.title = _replace_unprintable(table.title)[:255]
    title = document.add_paragraph(_replace_unprintable(table.title), "Caption")
    title.paragraph_format.keep_with_next = True
    for i, tabular in enumerate(tabulars):
        if i:
            document.add_paragraph()  # otherwise Word merges adjacent tables
        add_table(document, tabular, font_size)
    note = document.add_paragraph()
    note.paragraph_format.space_before = Pt(6)
    caption_runs = [*iter_text_runs(table.caption), TextRun(" ")] if table.caption else []
    for run in (*caption_runs, TextRun(table.body.footnote)):
        _add_run(note, run)
    return serialise_document(document)


def choose_font_size(tabulars: Sequence[Tabular], max_width: int) -> int:
    """Return a size of 8 to 10 points, for a line of `max_width` 8-point digits."""
    width = max((tabular.width for tabular in tabulars), default=1)
    return max(8, min(10, int(8 * max_width / width)))


def _configure_document(document: Any, tabulars: Sequence[Tabular]) -> int:
    """Set the page layout and styles for `tabulars`. Return the font size."""
    page, is_landscape = document.sections[0], any(t.width > _PORTRAIT_WIDTH for t in tabulars)
    page.page_width, page.page_height = (Mm(297), Mm(210)) if is_landscape else (Mm(210), Mm(297))
    page.orientation = WD_ORIENT.LANDSCAPE if is_landscape else WD_ORIENT.PORTRAIT
    page.left_margin = page.right_margin = _MARGIN
    font_size = choose_font_size(tabulars, _LANDSCAPE_WIDTH if is_landscape else _PORTRAIT_WIDTH)
    normal, caption = document.styles["Normal"], document.styles["Caption"]
    normal.font.name, normal.font.size = FONT_NAME, Pt(font_size)
    normal.paragraph_format.space_before = normal.paragraph_format.space_after = Pt(1.5)
    normal.paragraph_format.line_spacing = 1
    caption.font.size, caption.font.color.rgb = Pt(font_size + 1), RGBColor(0, 0, 0)
    caption.paragraph_format.space_after = Pt(6)
    return font_size


def add_table(document: Any, tabular: Tabular, font_size: int) -> Any:
    """Append `tabular` to `document`, and return the Word table."""
    table = document.add_table(0, len(tabular.columns))
    table.autofit = False
    for column, source_column in zip(table.columns, tabular.columns, strict=True):
        column.width = Pt(source_column.width * _DIGIT_WIDTH * font_size)
    margins = "".join(f'<w:{side} w:w="50" w:type="dxa"/>' for side in ("left", "right"))
    table._tbl.tblPr.insert_element_before(_create_element("tblCellMar", margins), "w:tblLook")
    header_rows, rows, is_grouped = tabular.header_rows, tabular.rows, tabular.has_row_groups
    for i, spans in enumerate(header_rows):
        _add_header_row(table.add_row(), spans, is_first=i == 0, is_last=spans is header_rows[-1])
    for i, row in enumerate(rows):
        for word_cell, cell, column in zip(
            table.add_row().cells, row, tabular.columns, strict=True
        ):
            _write_cell(word_cell.paragraphs[0], cell, column, font_size)
            if i and is_grouped and not row[0].is_repeated:
                word_cell.paragraphs[0].paragraph_format.space_before = Pt(6)
            if row is rows[-1]:
                _set_borders(word_cell, bottom=8)
    return table


def _add_header_row(row: Any, spans: Sequence[HeaderSpan], is_first: bool, is_last: bool) -> None:
    row._tr.get_or_add_trPr().append(_create_element("tblHeader"))
    cells, start = row.cells, 0
    for span in spans:
        cell = cells[start].merge(cells[start + len(span.columns) - 1])
        start += len(span.columns)
        cell.paragraphs[0].add_run(_replace_unprintable(span.text))
        if span.columns[0].role not in ("label", "text"):
            cell.paragraphs[0].alignment = WD_ALIGN_PARAGRAPH.CENTER
        _set_borders(cell, top=8 if is_first else 0, bottom=4 if is_last or span.text else 0)
        cell.vertical_alignment = WD_CELL_VERTICAL_ALIGNMENT.BOTTOM


def _write_cell(paragraph: Any, cell: TableCell, column: TableColumn, font_size: int) -> None:
    """Write `cell`. Numbers are right-aligned, and indented to align their decimal points."""
    paragraph.add_run("" if cell.is_repeated else _replace_unprintable(cell.text))
    if cell.flag_symbols:
        paragraph.add_run(cell.flag_symbols).font.superscript = True
    if column.is_numeric:
        max_symbol_count = max(len(other.flag_symbols) for other in column.cells)
        indent = sum(cell.padding) + 0.65 * (max_symbol_count - len(cell.flag_symbols))
        paragraph.alignment = WD_ALIGN_PARAGRAPH.RIGHT
        paragraph.paragraph_format.right_indent = Pt(indent * font_size / 2)


def _set_borders(cell: Any, **widths: int) -> None:
    """Set the borders of `cell`. `widths` are by side, in eighths of a point."""
    borders = (
        f'<w:{side} w:val="single" w:sz="{width}"/>' for side, width in widths.items() if width
    )
    cell._tc.get_or_add_tcPr().append(_create_element("tcBorders", "".join(borders)))


def _add_run(paragraph: Any, run: TextRun) -> None:
    for part in linearise_formula(run.text) if run.math else [run]:
        font = paragraph.add_run(_replace_unprintable(part.text)).font
        font.bold, font.italic = part.bold or None, part.italic or None
        if part.script:
            setattr(font, "superscript" if part.script > 0 else "subscript", True)
        if part.code:
            font.name = "Courier New"


def _create_element(tag: str, inner_xml: str = "") -> Any:
    return parse_xml(f"<w:{tag} {nsdecls('w')}>{inner_xml}</w:{tag}>")


def _replace_unprintable(text: str) -> str:
    return "".join(c if c.isprintable() else " " for c in text)


def serialise_document(document: Any) -> bytes:
    """Return the bytes of `document`, with no author and with fixed timestamps."""
    properties = document.core_properties
    properties.author = properties.comments = ""
    properties.created = properties.modified = datetime(*_FIXED_TIMESTAMP)
    original, normalised = io.BytesIO(), io.BytesIO()
    document.save(original)
    with zipfile.ZipFile(original) as source, zipfile.ZipFile(normalised, "w") as target:
        for name in source.namelist():
            target.writestr(
                zipfile.ZipInfo(name, _FIXED_TIMESTAMP), source.read(name), zipfile.ZIP_DEFLATED
            )
    return normalised.getvalue()
