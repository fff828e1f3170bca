"""The formatted table model shared by the HTML, LaTeX, Word and Markdown writers."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from math import ceil
from typing import Literal
from unicodedata import east_asian_width

_NUMBER = re.compile(r"([(<−∞–\d,]*)(\.\d+|)(.*)")
_MIN_HEADER_WRAP_WIDTH = 9  # in characters

ColumnRole = Literal["label", "number", "exact", "count", "code", "verdict", "text"]


@dataclass(frozen=True)
class Flag:
    """An annotation of a table cell."""

    symbol: str  # in exported files; the page's style sheet defines its symbols
    description: str


FLAGS = {
    "above": Flag("↑", "more than 3 MCSEs above its target or bound"),
    "below": Flag("↓", "more than 3 MCSEs below its target or bound"),
    "wrong-size": Flag("§", "the test rejects a true null too often"),
    "unstable": Flag("†", "unstable"),
    "disagrees": Flag("‡", "disagrees with theory"),
    "inconclusive": Flag("?", "inconclusive against theory: run more replications"),
    "agrees": Flag("", "agrees with theory"),
}


@dataclass(frozen=True)
class TableCell:
    text: str = ""
    flags: tuple[str, ...] = ()
    is_repeated: bool = False  # the label equals that of the previous row
    padding: tuple[float, float] = (0, 0)  # after the number and after its suffix, in digits
    wrapped_lines: tuple[str, ...] = ()  # of `text`, once it is fitted to a printed page

    @property
    def lines(self) -> tuple[str, ...]:
        return self.wrapped_lines or (self.text,)

    @property
    def number_and_suffix(self) -> tuple[str, str]:
        """The number, and the text after it: its MCSE and power of ten."""
        integer_part, decimals, suffix = _split_number(self.text)
        return integer_part + decimals, suffix

    @property
    def flag_symbols(self) -> str:
        return "".join(FLAGS[flag].symbol for flag in self.flags)


@dataclass(frozen=True)
class TableColumn:
    headers: tuple[str, ...]  # the outermost first
    cells: Sequence[TableCell]
    role: ColumnRole = "text"
    subheader: str = ""  # distinguishes columns that share their headers

    @property
    def is_numeric(self) -> bool:
        return self.role in ("number", "exact")

    @cached_property
    def aligned_cells(self) -> Sequence[TableCell]:
        """The cells, padded so that decimal points and brackets align."""
        if not self.is_numeric:
            return self.cells
        widths = [
            [_measure_number_width(part) for part in _split_number(cell.text)[1:]]
            for cell in self.cells
        ]
        max_decimals, max_suffix = map(max, zip(*widths, strict=True))
        padded = []
        for cell, (decimal_width, suffix_width) in zip(self.cells, widths, strict=True):
            inner_pad, trailing_pad = (
                (max_decimals - decimal_width, max_suffix - suffix_width)
                if suffix_width
                else (0, max_decimals - decimal_width + max_suffix)
            )
            padding = round(inner_pad, 1), round(trailing_pad, 1)
            padded.append(replace(cell, padding=padding) if cell.text else cell)
        return padded

    @cached_property
    def width(self) -> int:
        """The width in digits, including padding."""
        measure_width = _measure_number_width if self.is_numeric else _measure_text_width
        max_width = max(
            max(map(measure_width, cell.lines)) + sum(cell.padding) for cell in self.aligned_cells
        )
        header = "" if self.role == "count" else self.subheader or self.headers[-1]
        return (
            round(max(max_width, *map(_measure_text_width, wrap_header(header, max_width)), 0)) + 3
        )


@dataclass(frozen=True)
class HeaderSpan:
    """A header that spans one or more columns."""

    text: str
    columns: Sequence[TableColumn]


@dataclass(frozen=True)
class Tabular:
    """Columns that are typeset together, between one top and one bottom rule."""

    columns: Sequence[TableColumn]

    @property
    def width(self) -> int:
        return sum(column.width for column in self.columns)

    @cached_property
    def rows(self) -> list[tuple[TableCell, ...]]:
        """The rows. Leading labels equal to the previous row's are marked as repeated."""
        outer_label_count = sum(column.role == "label" for column in self.columns) - 1
        rows: list[tuple[TableCell, ...]] = []
        for row in zip(*(column.aligned_cells for column in self.columns), strict=True):
            repeat_count = 0
            while (
                rows
                and repeat_count < outer_label_count
                and row[repeat_count].text == rows[-1][repeat_count].text
            ):
                repeat_count += 1
            rows.append(
                tuple(
                    replace(e, is_repeated=e.is_repeated or i < repeat_count)
                    for i, e in enumerate(row)
                )
            )
        return rows

    @property
    def has_row_groups(self) -> bool:
        pairs = zip(self.rows, self.columns[0].cells, strict=True)
        return any(row[0].is_repeated and not cell.is_repeated for row, cell in pairs)

    @property
    def header_paths(self) -> list[tuple[str, ...]]:
        """Each column's headers from the top down, padded at the top to equal depth."""
        paths = [
            tuple(filter(None, (*column.headers, column.subheader))) for column in self.columns
        ]
        depth = max(map(len, paths))
        return [("",) * (depth - len(path)) + path for path in paths]

    @property
    def header_rows(self) -> list[list[HeaderSpan]]:
        """The header rows. Adjacent columns share a header if they share all above it."""
        paths, rows = self.header_paths, []
        for depth in range(1, len(paths[0]) + 1):
            keys = [
                (i if column.role == "label" else -1, *path[:depth])
                for i, (column, path) in enumerate(zip(self.columns, paths, strict=True))
            ]
            runs = groupby(zip(keys, self.columns, strict=True), lambda pair: pair[0])
            rows.append(
                [HeaderSpan(str(key[-1]), [column for _, column in run]) for key, run in runs]
            )
        return rows

    def select_rows(self, indices: Sequence[int]) -> Tabular:
        return Tabular([replace(c, cells=[c.cells[i] for i in indices]) for c in self.columns])


