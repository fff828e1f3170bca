"""Rewrites an author's Markdown so that any dialect reads it as the page does.

Other dialects have raw HTML and TeX, images, citations and attributes, which the page shows as
text. So the text is parsed by the page's parser, and written again with everything else escaped.
"""

import re
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass

from markdown_it.tree import SyntaxTreeNode

from simstat.report.document.portable_math import rewrite_formula
from simstat.report.export.markdown import escape_markdown
from simstat.report.markdown import parse_inline_markdown, parse_markdown

_DELIMITER_CELLS = {"text-align:right": "--:", "text-align:center": ":-:"}


@dataclass(frozen=True)
class MarkdownRewriter:
    """Rewrites Markdown. `numbers` has the number of each figure and table, by its anchor."""

    numbers: Mapping[str, int]

    def rewrite_blocks(self, text: str, top_level: int) -> str:
        """Rewrite `text`, shifting its highest headings to level `top_level`."""
        return self._format_blocks(SyntaxTreeNode(parse_markdown(text, top_level)))

    def rewrite_caption(self, text: str) -> str:
        """Rewrite `text` as part of one paragraph, in which all formulas are inline."""
        tokens = parse_inline_markdown(text)
        for token in tokens:
            token.type = token.type.removesuffix("_double")
        return self._format_inlines(SyntaxTreeNode(tokens))

    def _format_blocks(self, parent: SyntaxTreeNode, separator: str = "\n\n") -> str:
        return separator.join(map(self._format_block, parent.children))

    def _format_block(self, node: SyntaxTreeNode) -> str:
        match node.type:
            case "paragraph":
                return escape_line_starts(self._format_inlines(node))
            case "heading":
                return f"{'#' * int(node.tag[1])} {' '.join(self._format_inlines(node).split())}"
            case "blockquote":
                return textwrap.indent(self._format_blocks(node), "> ", lambda line: True)
            case "bullet_list" | "ordered_list":
                return self._format_list(node)
            case "table":
                return self._format_table(node)
            case "math_block":
                return format_formula(node.content, is_block=True)
            case "hr":
                return "___"
            case _:  # a code block; its language is dropped, since `{=latex}` would make it raw
                fence = _build_fence(node.content, 3)
                return f"{fence}\n{node.content.rstrip()}\n{fence}"

    def _format_list(self, node: SyntaxTreeNode) -> str:
        blocks = [block for item in node.children for block in item.children]
        separator = "\n" if any(block.hidden for block in blocks) else "\n\n"
        items = []
        for number, item in enumerate(node.children, int(node.attrs.get("start", 1))):
            marker = f"{number if node.type == 'ordered_list' else ''}{node.markup} "
            body = textwrap.indent(self._format_blocks(item, separator), " " * len(marker))
            items.append(marker + body.lstrip())
        return separator.join(items)

    def _format_table(self, node: SyntaxTreeNode) -> str:
        rows = [row for part in node.children for row in part.children]
        cells = [
            [self._format_inlines(cell, is_cell=True) for cell in row.children] for row in rows
        ]
        delimiters = [
            _DELIMITER_CELLS.get(str(c.attrs.get("style")), "---") for c in rows[0].children
        ]
        return "\n".join(f"| {' | '.join(row)} |" for row in (cells[0], delimiters, *cells[1:]))

    def _format_inlines(self, parent: SyntaxTreeNode, is_cell: bool = False) -> str:
        return "".join(self._format_inline(node, is_cell) for node in parent.children)

    def _format_inline(self, node: SyntaxTreeNode, is_cell: bool) -> str:
        match node.type:
            case "text":  # before a link, an exclamation mark would make it an image
                return re.sub("!$", r"\!", escape_markdown(node.content))
            case "softbreak":
                return " "
            case "hardbreak":
                return "\\\n"
            case "code_inline":
                return _format_code(node.content.replace("|", r"\|") if is_cell else node.content)
            case "math_inline" | "math_inline_double":
                latex = node.content
                if is_cell:
                    latex = latex.replace(r"\|", r"\Vert{}").replace("|", r"\vert{}")
                return format_formula(latex, is_block=node.type != "math_inline")
            case "link":
                return self._format_link(self._format_inlines(node, is_cell), node)
            case _:  # emphasis, strikethrough, or the container of a block's inlines
                return f"{node.markup}{self._format_inlines(node, is_cell)}{node.markup}"

    def _format_link(self, text: str, node: SyntaxTreeNode) -> str:
        """Format a link. One to a figure or table of the page gets the document's number."""
        target = str(node.attrs["href"])
        if not target.startswith("#"):
            return f"[{text}]({re.sub(r'[()]', r'\\\g<0>', target)})"
        if (number := self.numbers.get(target[1:])) is None:
            return text
        page_number = ".".join(target.split("-")[1:])
        return f"[{text.replace(page_number, str(number))}]({target})"


def format_formula(latex: str, is_block: bool) -> str:
    """Return `latex` between dollar signs, or as code if it cannot be typeset."""
    if not (formula := rewrite_formula(latex, is_block)):
        return _format_code(" ".join(latex.split()) or " ")
    return f"$${formula}$$" if is_block else f"${formula}$"


def escape_line_starts(paragraph: str) -> str:
    """Escape whatever would make a line of `paragraph` a list item, a definition or a rule."""
    paragraph = re.sub(r"(?m)^ *([-+=:%])", r"\\\1", paragraph.strip())
    return re.sub(r"(?m)^(\(?\w+)([.)])(?= |$)", r"\1\\\2", paragraph)


def _format_code(text: str) -> str:
    fence, padding = _build_fence(text, 1), " " if "`" in text else ""
    return f"{fence}{padding}{text}{padding}{fence}"


def _build_fence(text: str, min_length: int) -> str:
    """Return a run of backticks that is longer than any in `text`."""
    return "`" * max([min_length, *(len(run) + 1 for run in re.findall("`+", text))])
