"""Formatting of estimates, and display labels, shared by sentences, tables and figures."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from simstat.core.number_format import (
    TO_SUPERSCRIPT,
    compute_exponent,
    format_fixed,
    format_level,
    format_number,
    format_power_of_ten,
    is_missing,
    is_number,
)
from simstat.schema.presentation import Labels, matches_level

_NEGLIGIBLE_MCSE_RATIO = 1e-13  # a smaller MCSE / |estimate| is rounding error
FROM_SUPERSCRIPT = {raised: plain for plain, raised in TO_SUPERSCRIPT.items()}
SYMBOLS = {
    "lambda": "λ",
    "gamma": "γ",
    "tau": "τ",
    "condition": "κ",
    "noise_sd": "noise SD",
    "sd": "SD",
    "snr": "SNR",
}

# Columns whose values are shown without the column name: "ridge", not "method = ridge".
_UNPREFIXED_COLUMNS = ("method", "estimand", "term", "reference")


def format_estimate(value: float, mcse: float = math.nan, decimals: int | None = None) -> str:
    """Format an estimate and its MCSE, to the MCSE's second digit: 0.2503 (0.0011).

    The number of digits is capped, however small the MCSE: 0.4975 (<0.0001). If given,
    `decimals` overrides the precision.
    """
    zero_mcse_suffix = (
        " (0)" if math.isfinite(value) and 0 <= mcse <= _NEGLIGIBLE_MCSE_RATIO * abs(value) else ""
    )
    if not (precision := _choose_precision(value, mcse, decimals)):
        return format_number(value, 4) + zero_mcse_suffix
    text = _format_mantissa(value, *precision)
    if zero_mcse_suffix or not 0 < mcse < math.inf:
        return text + zero_mcse_suffix
    mcse_text = _format_mantissa(mcse, *precision)
    mcse_text = mcse_text if mcse_text.strip("0.") else f"<{mcse_text[:-1]}1"
    return f"{text} ({mcse_text}){format_power_of_ten(precision[1])}"


def format_percent(fraction: float, mcse: float = math.nan, decimals: int | None = None) -> str:
    """Format `fraction` as a percentage with any MCSE: "94.6%", "94.6% (0.5)"."""
    value, percent_mcse = 100 * fraction, 100 * mcse
    if not math.isfinite(value):
        return format_number(value)
    if decimals is None and is_missing(percent_mcse):
        return f"{format_number(value)}%"
    text = format_estimate(
        value,
        percent_mcse,
        choose_percent_decimals(value, percent_mcse) if decimals is None else decimals,
    )
    value_text, bracket, mcse_text = text.partition(" (")
    return f"{text}%" if "×" in text else f"{value_text}%{bracket}{mcse_text}"


def choose_percent_decimals(value: float, mcse: float) -> int:
    """Return the decimals for a percentage: 1, or more if `mcse` or `value` is small."""
    resolution = mcse if mcse > _NEGLIGIBLE_MCSE_RATIO * abs(value) else abs(value) / 10
    if not (0 < resolution < math.inf and math.isfinite(value)):
        return 1
    return max(
        1,
        min(-compute_exponent(resolution, 1), 3 - compute_exponent(max(abs(value), resolution), 4)),
    )


def choose_decimals(value: float, mcse: float) -> int | None:
    """Return the number of decimals that `format_estimate` shows.

    Return None if `mcse` does not determine them, or if a power of ten is used.
    """
    precision = _choose_precision(value, mcse)
    return -precision[0] if precision and precision[0] <= 0 and not precision[1] else None


def strip_mcse(text: str) -> str:
    return re.sub(r" \(.*?\)", "", text)


def format_like_estimate(
    other: float, value: float, mcse: float, decimals: int | None = None
) -> str:
    """Format `other`, such as the exact value, like `format_estimate(value, mcse)`."""
    if decimals is not None and other:
        return format_estimate(other, decimals=decimals)
    precision = _choose_precision(value, mcse)
    if not precision or not 0 < abs(other) < 100 * max(abs(value), mcse):
        return format_number(other, 4)
    text = _format_mantissa(other, *precision)
    return (
        text + format_power_of_ten(precision[1]) if text.strip("0.") or not precision[1] else "≈ 0"
    )


def capitalise_first(text: str) -> str:
    """Capitalise built-in text, unless it starts with a Greek or one-letter symbol."""
    return text[0].upper() + text[1:] if re.match("[A-Za-z]{2}", text) else text


@dataclass(frozen=True)
class DisplayLabels:
    """Display labels and order of a study's methods, settings, levels, estimands and measures.

    The config's `user_labels` take precedence over the kind's `default_labels`. A name in
    neither is shown unchanged. A method's default label may include an article ("the 1/m
    variance"), for use in sentences.
    """

    user_labels: Labels = field(default_factory=dict)
    default_labels: Labels = field(default_factory=dict)
    order: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # levels by column

    def format_level(self, column: str, value: Any) -> str:
        """Return the label of a method, estimand, measure or level of a setting."""
        default_label = _get_level_label(self.default_labels.get(column), value)
        return (
            self.get_user_label(column, value)
            or default_label.removeprefix("the ")
            or format_level(value)
        )

    def get_user_label(self, column: str, value: Any) -> str:
        """Return the user's label for `value`, or an empty string."""
        if text := _get_level_label(self.user_labels.get(column), value):
            return text
        # A top-level key that is also a column name, such as the setting `noise`, labels the
        # column.
        allows_top_level_key = isinstance(value, str) and (
            column != "measure" or value not in self.order
        )
        return _get_string_label(self.user_labels.get(value)) if allows_top_level_key else ""

    def format_setting(self, column: str) -> str:
        """Return the short label of `column`, as in "λ = 0.1" or a table header."""
        return self._get_user_column_label(column) or SYMBOLS.get(column, column)

    def format_axis_label(self, column: str) -> str:
        """Return the long label of `column`, such as "Sample size m"."""
        return (
            self._get_user_column_label(column)
            or _get_string_label(self.default_labels.get(column))
            or self.format_setting(column)
        )

    def format_measure(self, name: str) -> str:
        return self.format_level("measure", name)

    def format_measure_heading(self, name: str) -> str:
        """Return a measure's capitalised label. User-defined names keep their case."""
        is_built_in = _get_level_label(self.default_labels.get("measure"), name) != ""
        return self.get_user_label("measure", name) or (
            capitalise_first(self.format_measure(name)) if is_built_in else name
        )

    def format_method(self, row: Mapping[str, Any], settings: Iterable[str] | None = None) -> str:
        """Format the method of `row` with its swept settings: "ridge (λ = 0.1)"."""
        columns = list(self.order)
        method_columns = columns[columns.index("method") + 1 :] if "method" in columns else []
        settings_text = self.format_row(
            row,
            [c for c in method_columns if c not in _UNPREFIXED_COLUMNS]
            if settings is None
            else settings,
        )
        name = self.format_level("method", row["method"])
        return f"{name} ({settings_text})" if settings_text else name

    def format_method_phrase(
        self, row: Mapping[str, Any], settings: Iterable[str] | None = None
    ) -> str:
        """Format the method of `row` with any article: "the 1/m variance"."""
        default_label = _get_level_label(self.default_labels.get("method"), row["method"])
        has_article = default_label.startswith("the ") and not self.get_user_label(
            "method", row["method"]
        )
        return (
            f"the {self.format_method(row, settings)}"
            if has_article
            else self.format_method(row, settings)
        )

    def format_row(self, row: Mapping[str, Any], columns: Iterable[str] | None = None) -> str:
        """Format the labels of a cell, method or row: "ridge, λ = 0.1, n = 50"."""
        present_columns = [
            c for c in (row.keys() if columns is None else columns) if not is_missing(row.get(c))
        ]
        setting_columns = [
            c
            for c in present_columns
            if c not in (*_UNPREFIXED_COLUMNS, "measure") or (c == "estimand" and is_number(row[c]))
        ]
        unprefixed = [
            self.format_level(c, row[c]) for c in present_columns if c not in setting_columns
        ]
        return ", ".join(
            [*unprefixed, *(self.format_assignment(c, row[c]) for c in setting_columns)]
        )

    def format_assignment(self, column: str, value: Any) -> str:
        """Format a level as "n = 50", or as its user label if `column` has none."""
        if (text := self.get_user_label(column, value)) and not self._get_user_column_label(column):
            return text
        return f"{self.format_setting(column)} = {self.format_level(column, value)}"

    def sort_columns(self, columns: Iterable[str]) -> list[str]:
        """Sort `columns`: factors, method, method settings, estimand, then the rest."""
        return _sort_unique(columns, self.order)

    def sort_levels(self, column: str, values: Iterable[Any]) -> list[Any]:
        """Return the distinct `values` in config order, with unlisted ones last."""
        return _sort_unique((v for v in values if not is_missing(v)), self.order.get(column, ()))

    def sort_rows(self, frame: pd.DataFrame, columns: Iterable[str] | None = None) -> pd.DataFrame:
        """Sort `frame` in config order by `columns`, by default all label columns.

        Missing values come first.
        """
        sort_keys = [c for c in (self.order if columns is None else columns) if c in frame]
        ranks = [
            pd.Index(self.sort_levels(c, frame[c].unique()), dtype=object).get_indexer(frame[c])
            for c in reversed(sort_keys)
        ]
        return frame.iloc[np.lexsort(ranks)] if ranks else frame

    def _get_user_column_label(self, column: str) -> str:
        """Return the user's label for `column`.

        In a mapping of level labels, it is stored under the column's name.
        """
        entry = self.user_labels.get(column)
        return _get_string_label(entry) or _get_level_label(entry, column)


