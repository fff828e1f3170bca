"""Runs Pandoc, and reads report.md into the JSON form of Pandoc's syntax tree."""

import json
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from simstat.core.errors import SimstatError
from simstat.report.document.markdown_document import Float, MarkdownDocument

Node = dict[str, Any]  # the type is under "t", and the contents are under "c"

# CommonMark, as in the page. It has no raw TeX, citations or includes.
_READER = "commonmark+pipe_tables+strikeout+tex_math_dollars"
_MAX_UNWRAPPED_WIDTH = 70  # of an author's table, in characters


@dataclass(frozen=True)
class FloatBlock:
    """A figure or table, with its texts as lists of inline nodes."""

    entry: Float
    caption: list[Node]  # without the number
    note: list[Node]


def run_pandoc(source: str, *options: str) -> tuple[bytes, str]:
    """Convert `source`, and return the output and Pandoc's warnings."""
    command = ["pandoc", "--output=-", *options]
    process = subprocess.run(command, input=source.encode(), capture_output=True)
    messages = process.stderr.decode(errors="replace").strip()
    if process.returncode:
        raise SimstatError(f"Pandoc failed with exit code {process.returncode}: {messages}")
    return process.stdout, messages


def read_syntax_tree(document: MarkdownDocument) -> str:
    """Return the syntax tree of `document` as JSON, with the first heading as its title."""
    options = f"--from={_READER}", "--to=json", "--shift-heading-level-by=-1", "--sandbox"
    return run_pandoc(document.text, *options)[0].decode()


def transform_tree(
    tree_json: str,
    document: MarkdownDocument,
    transform_node: Callable[[Node], Node],
    build_float: Callable[[FloatBlock], list[Node]],
    build_reference: Callable[[Float, bool, list[Node]], list[Node]],
) -> str:
    """Return `tree_json` with the nodes that one output format needs.

    Args:
        transform_node: Replaces any node, after its children.
        build_float: Returns the blocks of a figure or table.
        build_reference: Returns the inlines of a link to a float. It receives the float, whether
            the link's text ended with its number, and the text without that number.
    """

    def visit_node(node: Node) -> Node:
        if node.get("t") == "Link" and (entry := document.floats.get(node["c"][2][0][1:])):
            inlines = node["c"][1]
            if has_number := inlines[-1:] == [build_node("Str", str(entry.number))]:
                inlines = [build_node("Str", "\xa0") if i["t"] == "Space" else i for i in inlines]
                inlines.pop()
            return build_node("Span", [["", [], []], build_reference(entry, has_number, inlines)])
        if node.get("t") == "Table":
            _set_column_widths(node)
        return transform_node(node) if "t" in node else node

    tree = json.loads(tree_json, object_hook=visit_node)
    tree["blocks"] = [
        node
        for block in _group_floats(iter(tree["blocks"]), document)
        for node in (build_float(block) if isinstance(block, FloatBlock) else [block])
    ]
    return json.dumps(tree)


def build_node(node_type: str, contents: Any) -> Node:
    return {"t": node_type, "c": contents}


def _group_floats(
    blocks: Iterator[Node], document: MarkdownDocument
) -> Iterator[Node | FloatBlock]:
    """Replace the blocks in each `<div>`, which is the only raw HTML, by a `FloatBlock`."""

    def is_content(block: Node) -> bool:
        return block["t"] != "RawBlock" or block["c"][0] != "html"

    for block in blocks:
        if is_content(block):
            yield block
            continue
        caption, *notes = (b["c"] for b in takewhile(is_content, blocks) if b["t"] == "Para")
        start = [inline["t"] for inline in caption].index("Strong") + 2
        entry = document.floats[block["c"][1].split('"')[1]]
        yield FloatBlock(entry, caption[start:], notes[0] if notes else [])


def _set_column_widths(table: Node) -> None:
    """Give a wide `table` relative column widths. Without them, Pandoc wraps no cell."""
    _, _, column_specs, (_, header_rows), bodies, _ = table["c"]
    rows = [*header_rows, *(row for body in bodies for row in body[3])]
    columns = zip(*(cells for _, cells in rows), strict=True)
    lengths = [max(_count_characters(cell[4]) for cell in column) + 2 for column in columns]
    if sum(lengths) > _MAX_UNWRAPPED_WIDTH:
        weights = [length**0.5 for length in lengths]  # so that short columns keep their words
        for spec, weight in zip(column_specs, weights, strict=True):
            spec[1] = build_node("ColWidth", weight / sum(weights))


def _count_characters(value: Any) -> int:
    if isinstance(value, dict):
        return _count_characters(value.get("c", " "))
    return len(value) if isinstance(value, str) else sum(map(_count_characters, value))
