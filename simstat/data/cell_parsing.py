"""Parsing of one column's cells as numbers, booleans, dates or text."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from simstat.core.cell import Array
from simstat.data.columns import Column, ParseAmbiguity
from simstat.data.raw_table import (
    ArrowColumn,
    is_string_column,
    normalise_text,
)

OPPOSITE_MARK = {".": ",", ",": "."}
_THOUSANDS_SEPARATORS = {".": "[, '’\xa0\u2009\u202f]", ",": "[. '’\xa0\u2009\u202f]"}
_NUMBER_PATTERNS = {
    mark: rf"^[-+−]?(([1-9]\d{{0,2}}({group}\d{{3}})+|\d+)(\{mark}\d*)?|\{mark}\d+)([eE][-+]?\d+)?$"
    r"|(?i)^[-+]?(inf|infinity|nan)$"
    for mark, group in _THOUSANDS_SEPARATORS.items()
}
_FORMATTED_NUMBER = r"^[-+−($€£¥₩<>~ ]*\d[\d.,]*([eE][-+]?\d+)?[-)%$€£ ]*$"  # $12, 5%, (3.20), <0.1
_NUMBER_WITH_UNIT = r"^[-+−]?\d[\d.,]* ?\D+$"  # 12 kg; with few levels, these are categories
_DATE_PATTERN = (
    r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ](\d\d?|[A-Za-z]{3,9})[-/. ](\d\d|\d{4}))([ T].*)?$"
)
_BOOLEAN_VALUES = {"false": 0.0, "true": 1.0, "f": 0.0, "t": 1.0}


class AmbiguousNumbers(NamedTuple):
    """Numbers whose decimal mark depends on the other columns: 1.234 may be 1234."""

    values_by_mark: dict[str, Array]  # values by decimal mark
    row: int
    example: str
    has_both_marks: bool  # both marks occur, and either could be the decimal mark


def create_numeric_column(values: Array, ambiguity: ParseAmbiguity | None = None) -> Column:
    column_type: Literal["empty", "number"] = "empty" if np.isnan(values).all() else "number"
    return Column("", column_type, values + 0.0, ambiguity=ambiguity)  # + 0.0 turns -0 into 0


def parse_column(
    cells: ArrowColumn, decimal_marks: str, confirmed_marks: set[str]
) -> Column | AmbiguousNumbers:
    """Parse one column. Add to `confirmed_marks` the decimal mark that it implies, if any."""
    if not is_string_column(cells):
        return create_numeric_column(cells.to_numpy())
    values_by_mark: dict[str, Array] = {}
    thousands_mark = None  # the mark that some parse treats as a thousands separator
    for mark in decimal_marks:
        if (values := _parse_ungrouped_numbers(cells, mark)) is not None:
            if not _contains_mark(cells, mark):
                return create_numeric_column(values)
        elif (values := _parse_grouped_numbers(cells, mark)) is None:
            continue
        elif _contains_mark(cells, OPPOSITE_MARK[mark]):
            thousands_mark = OPPOSITE_MARK[mark]
        values_by_mark[mark] = values
    if not values_by_mark:
        return _parse_text_column(cells, decimal_marks)
    if len(values_by_mark) == 1:
        confirmed_marks.update(
            mark for mark in values_by_mark if thousands_mark or _contains_mark(cells, mark)
        )
    if thousands_mark is None:
        return create_numeric_column(next(iter(values_by_mark.values())))
    row = pc.index(pc.match_substring(cells, thousands_mark), True).as_py()
    has_both_marks = len(values_by_mark) == 2 and _contains_mark(
        cells, OPPOSITE_MARK[thousands_mark]
    )
    return AmbiguousNumbers(values_by_mark, row, cells[row].as_py(), has_both_marks)


def _contains_mark(cells: ArrowColumn, mark: str) -> bool:
    return any(pc.any(pc.match_substring(part, mark)).as_py() for part in (cells[:100], cells))


def _parse_ungrouped_numbers(cells: ArrowColumn, mark: str) -> Array | None:
    """Parse numbers without thousands separators, or return None. Arrow rounds correctly."""
    with suppress(pa.ArrowInvalid):
        for part in (cells[:100], cells):  # most failures occur in the first rows
            if mark == "," and _contains_mark(part, "."):
                return None
            normalised = pc.replace_substring(part, ",", ".") if mark == "," else part
            values = normalised.cast(pa.float64())
        return values.to_numpy()
    return None


def _parse_grouped_numbers(cells: ArrowColumn, mark: str) -> Array | None:
    """Parse numbers with valid thousands separators or a Unicode minus, or return None."""
    for part in (cells[:100], cells):
        if pc.all(pc.match_substring_regex(part, _NUMBER_PATTERNS[mark])).as_py() is False:
            return None
    ungrouped = pc.replace_substring_regex(cells, _THOUSANDS_SEPARATORS[mark], "")
    return _parse_ungrouped_numbers(pc.replace_substring(ungrouped, "−", "-"), mark)


def _parse_text_column(cells: ArrowColumn, decimal_marks: str) -> Column:
    """Return a boolean, date or text column, with an ambiguity if it looks numeric."""
    distinct = pc.unique(cells).drop_null()
    indices = pc.index_in(cells, distinct).fill_null(-1).to_numpy()
    labels = [normalise_text(label) for label in distinct.to_pylist()]
    casefolded = {label.casefold() for label in labels}
    if casefolded <= {"true", "false"} or casefolded == {"t", "f"}:
        boolean_values = np.array(
            [*(_BOOLEAN_VALUES[label.casefold()] for label in labels), np.nan]
        )
        label_by_value = {_BOOLEAN_VALUES[label.casefold()]: label for label in labels}
        boolean_labels = (label_by_value.get(0.0, "false"), label_by_value.get(1.0, "true"))
        return Column(
            "", "boolean", boolean_values[indices], ("false", "true"), boolean_labels=boolean_labels
        )
    levels = sorted(set(labels), key=lambda label: (label.casefold(), label))
    order = {level: float(i) for i, level in enumerate(levels)}
    values = np.array([*(order[label] for label in labels), np.nan])[indices]

    def match_pattern(pattern: str) -> Array:
        return np.append(pc.match_substring_regex(distinct, pattern), False)[indices]

    is_present = indices >= 0
    if 2 * match_pattern(_DATE_PATTERN).sum() > is_present.sum():
        return Column("", "date", values, tuple(levels))
    is_number = max((match_pattern(_NUMBER_PATTERNS[mark]) for mark in decimal_marks), key=np.sum)
    is_number_like = is_number | match_pattern(
        f"{_FORMATTED_NUMBER}|{_NUMBER_WITH_UNIT}" if len(levels) > 10 else _FORMATTED_NUMBER
    )
    # A majority of rows, or of distinct values in case one string such as "unknown" fills most
    # rows.
    numeric_level_count = len(np.unique(values[is_number_like]))
    is_mostly_numeric = (
        2 * is_number_like.sum() > is_present.sum() or 2 * numeric_level_count > len(levels)
    )
    ambiguity = (
        _describe_non_numeric_value(is_present & ~is_number, values, levels)
        if is_mostly_numeric
        else None
    )
    return Column("", "text", values, tuple(levels), ambiguity)


def _describe_non_numeric_value(
    is_invalid: Array, values: Array, levels: Sequence[str]
) -> ParseAmbiguity:
    row, other_count = int(is_invalid.argmax()), int(is_invalid.sum()) - 1
    count_suffix = f" (nor are {other_count:,} more)" if other_count > 0 else ""
    units_hint = " If this line holds units, delete it." if row == 0 and not other_count else ""
    return ParseAmbiguity(
        row,
        f"'{levels[int(values[row])]:.60}' is not a plain number{count_suffix}. Correct it, "
        f"or list it in `na_values` if it means missing.{units_hint}",
    )
