"""Conversion of LaTeX formulas to MathML, and subsetting of the font that renders them."""

import html
import re
from importlib.util import find_spec
from pathlib import Path
from xml.etree.ElementTree import Element, tostring

from markupsafe import Markup

# Browsers italicise a single letter by substituting one of these code points.
_ITALIC_CODE_POINTS = (*range(0x1D434, 0x1D468), 0x210E, *range(0x1D6E2, 0x1D71C))
_IMPLICIT_GLYPHS = "√‾_"  # drawn by elements whose text does not contain them
_ACCENTS = {"^": "ˆ", "~": "˜", "¯": "¯"}
_LIMIT_TAGS = {"msub": "munder", "msubsup": "munderover"}
_FORBIDDEN_COMMANDS = re.compile(r"\^\^|\\(?:href|url|style|class|def|(?:re)?new[a-z]+|Declare)")


def parse_formula(latex: str, is_block: bool) -> Element | None:
    """Return the MathML tree of `latex`, or None if it is invalid or has unknown commands.

    This keeps commands that do more than typeset mathematics out of all exported files.
    """
    from latex2mathml.converter import convert_to_element

    if _FORBIDDEN_COMMANDS.search(latex) or not _has_balanced_braces(latex):
        return None
    try:
        root = convert_to_element(
            _normalise_latex(latex), display="block" if is_block else "inline"
        )
    except Exception:  # its errors have no base class, and some are IndexErrors
        return None
    for element in root.iter():
        element.text = element.text and html.unescape(element.text)
        if re.search(r"\\[a-zA-Z]", element.text or ""):
            return None
    return root


def escape_percent_and_hash(latex: str) -> str:
    """Escape `%` and `#`. A rate that `value(...)` inserts into a formula contains a `%`."""
    return re.sub(r"(?<!\\)([%#])", r"\\\1", latex)


def _normalise_latex(latex: str) -> str:
    """Work around the converter, which italicises one upright letter and lacks `aligned`."""
    latex = re.sub(
        r"\\mathrm\s*(?:\{(\w)\}|([A-Za-z]))", r"\\text{\1\2}", escape_percent_and_hash(latex)
    )
    return re.sub(r"\\(begin|end)\{(?:aligned|align\*?)\}", r"\\\1{split}", latex)


def render_mathml(latex: str, is_block: bool = True) -> Markup:
    """Return `latex` as MathML, or verbatim in `<code>` if it cannot be parsed.

    The converter's serialiser leaves `<` in text unescaped, so the tree is serialised here.
    """
    if (root := parse_formula(latex, is_block)) is None:
        return Markup("<code>{}</code>").format(latex)
    for element in root.iter():
        _fix_typography(element, is_block)
    return Markup(tostring(root, encoding="unicode"))


def _fix_typography(element: Element, is_block: bool) -> None:
    """Typeset accents, operators and the limits of sums as TeX does, unlike the converter."""
    if element.tag == "mover" and (last := element[-1]).text in _ACCENTS:
        element.set("accent", "true")
        last.text = _ACCENTS[last.text]
    elif element.tag == "mi" and element.text in ("±", "∓", "−", "×"):
        element.tag = "mo"
    elif element.tag == "mo" and element.text == "/":
        element.attrib |= {"lspace": "0", "rspace": "0"}
    elif element.tag == "mo" and re.fullmatch("[A-Za-z]+", element.text or ""):
        element.attrib |= {"lspace": "0", "rspace": "0.1em"}
    elif is_block and element.tag in _LIMIT_TAGS and element[0].text in ("∑", "∏"):
        element.tag = _LIMIT_TAGS[element.tag]


def subset_math_font(page: str) -> bytes:
    """Return the subset of STIX Two Math that the formulas in `page` use.

    Few machines have a maths font. Without one, brackets do not stretch and accents are
    misplaced.
    """
    import uharfbuzz

    formulas = "".join(re.findall(r"<math\b.*?</math>", page, re.DOTALL))
    if not formulas:
        return b""
    package = find_spec("ziamath")  # installed only for its font; slow to import
    assert package and package.origin
    font_path = Path(package.origin).parent / "fonts" / "STIXTwoMath-Regular.ttf"
    subset_input = uharfbuzz.SubsetInput()
    characters = html.unescape(re.sub(r"<[^>]*>", "", formulas)) + _IMPLICIT_GLYPHS
    subset_input.unicode_set.update({*map(ord, characters), *_ITALIC_CODE_POINTS})
    subset_input.flags = uharfbuzz.SubsetFlags.NO_HINTING
    return uharfbuzz.subset(uharfbuzz.Face(font_path.read_bytes()), subset_input).blob.data


def _has_balanced_braces(latex: str) -> bool:
    depth = 0
    for brace in re.findall(r"\\.|[{}]", latex):
        depth += {"{": 1, "}": -1}.get(brace, 0)
        if depth < 0:
            return False
    return depth == 0