def _get_string_label(entry: str | Mapping[str, str] | None) -> str:
    return entry if isinstance(entry, str) else ""


def _get_level_label(entry: str | Mapping[str, str] | None, value: Any) -> str:
    if not isinstance(entry, Mapping) or is_missing(value):
        return ""
    if isinstance(value, str):
        return entry.get(value, "")
    return next((text for key, text in entry.items() if matches_level(value, key)), "")


def _sort_unique(values: Iterable[Any], order: Iterable[Any]) -> list[Any]:
    rank = {value: i for i, value in enumerate(order)}
    return sorted(dict.fromkeys(values), key=lambda value: rank.get(value, len(rank)))


def _choose_precision(
    value: float, mcse: float, decimals: int | None = None
) -> tuple[int, int] | None:
    """Return the exponent of the last digit and the power of ten to factor out.

    Return None if neither `mcse` nor `decimals` determines them.
    """
    if decimals is not None and abs(value) < 1e9 and not 1e9 <= mcse < math.inf:
        return -decimals, 0
    if not (math.isfinite(value) and _NEGLIGIBLE_MCSE_RATIO * abs(value) < mcse < math.inf):
        return None
    last_digit = compute_exponent(mcse, 2) - 1
    magnitude = Decimal(float(max(abs(value), mcse))).adjusted()
    exponent = 0 if magnitude >= -4 and (magnitude < 6 or last_digit <= 0) else magnitude
    # At most four digits, or five if the fifth is the MCSE's first. The cap never removes integer
    # digits.
    min_last_digit = magnitude - 4 if compute_exponent(mcse, 1) == magnitude - 4 else magnitude - 3
    return max(last_digit, min_last_digit if exponent else min(min_last_digit, 0)), exponent


def _format_mantissa(value: float, last_digit: int, exponent: int) -> str:
    rounded = Decimal(float(value)).quantize(Decimal(1).scaleb(last_digit))
    return format_fixed(rounded.scaleb(-exponent), max(exponent - last_digit, 0))
