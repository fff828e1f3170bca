import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from mdit_py_plugins.dollarmath import dollarmath_plugin

from simstat.report.document.author_markdown import MarkdownRewriter, escape_line_starts
from simstat.report.document.portable_math import pair_delimiters
from simstat.report.export.markdown import escape_markdown
from simstat.report.markdown import render_markdown

REWRITER = MarkdownRewriter({"figure-2-1": 5})


def render_normalised(text):
    return re.sub(r"\s+", " ", render_markdown(text))


@pytest.mark.parametrize(
    "text",
    [
        "*a **b** c* ~~d~~ __e__ `` f`g `` $x_1^2$, $5 to $9",
        "# A #\n\nB\n-\n\n***\n\ntext  \n1\\. text\\\n\\- text",
        "3. a\n4. b\n   - c\n   - d\n\n> e\n>\n> - f\n>\n>   g",
        "- a\n\n- b\n\n      code\n\n+ c",
        "````\n```\n````",
        "| a | b |\n|--:|:-:|\n| `x\\|y` | \\| |",
        "![a](b.png) <b>&amp;lt; [c][d] <https://example.org/(x)>\n\n[d]: e.html",
        "a\n\n$$\n\\frac{a}{b}\n$$",
    ],
)
def test_rewritten_markdown_renders_as_the_original(text):
    assert render_normalised(REWRITER.rewrite_blocks(text, 4)) == render_normalised(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("![a](b.png)", r"\![a](b.png)"),
        ("```{=latex}\n\\input{x}\n```", "```\n\\input{x}\n```"),
        (r"$\input{x}$ @name", r"`\input{x}` \@name"),
        (r"$$\begin{align*}a&=5%\end{align*}$$", r"$$\begin{aligned}a&=5\%\end{aligned}$$"),
        (r"$\begin{input}{x}\end{input}$", r"`\begin{input}{x}\end{input}`"),
        (r"$\argmin_x \mathbb{1}(x \lt 0)$", r"$\operatorname*{argmin}_x \mathbf{1}(x < 0)$"),
        (r"$$a \\ b$$", r"$$\begin{gathered}a \\ b\end{gathered}$$"),
        ("[Figure 2.1](#figure-2-1), [checks](#checks-1)", "[Figure 5](#figure-2-1), checks"),
    ],
)
def test_syntax_of_other_dialects_is_rewritten(text, expected):
    assert REWRITER.rewrite_blocks(text, 4) == expected


@pytest.mark.parametrize(
    ("latex", "expected"),
    [
        (r"E[(a)^2] + \|w\|^2", r"E\left[\left(a\right)^2\right] + \left\|w\right\|^2"),
        (r"P(a|b) + P(c|d)", r"P\left(a|b\right) + P\left(c|d\right)"),
        (r"(a \leftarrow \frac{(b}{c)})", r"\left(a \leftarrow \frac{(b}{c)}\right)"),
        (r"\sqrt[3]{x} \in [0, 1) \text{ (a)} \Big(b\Big) \left(c\right) (d \\ e)", None),
    ],
)
def test_only_matching_delimiters_are_paired(latex, expected):
    assert pair_delimiters(latex) == (expected or latex)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.text("\\`*_{}[]()<>#+-.!|$&~^@=:%;1aλ \n", min_size=1, max_size=12).filter(str.strip))
def test_escaped_label_parses_as_plain_text(label):
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"]).use(dollarmath_plugin)
    tokens = parser.parse(escape_line_starts(escape_markdown(label)))
    assert [token.type for token in tokens] == ["paragraph_open", "inline", "paragraph_close"]
    assert [(t.type, t.content) for t in tokens[1].children] == [("text", " ".join(label.split()))]
