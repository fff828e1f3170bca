"""A typed column of a user's table, which records any ambiguity in its parsing."""

import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np

from simstat.core.cell import Array
from simstat.data.raw_table import (
    AMBIGUOUS_MARKERS,
)


class ParseAmbiguity(NamedTuple):
    """The first row at which an apparently numeric column cannot be parsed, and why."""

    row: int
    message: str  # appended to the location and the column name


@dataclass(frozen=True, eq=False)
class Column:
    """A typed column of a user's table."""

    name: str
    type: Literal["number", "boolean", "text", "date", "empty"]
    values: Array  # float64, NaN if missing: numbers, 0 and 1, or indices into `levels`
    levels: tuple[str, ...] = ()  # sorted, or in declared order; empty for numbers
    ambiguity: ParseAmbiguity | None = None  # set if it looks numeric but cannot be parsed
    has_name: bool = True  # the header gives it a name
    missing_rows: Mapping[str, Array] = field(default_factory=dict)  # by marker
    boolean_labels: tuple[str, ...] = ()  # of false and true in the file
    label_codes: tuple[float, ...] = ()  # the numeric codes of value labels
    declared_order: tuple[float, ...] = ()  # of the distinct `values`, if the file declares one

    def to_labels(self, markers: Iterable[str] = AMBIGUOUS_MARKERS) -> Column:
        """Return the column as spelt in the file, with `markers` as labels, not missing."""
        marker_rows = {
            marker: self.missing_rows[marker] for marker in markers if marker in self.missing_rows
        }
        if not marker_rows:
            return replace(self, levels=self.boolean_labels or self.levels)
        codes, labels = self.to_labels(()).encode_categories()
        values = np.where(codes < 0, np.nan, codes)
        for code, rows in enumerate(marker_rows.values(), len(labels)):
            values[rows] = code
        return Column(self.name, "text", values, (*labels, *marker_rows), has_name=self.has_name)

    def encode_categories(self) -> tuple[Array, list[str]]:
        """Return each row's category code (-1 if missing), and the category labels.

        The labels are in `declared_order` if there is one, and otherwise sorted.
        """
        is_present = ~np.isnan(self.values)
        codes = np.full(len(is_present), -1)
        distinct, codes[is_present] = np.unique(self.values[is_present], return_inverse=True)
        if self.declared_order:
            ranks = {value: rank for rank, value in enumerate(self.declared_order)}
            order = np.argsort([ranks[value] for value in distinct.tolist()]).astype(int)
            distinct, codes[is_present] = distinct[order], np.argsort(order)[codes[is_present]]
        return codes, [self.format_value(value) for value in distinct]

    def iter_spelling_variants(self) -> Iterator[tuple[int, int]]:
        """Yield pairs of level codes equal up to case, spacing, width or a final stop."""
        code_by_key: dict[str, int] = {}
        for code, level in enumerate(self.levels):
            key = " ".join(unicodedata.normalize("NFKC", level).casefold().split()).rstrip(".")
            if (first_code := code_by_key.setdefault(key, code)) != code:
                yield first_code, code

    def format_value(self, value: float) -> str:
        return self.levels[int(value)] if self.levels else repr(float(value) + 0).removesuffix(".0")