@dataclass(frozen=True)
class FormattedTable:
    """Columns of formatted cells, with a footnote."""

    columns: Sequence[TableColumn] = ()
    note: str = ""  # replication counts, constant labels and truncation
    is_splittable: bool = False  # its columns may be split across several tabulars

    @property
    def flags(self) -> list[str]:
        used = {flag for column in self.columns for e in column.cells for flag in e.flags}
        return [flag for flag in FLAGS if flag in used]

    @property
    def footnote(self) -> str:
        """The note, followed by the descriptions of the flag symbols in exported files."""
        descriptions = (
            f"{FLAGS[m].symbol} {FLAGS[m].description}." for m in self.flags if FLAGS[m].symbol
        )
        return " ".join([self.note, *descriptions]).strip()

    def stack_mcses(self) -> FormattedTable:
        """Return a copy with each MCSE under its estimate, as in wide journal tables."""
        columns = [
            replace(c, cells=[line for cell in c.cells for line in _split_cell(cell, c.role)])
            for c in self.columns
        ]
        return replace(self, columns=columns)

    def split_to_width(self, max_width: int) -> list[Tabular]:
        """Split into the fewest tabulars that fit `max_width`, each with row labels."""
        label_columns = [column for column in self.columns if column.role == "label"]
        value_columns = self.columns[len(label_columns) :]
        if not (self.is_splittable and value_columns):
            return [Tabular(self.columns)] if self.columns else []
        chunks = _partition_columns(value_columns, max_width - Tabular(label_columns).width)
        return [_build_tabular(label_columns, chunk) for chunk in chunks]


@dataclass(frozen=True)
class CaptionedTable:
    """A formatted table with its title and caption."""

    name: str
    title: str
    caption: str  # Markdown, with placeholders substituted
    body: FormattedTable
    is_user_defined: bool = False  # the user chose the layout, so splitting is a last resort


def wrap_header(text: str, max_width: float) -> list[str]:
    """Wrap `text` to `max_width` characters, without breaking around operators."""
    protected = re.sub(r" ([=+−×]) ", "\xa0\\1\xa0", text)
    return textwrap.wrap(
        protected, max(_MIN_HEADER_WRAP_WIDTH, int(max_width)), break_long_words=False
    )


def _split_cell(cell: TableCell, role: ColumnRole) -> tuple[TableCell, TableCell]:
    if role == "label":
        return cell, replace(cell, is_repeated=True)
    if role == "number" and (match := re.fullmatch(r"(.*) \((.*)\)(.*)", cell.text)):
        value, mcse, power = match.groups()
        return replace(cell, text=value + power), TableCell(f"({mcse}{power})")
    return cell, TableCell()


def _partition_columns(
    columns: Sequence[TableColumn], max_width: int
) -> Iterator[list[TableColumn]]:
    """Yield chunks of similar width, split at the outermost header level that fits."""
    for depth in range(1, max(len(column.headers) for column in columns) + 1):
        runs = groupby(((c.headers[:depth], c) for c in columns), lambda pair: pair[0])
        blocks = [[column for _, column in run] for _, run in runs]
        if max(Tabular(block).width for block in blocks) <= max_width:
            break
    for count in range(1, len(blocks) + 1):
        size = ceil(len(blocks) / count)
        starts = range(0, len(blocks), size)
        chunks = [[c for block in blocks[i : i + size] for c in block] for i in starts]
        if size == 1 or max(Tabular(chunk).width for chunk in chunks) <= max_width:
            yield from chunks
            return


def _build_tabular(
    label_columns: Sequence[TableColumn], value_columns: Sequence[TableColumn]
) -> Tabular:
    """Combine label and value columns, dropping the rows that have no value."""
    rows = zip(*(column.cells for column in value_columns), strict=True)
    indices = [i for i, row in enumerate(rows) if any(cell.text for cell in row)]
    return Tabular([*label_columns, *value_columns]).select_rows(indices)


def _split_number(text: str) -> tuple[str, ...]:
    """Split `text` into its integer part, decimal part and suffix."""
    match = _NUMBER.match(text)
    assert match
    return match.groups()


def _measure_number_width(text: str) -> float:
    """Return the width in digits. Punctuation, spaces and superscripts count about half."""
    return sum(1 if character in "0123456789−<×" else 0.55 for character in text)


def _measure_text_width(text: str) -> float:
    return sum(1.8 if east_asian_width(character) in "WF" else 0.95 for character in text)
