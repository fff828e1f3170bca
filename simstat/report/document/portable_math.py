"""Rewrites the formulas that the page accepts into ones that TeX and Pandoc accept too."""

import re

from simstat.report.formulas import escape_percent_and_hash, parse_formula

_REPLACEMENTS = {
    # Inside dollar signs, TeX allows only the inner forms of the display environments.
    r"(\\begin|\\end)\{(?:align|split|eqnarray)\*?\}": r"\1{aligned}",
    r"(\\begin|\\end)\{(?:equation|gather|multline)\*?\}": r"\1{gathered}",
    r"\\math(?:bb|bbm|ds) ?(?:\{1\}|1)": r"\\mathbf{1}",  # TeX's blackboard font has no digits
    r"\\math(?:bbm|ds)(?![a-zA-Z])": r"\\mathbb",
    r"\\(argmin|argmax|plim)(?![a-zA-Z])": r"\\operatorname*{\1}",
    r"\\Perp(?![a-zA-Z])": r"\\perp\\!\\!\\!\\perp",
    r"\\degree(?![a-zA-Z])": r"{}^\\circ",
    r"\\lt(?![a-zA-Z])": "<",
    r"\\gt(?![a-zA-Z])": ">",
}
_INNER_ENVIRONMENT = re.compile(r"aligned|gathered|(sub)?array|d?cases|(small|[pbBvV])?matrix\*?")
_TOKEN = re.compile(
    r"\\(?:text[a-z]*|mbox|operatorname\*?) ?\{[^{}]*\}"
    r"|\\(?:left|right|middle|[bB]igg?[lrm]?)(?![a-zA-Z]) ?(?:\\[a-zA-Z]+|\\?.)"
    r"|\\[a-zA-Z]+|\\?."
)
_BARS = ("|", r"\|", r"\vert", r"\Vert")
_OPENERS = {")": "(", "]": "[", **{bar: bar for bar in _BARS}}
_TAKES_ARGUMENT = ("^", "_", r"\\", r"\sqrt", r"\xrightarrow", r"\xleftarrow")


def rewrite_formula(latex: str, is_block: bool) -> str | None:
    """Return `latex` on one line, or None if it is invalid or has an unknown command.

    An unknown environment is rejected too, since TeX runs the command of that name.
    """
    if parse_formula(latex, is_block) is None:
        return None
    latex = escape_percent_and_hash(" ".join(latex.split()))
    for pattern, replacement in _REPLACEMENTS.items():
        latex = re.sub(pattern, replacement, latex)
    environments = re.findall(r"\\(?:begin|end) ?\{(.*?)\}", latex)
    if not all(map(_INNER_ENVIRONMENT.fullmatch, environments)):
        return None
    if r"\\" in latex and not environments and r"\substack" not in latex:
        name = "aligned" if "&" in latex else "gathered"
        return rf"\begin{{{name}}}{latex}\end{{{name}}}"
    return latex


def pair_delimiters(latex: str) -> str:
    r"""Mark the matching brackets and bars of `latex` with `\left` and `\right`.

    Recent versions of Pandoc pair no others. In a Word equation, `(a + b)^2` would then be a
    superscript of the closing bracket alone, which LibreOffice cannot display.
    """
    tokens = _TOKEN.findall(latex)
    groups: list[list[int]] = [[]]  # for each enclosing group, the indices of open delimiters
    for index, token in enumerate(tokens):
        pending = groups[-1]
        if re.fullmatch(r"\{|\\begin|\\left(?![a-z]).+", token):
            groups.append([])
        elif re.fullmatch(r"\}|\\end|\\right(?![a-z]).+", token):
            groups = groups[:-1] or [[]]
        elif token in ("&", r"\\"):
            pending.clear()
        elif not (index and tokens[index - 1] in _TAKES_ARGUMENT):
            while token in ")]" and pending and tokens[pending[-1]] in _BARS:
                pending.pop()  # a single bar, as in P(a | b)
            if pending and tokens[pending[-1]] == _OPENERS.get(token):
                start = pending.pop()
                tokens[start], tokens[index] = rf"\left{tokens[start]}", rf"\right{token}"
            elif token in _OPENERS.values():
                pending.append(index)
    return "".join(tokens)
