"""Converts the Markdown document to Word."""

import io
import re
from collections.abc import Mapping
from typing import Any

import docx
from docx.enum.style import WD_STYLE_TYPE
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.image.image import Image
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls, qn
from docx.shared import Mm, Pt
from docx.text.paragraph import Paragraph

from simstat.plotting.rendered_figure import RenderedFigure
from simstat.report.document.markdown_document import Float, MarkdownDocument
from simstat.report.document.pandoc import FloatBlock, Node, build_node, run_pandoc, transform_tree
from simstat.report.document.portable_math import pair_delimiters
from simstat.report.export.docx import FONT_NAME, add_table, choose_font_size, serialise_document
from simstat.report.tables.model import CaptionedTable
from simstat.report.tables.page_fit import fit_table

_PAGE_WIDTH, _PAGE_HEIGHT, _MARGIN = Mm(210), Mm(297), Mm(25)
_MAX_FIGURE_WIDTH, _MAX_FIGURE_HEIGHT = _PAGE_WIDTH - 2 * _MARGIN, Mm(190)
_TABLE_WIDTH = 92  # the text width, in 8-point digits
_MAX_UNBROKEN_ROWS = 30  # a longer table may continue on the next page
# By style id: the font size, and the space before and after, in points.
_STYLES = {
    "Normal": (11, 0, 6), "BodyText": (11, 0, 6), "FirstParagraph": (11, 0, 6),
    "Title": (18, 0, 18), "Heading1": (14, 18, 6), "Heading2": (12, 12, 4), "Heading3": (11, 8, 4),
    "Figure": (11, 12, 4), "ImageCaption": (10, 0, 12), "TableCaption": (10, 12, 6),
    "TableNote": (9, 6, 12),
}  # fmt: skip
_PARAGRAPHS_BEFORE_EQUATIONS = "w:body/w:p[m:oMathPara]/preceding-sibling::w:p[1]"
_PLACEHOLDER = '<w:p><w:pPr><w:pStyle w:val="Figure"/></w:pPr></w:p>'


def convert_to_docx(tree_json: str, document: MarkdownDocument) -> tuple[bytes, list[str]]:
    """Return report.docx, and notes for the user.

    Pandoc leaves a placeholder for each figure and table, so it reads no file.
    """
    source = transform_tree(tree_json, document, _transform_node, _build_float, _build_reference)
    output, warnings = run_pandoc(source, "--from=json", "--to=docx", "--number-sections")
    word_document = docx.Document(io.BytesIO(output))
    _configure_page(word_document.sections[0])
    _configure_styles(word_document.styles)
    for element in word_document.element.xpath(_PARAGRAPHS_BEFORE_EQUATIONS):
        Paragraph(element, word_document).paragraph_format.keep_with_next = True
    placeholders = word_document.element.xpath("w:body/w:p[w:pPr/w:pStyle/@w:val='Figure']")
    for element, entry in zip(placeholders, document.floats.values(), strict=True):
        placeholder = Paragraph(element, word_document)
        if isinstance(entry.content, CaptionedTable):
            _insert_table(word_document, placeholder, entry.content)
        else:
            _insert_figure(placeholder, entry.content)
    formulas = re.findall(r"Could not convert TeX math (.*), rendering as TeX", warnings)
    notes = [f"report.docx shows ${f}$ as typed: Pandoc cannot convert it." for f in formulas]
    return serialise_document(word_document), notes


def _transform_node(node: Node) -> Node:
    if node["t"] == "Math":
        # LibreOffice reads an asterisk as an operator, which has no operands in a superscript.
        latex = re.sub(r"\^(?:\*|\{\*\}|\{\\ast\})", r"^{\\text{*}}", node["c"][1])
        node["c"][1] = pair_delimiters(latex)
    return node


def _build_reference(entry: Float, has_number: bool, inlines: list[Node]) -> list[Node]:
    bookmark = _get_bookmark_name(entry)
    if has_number:
        field = _format_field(rf"REF {bookmark} \h \* MERGEFORMAT", entry.number)
        return [*inlines, _build_raw(field)]
    start, end = _build_raw(f'<w:hyperlink w:anchor="{bookmark}">'), _build_raw("</w:hyperlink>")
    return [start, *inlines, end]


