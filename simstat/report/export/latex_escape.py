"""Escaping of text for LaTeX, valid in any engine and without packages."""

import re
import unicodedata

from simstat.formatting import FROM_SUPERSCRIPT

_MATH_SYMBOLS = {
    "−": "-", "×": r"\times", "±": r"\pm", "≤": r"\le", "≥": r"\ge", "≈": r"\approx", "≠": r"\ne",
    "∞": r"\infty", "·": r"\cdot", "√": r"\surd", "‖": r"\|", "→": r"\to", "←": r"\leftarrow",
    "↑": r"\uparrow", "↓": r"\downarrow", "†": r"\dagger", "‡": r"\ddagger", "∑": r"\sum",
    "∼": r"\sim", "∈": r"\in", "∝": r"\propto", "∂": r"\partial", "ℓ": r"\ell", "′": "'",
    "ᵀ": r"^\top", "ς": r"\varsigma", "ϵ": r"\epsilon", "ϕ": r"\phi", "µ": r"\mu",
    "⋅": r"\cdot", "∙": r"\cdot", "∗": r"\ast", "∓": r"\mp", "∏": r"\prod", "∫": r"\int",
    "⊥": r"\perp", "≡": r"\equiv", "≪": r"\ll", "≫": r"\gg", "∆": r"\Delta", "⁺": "{}^+",
    **dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧο", "ABEZHIKMNOPTXo", strict=True)),
}  # fmt: skip
# LaTeX's default encoding lacks these characters. T1 has them, and is always available.
_T1_COMMANDS = {
    "Þ": r"\TH", "þ": r"\th", "Ð": r"\DH", "ð": r"\dh", "Đ": r"\DJ", "đ": r"\dj", "Ŋ": r"\NG",
    "ŋ": r"\ng", "«": r"\guillemotleft", "»": r"\guillemotright", "‹": r"\guilsinglleft",
    "›": r"\guilsinglright", "„": r"\quotedblbase", "‚": r"\quotesinglbase",
}  # fmt: skip
_REPLACEMENTS = {
    **{c: f"\\{c}" for c in "&%$#_{}"},
    **{c: f"{{{c}}}" for c in "[*"},  # after a row break they would be parsed as its options
    **{c: f"${sign}$" for c, sign in _MATH_SYMBOLS.items()},
    **{c: rf"{{\fontencoding{{T1}}\selectfont{name}}}" for c, name in _T1_COMMANDS.items()},
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}", "–": "--", "—": "---", "…": r"\dots{}", "\xa0": "~",
    "‘": "`", "’": "'", "“": "``", "”": "''", "€": r"\texteuro{}", "‰": r"\textperthousand{}",
    "\0": "{}",  # separates hyphens, which would form a dash ligature
}  # fmt: skip
_ACCENTS = {
    "\u0300": "`", "\u0301": "'", "\u0302": "^", "\u0303": "~", "\u0304": "=", "\u0305": "=",
    "\u0306": "u", "\u0307": ".", "\u0308": '"', "\u030a": "r", "\u030b": "H", "\u030c": "v",
    "\u0323": "d", "\u0326": "c", "\u0327": "c", "\u0328": "k",
}  # fmt: skip
_MATH_ACCENTS = {"\u0302": "hat", "\u0303": "tilde", "\u0304": "bar", "\u0305": "bar"}
_FROM_SUBSCRIPT = str.maketrans("₀₁₂₃₄₅₆₇₈₉ᵢⱼₖₙ", "0123456789ijkn")
_GREEK_NAME = re.compile(r"GREEK (SMALL|CAPITAL) LETTER (\w+)")


def escape_latex(text: str) -> str:
    """Return LaTeX that typesets `text` verbatim."""
    text = unicodedata.normalize("NFC", text).replace("--", "-\0-").replace("--", "-\0-")
    text = "".join(map(_escape_grapheme, re.findall("(?s).[\u0300-\u036f]*", text)))
    text = re.sub(
        "[⁻⁰¹²³⁴-⁹]+", lambda run: f"${{}}^{{{run[0].translate(FROM_SUPERSCRIPT)}}}$", text
    )
    text = re.sub("[₀-₉ᵢⱼₖₙ]+", lambda run: f"${{}}_{{{run[0].translate(_FROM_SUBSCRIPT)}}}$", text)
    return re.sub(r"(?<!\\)\$\$", " ", text)


def escape_math_unicode(latex: str) -> str:
    """Replace the non-ASCII characters of a formula, as from `value(...)`, by commands."""
    return re.sub(r"[^\0-\x7f]+", lambda run: rf"\mbox{{{escape_latex(run[0])}}}", latex)


def _escape_grapheme(grapheme: str) -> str:
    """Escape one character with its combining accents."""
    base, *accents = list(unicodedata.normalize("NFD", grapheme))
    if grapheme in _REPLACEMENTS or not accents:
        return _escape_character(grapheme[0])
    if (greek := _get_greek_command(base)) and all(accent in _MATH_ACCENTS for accent in accents):
        return "$" + "".join(f"\\{_MATH_ACCENTS[accent]}" for accent in accents) + f"{greek}$"
    if not (base.isascii() and base.isalpha() and all(accent in _ACCENTS for accent in accents)):
        return "".join(map(_escape_character, grapheme))
    for accent in accents:
        base = f"\\{_ACCENTS[accent]}{{{base}}}"
    return rf"{{\fontencoding{{T1}}\selectfont{base}}}" if "\u0328" in accents else base


def _escape_character(character: str) -> str:
    if character in _REPLACEMENTS:
        return _REPLACEMENTS[character]
    if greek := _get_greek_command(character):
        return f"${greek}$"
    return character if character.isprintable() else " "


def _get_greek_command(character: str) -> str:
    match = _GREEK_NAME.fullmatch(unicodedata.name(character, ""))
    if not match or character in _MATH_SYMBOLS or not "Α" <= character <= "ω":
        return ""
    name = match[2].lower().replace("lamda", "lambda")
    return f"\\{name.capitalize() if character.isupper() else name}"
