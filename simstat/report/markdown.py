"""Rendering of users' Markdown as HTML for the page, and as text runs for LaTeX and Word.

Raw HTML is escaped and an image becomes a link, so that nothing is executed or fetched.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup
from mdit_py_plugins.dollarmath import dollarmath_plugin

from simstat.report.formulas import render_mathml


@dataclass(frozen=True)
class TextRun:
    """A span of text with uniform formatting."""

    text: str
    bold: bool = False
    italic: bool = False
    code: bool = False
    math: bool = False
    script: int = 0  # 1 for a superscript, and −1 for a subscript


@cache
def _create_parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
    # As in Pandoc, "$5 to $9" is currency, not a formula.
    parser.disable("image").use(
        dollarmath_plugin, allow_labels=False, allow_space=False, allow_digits=False,
        double_inline=True,
    )  # fmt: skip
    for name in ("math_inline", "math_inline_double", "math_block"):
        parser.add_render_rule(name, _render_formula)
    return parser


def _render_formula(renderer: Any, tokens: Any, index: int, options: Any, env: Any) -> str:
    is_block = tokens[index].type != "math_inline"
    formula = str(render_mathml(tokens[index].content.strip(), is_block))
    return f'<span class="display scroll" tabindex="0">{formula}</span>' if is_block else formula


def render_markdown(text: str, top_level: int = 4) -> Markup:
    """Render `text` as HTML, shifting its highest headings to level `top_level`."""
    parser = _create_parser()
    return Markup(parser.renderer.render(parse_markdown(text, top_level), parser.options, {}))


def parse_markdown(text: str, top_level: int) -> list[Token]:
    """Parse `text`, shifting its highest headings to level `top_level`."""
    tokens = _create_parser().parse(text)
    headings = [token for token in tokens if token.type.startswith("heading_")]
    shift = top_level - min((int(token.tag[1]) for token in headings), default=top_level)
    for token in headings:
        token.tag = f"h{min(int(token.tag[1]) + shift, 6)}"
    return tokens


def parse_inline_markdown(text: str) -> list[Token]:
    """Parse `text` as one paragraph of inline Markdown."""
    return _create_parser().parseInline(" ".join(text.split()))[0].children or []


def iter_text_runs(text: str) -> Iterator[TextRun]:
    """Parse `text` as one paragraph of inline Markdown, and yield its runs."""
    depth = {"strong": 0, "em": 0}
    for token in parse_inline_markdown(text):
        if token.tag in depth:
            depth[token.tag] += token.nesting
        elif token.content:
            code_and_math = token.type == "code_inline", token.type.startswith("math")
            yield TextRun(token.content, depth["strong"] > 0, depth["em"] > 0, *code_and_math)