def _build_float(block: FloatBlock) -> list[Node]:
    """Return a placeholder and a caption whose number is a field, as in Word's own captions."""
    entry = block.entry
    field = _format_field(rf"SEQ {entry.noun} \* ARABIC", entry.number, "<w:rPr><w:b/></w:rPr>")
    # The bookmark is raw XML, since Pandoc's names for bookmarks vary by version.
    bookmark_id = 2 * entry.number + (entry.noun == "Table")
    number = _build_raw(
        f'<w:bookmarkStart w:id="{bookmark_id}" w:name="{_get_bookmark_name(entry)}"/>'
        f'{field}<w:bookmarkEnd w:id="{bookmark_id}"/>'
    )
    label = [build_node("Str", f"{entry.noun}\xa0"), number, build_node("Str", ".")]
    caption = [build_node("Strong", label), {"t": "Space"}, *block.caption]
    placeholder = build_node("RawBlock", ["openxml", _PLACEHOLDER])
    if not isinstance(entry.content, CaptionedTable):
        return [placeholder, _build_paragraph("Image Caption", caption)]
    note = _build_paragraph("Table Note", block.note or [build_node("Str", "\xa0")])
    return [_build_paragraph("Table Caption", caption), placeholder, note]


def _get_bookmark_name(entry: Float) -> str:
    return entry.anchor.replace("-", "_")


def _format_field(instruction: str, number: int, run_properties: str = "") -> str:
    run = f"<w:r>{run_properties}<w:t>{number}</w:t></w:r>"
    return f'<w:fldSimple w:instr=" {instruction} ">{run}</w:fldSimple>'


def _build_raw(xml: str) -> Node:
    return build_node("RawInline", ["openxml", xml])


def _build_paragraph(style: str, inlines: list[Node]) -> Node:
    return build_node("Div", [["", [], [["custom-style", style]]], [build_node("Para", inlines)]])


def _configure_page(section: Any) -> None:
    section.page_width, section.page_height = _PAGE_WIDTH, _PAGE_HEIGHT
    section.left_margin = section.right_margin = _MARGIN
    section.top_margin = section.bottom_margin = _MARGIN
    section.header_distance = section.footer_distance = _MARGIN // 2
    section.gutter = 0
    footer = section.footer.paragraphs[0]
    footer.alignment = WD_ALIGN_PARAGRAPH.CENTER
    page_number = f'<w:fldSimple {nsdecls("w")} w:instr=" PAGE "><w:r><w:t/></w:r></w:fldSimple>'
    footer._p.append(parse_xml(page_number))


def _configure_styles(styles: Any) -> None:
    """Replace Pandoc's styles, which vary by version, by those of a manuscript in black Times."""
    for colour in styles.element.xpath(".//w:color"):
        colour.getparent().remove(colour)
    for fonts in styles.element.xpath(".//w:rFonts[@w:asciiTheme]"):
        fonts.attrib.clear()
        fonts.attrib.update({qn(f"w:{script}"): FONT_NAME for script in ("ascii", "hAnsi", "cs")})
    styles_by_id: Mapping[str, Any] = {style.style_id: style for style in styles}
    for style_id in _STYLES.keys() & styles_by_id.keys():
        style, (size, before, after) = styles_by_id[style_id], map(Pt, _STYLES[style_id])
        style.font.size, style.font.italic = size, False
        style.font.bold = style_id.startswith(("Title", "Heading"))
        style.paragraph_format.space_before, style.paragraph_format.space_after = before, after
    styles_by_id["Figure"].paragraph_format.keep_with_next = True
    styles_by_id["Figure"].paragraph_format.alignment = WD_ALIGN_PARAGRAPH.CENTER
    styles_by_id["ImageCaption"].paragraph_format.keep_together = True


def _insert_figure(placeholder: Paragraph, figure: RenderedFigure) -> None:
    image = Image.from_blob(figure.files["png"])
    scale = min(1, _MAX_FIGURE_WIDTH / image.width, _MAX_FIGURE_HEIGHT / image.height)
    shape = placeholder.add_run().add_picture(io.BytesIO(image.blob), round(scale * image.width))
    shape._inline.attrib.update({"distL": "0", "distR": "0"})  # LibreOffice's default is not 0
    shape._inline.docPr.set("descr", "".join(filter(str.isprintable, figure.title)))


def _insert_table(word_document: Any, placeholder: Paragraph, table: CaptionedTable) -> None:
    tabulars = fit_table(table, _TABLE_WIDTH)
    font_size = choose_font_size(tabulars, _TABLE_WIDTH)
    if (name := f"Table Text {font_size}") not in word_document.styles:
        style = word_document.styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH)
        style.font.size = Pt(font_size)
        style.paragraph_format.space_before = style.paragraph_format.space_after = Pt(1.5)
    style_id = word_document.styles[name].style_id
    for index, tabular in enumerate(tabulars):
        if index:
            placeholder.insert_paragraph_before()  # otherwise Word merges adjacent tables
        element = add_table(word_document, tabular, font_size)._tbl
        placeholder._p.addprevious(element)
        is_short = len(tabular.rows) <= _MAX_UNBROKEN_ROWS
        for row_index, row in enumerate(element.tr_lst):
            for paragraph in row.iter(qn("w:p")):
                paragraph.style = style_id
                if is_short or row_index <= len(tabular.header_rows):
                    paragraph.pPr.keepNext_val = True
    placeholder._p.getparent().remove(placeholder._p)
