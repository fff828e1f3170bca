"""Conversion of a formula to one line of styled text, which any word processor displays."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from simstat.report import formulas
from simstat.report.markdown import TextRun

_ACCENTS = {"^": "\u0302", "~": "\u0303", "¯": "\u0304", "―": "\u0304", "˙": "\u0307"}
_SPACED_OPERATORS = set("=<>≤≥≠≈∼∈→×±+")
# The position of each child after the first: −1 for a subscript, 1 for a superscript.
_SCRIPT_POSITIONS = {
    "msub": [-1], "munder": [-1], "msup": [1], "mover": [1], "msubsup": [-1, 1],
    "munderover": [-1, 1],
}  # fmt: skip


def linearise_formula(latex: str) -> list[TextRun]:
    """Return `latex` as text runs, or as one code run if it cannot be parsed."""
    root = formulas.parse_formula(latex, is_block=False)
    return [TextRun(latex, code=True)] if root is None else list(_iter_element_runs(root, 0))


def _iter_element_runs(element: Element, script: int) -> Iterator[TextRun]:
    tag, text = element.tag, element.text or ""
    if tag == "mover" and (accent := _ACCENTS.get(element[1].text or "")):
        *leading, last = [*_iter_element_runs(element[0], script)] or [TextRun(" ")]
        yield from (*leading, TextRun(last.text + accent, italic=last.italic, script=script))
    elif tag in _SCRIPT_POSITIONS:
        for child, position in zip(element, [script, *_SCRIPT_POSITIONS[tag]], strict=False):
            yield from _iter_element_runs(child, position)
    elif tag == "mfrac":  # a binomial coefficient is a fraction without its line
        separator = " choose " if element.get("linethickness") == "0" else "/"
        yield from (*_linearise_operand(element[0], script), TextRun(separator, script=script))
        yield from _linearise_operand(element[1], script)
    elif tag in ("msqrt", "mroot"):
        yield from _iter_element_runs(element[1], 1) if tag == "mroot" else ()
        yield from (TextRun("√", script=script), *_linearise_operand(element[0], script))
    elif len(element):
        for i, child in enumerate(element):
            if i and tag in ("mtable", "mtr"):
                yield TextRun("; " if tag == "mtable" else " ", script=script)
            yield from _iter_element_runs(child, script)
    else:
        is_letter = tag == "mi" and len(text) == 1 and text.isalpha()
        spaced = f" {text} " if text in _SPACED_OPERATORS and not script else text
        is_italic = is_letter and element.get("mathvariant") != "normal"
        yield TextRun(" " if tag == "mspace" else spaced, italic=is_italic, script=script)


def _linearise_operand(element: Element, script: int) -> list[TextRun]:
    """Return the runs of `element`, in parentheses if it has several terms."""
    while element.tag == "mrow" and len(element) == 1:
        element = element[0]
    runs = list(_iter_element_runs(element, script))
    is_compound = element.tag in ("mrow", "mfrac")
    return (
        [TextRun("(", script=script), *runs, TextRun(")", script=script)] if is_compound else runs
    )
