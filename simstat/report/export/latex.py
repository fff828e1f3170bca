"""LaTeX export. A table needs only booktabs, unless its caption has formulas."""

import re
from collections.abc import Iterator, Sequence

from simstat.report import formulas
from simstat.report.export.latex_escape import escape_latex, escape_math_unicode
from simstat.report.markdown import TextRun, iter_text_runs
from simstat.report.tables.model import (
    CaptionedTable,
    HeaderSpan,
    TableCell,
    TableColumn,
    Tabular,
    wrap_header,
)
from simstat.report.tables.page_fit import fit_table

ROWS_PER_PAGE = 36
_HEADER_ROWS = 5  # the header height of each additional tabular, in rows
# By font size: the text width of `article` in digits, and the column separation in points.
_FONT_SIZES = {"small": (72, 4), "footnotesize": (82, 4), "scriptsize": (92, 3)}


def export_latex(table: CaptionedTable, label: str) -> bytes:
    """Return `table` as one or more LaTeX floats, labelled `tab:<label>`."""
    pages = paginate_table(table)
    label = re.sub(r"[^\w.-]", "-", label)
    floats = [
        "\n".join(
            _iter_float_lines(
                page, _format_caption(table, i > 0), f"{label}:{i + 1}" if i else label
            )
        )
        for i, page in enumerate(pages)
    ]
    text = "\n\n".join(floats)
    has_formula = any(run.math for run in iter_text_runs(table.caption))
    preamble = f"% Needs \\usepackage{{booktabs{',amsmath,amssymb' if has_formula else ''}}}.\n"
    if needs_unicode_engine(text):
        preamble += "% Some labels need LuaLaTeX or XeLaTeX, and a font that has their script.\n"
    return f"{preamble}{text}\n".encode()


def needs_unicode_engine(latex: str) -> bool:
    """Return whether `latex` has characters that pdfLaTeX lacks."""
    return bool(re.search(r"[^\0-\u017e]|[ĦħĸĿŀŉŦŧ]", latex))


def paginate_table(table: CaptionedTable, width_ratio: float = 1) -> list[list[Tabular]]:
    """Split a table by columns if it is too wide, and across pages if it is too long.

    `width_ratio` is the number of characters in a line, relative to that of `article`.
    """
    pages: list[list[Tabular]] = []
    used_rows = ROWS_PER_PAGE
    for tabular in fit_table(table, int(width_ratio * _FONT_SIZES["scriptsize"][0])):
        for indices, row_count in _iter_row_chunks(tabular):
            if used_rows + row_count > ROWS_PER_PAGE:
                pages.append([])
                used_rows = 0
            pages[-1].append(tabular.select_rows(indices))
            used_rows += row_count + _HEADER_ROWS
    return pages


def _iter_row_chunks(tabular: Tabular) -> Iterator[tuple[range, int]]:
    """Yield the indices of the rows that fill each page, and their number of lines."""
    start = line_count = 0
    for index, row in enumerate(tabular.rows):
        height = max(1 if cell.is_repeated else len(cell.lines) for cell in row)
        if line_count and line_count + height > ROWS_PER_PAGE:
            yield range(start, index), line_count
            start, line_count = index, 0
        line_count += height
    if line_count:
        yield range(start, len(tabular.rows)), line_count


def _format_caption(table: CaptionedTable, is_continued: bool) -> str:
    title = escape_latex(table.title.rstrip("."))
    if is_continued:
        parts = [f"{title} (continued)."]
    else:
        full_stop = "" if title.endswith(("?", "!")) else "."
        parts = [title + full_stop, "".join(map(_format_run, iter_text_runs(table.caption)))]
    return " ".join(filter(None, [*parts, escape_latex(table.body.footnote)]))


def _format_run(run: TextRun) -> str:
    if run.math and formulas.parse_formula(run.text, is_block=False) is not None:
        return rf"\({escape_math_unicode(formulas.escape_percent_and_hash(run.text))}\)"
    text = escape_latex(run.text)
    for command, is_enabled in (
        ("texttt", run.code or run.math),
        ("emph", run.italic),
        ("textbf", run.bold),
    ):
        text = rf"\{command}{{{text}}}" if is_enabled else text
    return text


def _iter_float_lines(tabulars: list[Tabular], caption: str, label: str) -> Iterator[str]:
    yield r"\begin{table}[htbp]"
    yield rf"\caption{{{caption}}}\label{{tab:{label}}}"
    yield from iter_body_lines(tabulars)
    yield r"\end{table}"


def iter_body_lines(tabulars: list[Tabular], width_ratio: float = 1) -> Iterator[str]:
    """Yield the lines of one page's `tabulars`, in the largest font size that fits."""
    width = max(tabular.width for tabular in tabulars) / width_ratio
    size = next(
        (size for size, (max_width, _) in _FONT_SIZES.items() if width <= max_width), "scriptsize"
    )
    yield rf"\centering\{size}\setlength{{\tabcolsep}}{{{_FONT_SIZES[size][1]}pt}}"
    for tabular in tabulars:
        yield r"\par\medskip"
        yield from _iter_tabular_lines(tabular)


def _iter_tabular_lines(tabular: Tabular) -> Iterator[str]:
    yield rf"\begin{{tabular}}{{{''.join(map(_get_alignment, tabular.columns))}}}"
    yield r"\toprule"
    yield from _iter_header_lines(tabular)
    yield r"\midrule"
    is_grouped = tabular.has_row_groups
    for i, row in enumerate(tabular.rows):
        if i and is_grouped and not row[0].is_repeated:
            yield r"\addlinespace"
        yield _format_row(
            [_format_cell(cell, c) for cell, c in zip(row, tabular.columns, strict=True)]
        )
    yield from (r"\bottomrule", r"\end{tabular}")


def _get_alignment(column: TableColumn) -> str:
    return "r" if column.is_numeric else "l"


def _iter_header_lines(tabular: Tabular) -> Iterator[str]:
    *upper_rows, last_row = tabular.header_rows
    for spans in upper_rows:
        yield _format_row(list(map(_format_header, spans)))
        end = 0
        for span in spans:
            end += len(span.columns)
            if span.text:
                yield rf"\cmidrule(lr){{{end - len(span.columns) + 1}-{end}}}"
    yield _format_row(list(map(_format_header, last_row)))


def _format_header(span: HeaderSpan) -> str:
    alignment = "l" if span.columns[0].role in ("label", "text") else "c"
    text = _stack_lines(wrap_header(span.text, Tabular(span.columns).width - 3), "b", alignment)
    return text if alignment == "l" else rf"\multicolumn{{{len(span.columns)}}}{{c}}{{{text}}}"


def _stack_lines(lines: Sequence[str], position: str, alignment: str) -> str:
    text = r"\\".join(map(escape_latex, lines))
    if not lines[1:]:
        return text
    return rf"\begin{{tabular}}[{position}]{{@{{}}{alignment}@{{}}}}{text}\end{{tabular}}"


def _format_cell(cell: TableCell, column: TableColumn) -> str:
    if cell.is_repeated:
        return ""
    if not column.is_numeric:
        return _stack_lines(cell.lines, "t", "l")
    value, suffix = cell.number_and_suffix
    inner_space, trailing_space = (
        rf"\hspace*{{{pad / 2:g}em}}" if pad else "" for pad in cell.padding
    )
    flag_symbols = (
        rf"\rlap{{\textsuperscript{{{escape_latex(cell.flag_symbols)}}}}}"
        if cell.flag_symbols
        else ""
    )
    return escape_latex(value) + inner_space + escape_latex(suffix) + flag_symbols + trailing_space


def _format_row(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"
