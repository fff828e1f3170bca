"""Converts the Markdown document to LaTeX."""

import re
from pathlib import Path

from simstat.report.document.markdown_document import Float, MarkdownDocument
from simstat.report.document.pandoc import FloatBlock, Node, build_node, run_pandoc, transform_tree
from simstat.report.export.latex import iter_body_lines, needs_unicode_engine, paginate_table
from simstat.report.export.latex_escape import escape_latex, escape_math_unicode
from simstat.report.tables.model import CaptionedTable

_TEMPLATE = Path(__file__).with_name("template.tex")
_WIDTH_RATIO = 1.17  # of the characters in a line of the template, to those of a plain `article`
_FIGURE_OPTIONS = r"max width=\linewidth,max height=0.75\textheight"


def convert_to_latex(tree_json: str, document: MarkdownDocument) -> tuple[bytes, list[str]]:
    """Return report.tex, and notes for the user."""
    source = transform_tree(tree_json, document, _transform_node, _build_float, _build_reference)
    options = ["--from=json", "--to=latex", "--columns=100", f"--template={_TEMPLATE}"]
    output, _ = run_pandoc(source, *options)
    if not needs_unicode_engine(re.sub(r"\\includegraphics.*", "", output.decode())):
        return output, []
    note = "report.tex needs LuaLaTeX, since pdfLaTeX lacks some characters of its text."
    return run_pandoc(source, *options, "--variable=lualatex")[0], [note]


def _transform_node(node: Node) -> Node:
    """Escape text here, since Pandoc leaves Greek letters and signs that pdfLaTeX lacks."""
    match node["t"], node.get("c"):
        case "Str", str(text) if (escaped := escape_latex(text)) != text:
            return _build_raw(escaped)
        case "Code", [_, text]:
            return _build_raw(rf"\texttt{{{escape_latex(text)}}}")
        case "CodeBlock", [_, text]:
            lines = (escape_latex(line).replace(" ", "~") or "~" for line in text.split("\n"))
            body = "\\\\\n".join(lines)
            return _build_raw(
                f"\\begin{{flushleft}}\\ttfamily\n{body}\n\\end{{flushleft}}", "Block"
            )
        case "Math", [math_type, latex]:
            return build_node("Math", [math_type, escape_math_unicode(latex)])
        case "Table", _:  # an author's table has no number, but `longtable` steps the counter
            before = _build_raw(r"\edef\lasttable{\arabic{table}}", "Block")
            after = _build_raw(r"\setcounter{table}{\lasttable}", "Block")
            return build_node("Div", [["", [], []], [before, node, after]])
    return node


def _build_reference(entry: Float, has_number: bool, inlines: list[Node]) -> list[Node]:
    if has_number:
        return [*inlines, _build_raw(rf"\ref{{{entry.anchor}}}")]
    return [_build_raw(rf"\hyperref[{entry.anchor}]{{"), *inlines, _build_raw("}")]


def _build_float(block: FloatBlock) -> list[Node]:
    entry = block.entry
    caption = [
        _build_raw(r"\caption{"),
        *block.caption,
        _build_raw(f"}}\\label{{{entry.anchor}}}\n"),
    ]
    if not isinstance(entry.content, CaptionedTable):
        image = rf"\includegraphics[{_FIGURE_OPTIONS}]{{{entry.get_figure_path('pdf')}}}"
        return [_build_environment("figure", [_build_raw(f"\\centering\n{image}\n"), *caption])]
    continued_caption = [_build_raw("\\ContinuedFloat\\caption{Continued.}\n")]
    note = [_build_raw(r"\tablenote{"), *block.note, _build_raw("}\n")] if block.note else []
    blocks = []
    for index, page in enumerate(paginate_table(entry.content, _WIDTH_RATIO)):
        body = "\n".join(iter_body_lines(page, _WIDTH_RATIO))
        body = re.sub(r"(?ms)^\\begin{tabular}\{.*?^\\end{tabular}$", r"\\fitwidth{\g<0>}", body)
        inlines = [*(continued_caption if index else caption), _build_raw(f"{body}\n"), *note]
        blocks.append(_build_environment("table", inlines))
    barrier = _build_raw(r"\FloatBarrier", "Block")  # so that no figure separates the parts
    return [barrier, *blocks, barrier] if blocks[1:] else blocks


def _build_environment(name: str, inlines: list[Node]) -> Node:
    begin, end = _build_raw(f"\\begin{{{name}}}[!htbp]\n"), _build_raw(rf"\end{{{name}}}")
    return build_node("Plain", [begin, *inlines, end])


def _build_raw(latex: str, level: str = "Inline") -> Node:
    return build_node(f"Raw{level}", ["latex", latex])
