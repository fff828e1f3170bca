"""Comparison of a candidate summary row with the rows that it may summarise, its components.

Each column in which it equals their sum or mean gives the probability that an ordinary value
matches as closely. Small integers add up by chance, so only the product of those
probabilities is evidence.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from simstat.core.cell import Array
from simstat.data.columns import Column
from simstat.data.summary_rows import match_probability

MAX_COMPARED_COLUMNS = 24  # more columns add time but no certainty

_SUM_LABELS = (
    r"(sub|grand)?[ -]?tota(ls?|le|al|ux)|sum(s|me|a|ma)?|somme|soma|all|overall|alle|gesamt\w*"
    r"|insgesamt|zwischensumme|razem|celkem|toplam|yhteensä|итого|всего|합계|소계|총계|전체"
    r"|合計|小計|総計|合计|小计|总计"
)
_MEAN_LABELS = r"means?|average|avg|mittel(wert)?|moyenne|promedio|média|среднее|평균|平均"
# A label only strengthens the numeric evidence.
LABEL_PATTERNS = {
    "sums": re.compile(rf"(?i)\b({_SUM_LABELS})\b"),
    "means": re.compile(rf"(?i)\b({_MEAN_LABELS})\b"),
}
SUMMARY_PATTERN = re.compile(rf"(?i)\b({_SUM_LABELS}|{_MEAN_LABELS})\b")
_STATISTIC_PATTERN = re.compile(
    r"(?i)^(median|(min|max)(imum)?|sd|std?\.? ?(dev\.?)?|variance|count)$"
)

ComponentRows = Array | slice  # a slice if the candidates are at an end of the table


class SummaryRows(NamedTuple):
    """Rows that summarise other rows and are not observations."""

    rows: Array
    description: str  # the evidence, as the end of a sentence
    is_certain: bool = False  # their labels confirm it
    is_complete: bool = True  # no further summary rows are implied


class SummaryMatch(NamedTuple):
    """The probability of a chance match, the matched statistic and the matching columns."""

    probability: float = 1.0
    statistic: str = "sums"
    columns: Sequence[str] = ()


class SummaryRowCandidates:
    """The numeric and label columns of a table, prepared for comparing its rows."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self.row_count = len(columns[0].values) if columns else 0
        numeric = (c for c in columns if c.type == "number" and not _is_row_counter(c.values))
        self.numeric_columns = list(islice(numeric, MAX_COMPARED_COLUMNS))
        self.label_columns = [c for c in columns if c.type in ("text", "date")][
            :MAX_COMPARED_COLUMNS
        ]
        self.zero_filled = [_zero_non_finite(column.values) for column in self.numeric_columns]
        self.sums = [float(values.sum()) for values in self.zero_filled]
        self.counts = [
            np.count_nonzero(np.isfinite(column.values)) for column in self.numeric_columns
        ]
        self.max_magnitudes = [max(values.max(), -values.min()) for values in self.zero_filled]

    def has_label(
        self, row: int, pattern: re.Pattern[str], components: ComponentRows = slice(0)
    ) -> bool:
        """Return whether `row` has a label that matches `pattern` and no component has."""
        return any(
            not np.isnan(code := column.values[row])
            and pattern.search(column.format_value(code))
            and code not in column.values[components]
            for column in self.label_columns
        )

    def match_rows(
        self, rows: Array, components: ComponentRows, multiple: int = 1, is_searched: bool = False
    ) -> SummaryMatch:
        """Compare `rows` with the sum and the mean of `components`.

        The components sum to `multiple` times the row. `is_searched` means that they were
        selected to fit.
        """
        probabilities, compared_count = self._compute_match_probabilities(
            rows, components, multiple, is_searched
        )
        statistic = "sums" if min(probabilities["sums"].values(), default=1) < 1 else "means"
        all_probabilities = [
            probability
            for by_column in probabilities.values()
            for probability in by_column.values()
        ]
        is_at_end = isinstance(components, slice)
        # In the middle of a table, `average` is more often a grade between poor and good.
        is_labelled = statistic == "sums" or is_at_end or math.prod(all_probabilities) < 1e-3
        # `All` may label means.
        pattern = LABEL_PATTERNS["sums"] if statistic == "sums" else SUMMARY_PATTERN
        is_labelled = is_labelled and all(
            self.has_label(row, pattern, components) for row in rows[:20]
        )
        probability = _combine_probabilities(all_probabilities, compared_count, is_labelled)
        if statistic == "means" and not is_labelled:
            # Any row may be near the mean, and a single value equal to its column's mean may be
            # imputed.
            has_enough_columns = len(probabilities["means"]) >= max(2, 0.7 * compared_count)
            probability = (
                probability * 30 * (1 if is_at_end else self.row_count)
                if has_enough_columns
                else 1.0
            )
        return SummaryMatch(min(probability, 1.0), statistic, list(probabilities[statistic]))

    def _compute_match_probabilities(
        self, rows: Array, components: ComponentRows, multiple: int, is_searched: bool
    ) -> tuple[dict[str, dict[str, float]], int]:
        """Return the probabilities by statistic and column, and the columns compared."""
        probabilities: dict[str, dict[str, float]] = {"sums": {}, "means": {}}
        compared_count = 0
        for column in self.numeric_columns:
            candidate_values, component_values = (
                v[np.isfinite(v)] for v in (column.values[rows], column.values[components])
            )
            if len(candidate_values) and len(component_values) > 1:
                compared_count += 1
                if len(rows) > 1 or is_searched:
                    probability = match_probability.compute_equal_sums_probability(
                        candidate_values, component_values
                    )
                else:
                    probability = match_probability.compute_sum_probability(
                        candidate_values[0], component_values, multiple
                    )
                if probability is not None:
                    probabilities["sums"][column.name] = probability
                elif (
                    probability := match_probability.compute_mean_probability(
                        candidate_values.mean(), component_values
                    )
                ) is not None:
                    probabilities["means"][column.name] = probability if len(rows) == 1 else 1.0
        return probabilities, compared_count

    def is_statistic_row(self, row: int, components: ComponentRows) -> bool:
        """Return whether `row` is labelled as, or equals, a statistic of `components`."""
        columns = ((c.values[row], c.values[components]) for c in self.numeric_columns)
        matches = [
            match_probability.is_descriptive_statistic(
                value, component_values[np.isfinite(component_values)]
            )
            for value, component_values in columns
            if np.isfinite(value) and np.isfinite(component_values).sum() > 1
        ]
        return all(matches) or any(
            self.has_label(row, pattern, components)
            for pattern in (SUMMARY_PATTERN, _STATISTIC_PATTERN)
        )

    def find_rows_near_fraction(self, fraction: float) -> Array:
        """Return the few rows closest to `fraction` of their columns' sums."""
        columns = zip(self.zero_filled, self.sums, self.max_magnitudes, strict=True)
        return find_closest_indices(
            (v, fraction * total)
            for v, total, max_magnitude in columns
            if abs(fraction * total) < 1.1 * max_magnitude
        )

    def subtract_from_sums(self, partial_sums: Sequence[Array]) -> list[Array]:
        return [total - values for total, values in zip(self.sums, partial_sums, strict=True)]

    def list_other_rows(self, rows: Array) -> Array:
        return np.delete(np.arange(self.row_count), rows)

    def score_candidate(
        self, rows: Array, match: SummaryMatch, components_text: str
    ) -> tuple[float, SummaryRows]:
        """Return the probability that `match` is a coincidence, and the summary rows."""
        if match.probability > 0.1:
            return 1.0, SummaryRows(rows, "")
        other_rows = self.list_other_rows(rows)
        is_certain = any(
            self.has_label(row, LABEL_PATTERNS[match.statistic]) for row in rows[:20]
        ) and all(
            self.has_label(row, SUMMARY_PATTERN, other_rows)
            or self.has_label(row, _STATISTIC_PATTERN, other_rows)
            for row in rows[:1000]
        )
        names = ", ".join(f"'{name}'" for name in match.columns[:3])
        description = f"the {match.statistic} of {components_text}" + (
            f" in {names}" if names else ""
        )
        return match.probability * self._compute_anomaly_factor(rows), SummaryRows(
            rows, description, is_certain
        )

    def _compute_anomaly_factor(self, rows: Array) -> float:
        """Return a factor below 1 if only `rows` have some label or missing value."""
        factor = 1.0
        for column in (*self.label_columns, *self.numeric_columns):
            row_values, is_missing = column.values[rows], np.isnan(column.values)
            if is_missing[rows].all():
                factor = min(factor, 0.03 if is_missing.sum() == len(rows) else 1.0)
            elif column.levels and np.isin(column.values, row_values).sum() == len(rows):
                is_distinctive = column.ambiguity or 2 * len(column.levels) <= self.row_count
                factor = min(factor, 0.03 if is_distinctive else 0.2)
        return factor


def find_closest_indices(columns: Iterable[tuple[Array, Array | float]]) -> Array:
    """Return up to three indices at which the columns' values best match their targets."""
    scores: Counter[int] = Counter()
    for values, target in columns:
        relative_errors = np.abs(values / target - 1)
        close_indices = np.flatnonzero(relative_errors <= match_probability.RELATIVE_TOLERANCE)
        close_indices = close_indices[
            np.argsort(relative_errors[close_indices], kind="stable")[:100]
        ]
        scores.update(
            dict(zip(close_indices.tolist(), 0.1 - relative_errors[close_indices], strict=True))
        )
    return np.array([index for index, _ in scores.most_common(3)], int)


def _zero_non_finite(values: Array) -> Array:
    is_finite = np.isfinite(values)
    return values if is_finite.all() else np.where(is_finite, values, 0.0)


def _is_row_counter(values: Array) -> bool:
    """Return whether `values` are consecutive. Row numbers continue through a total."""
    return len(values) > 3 and all((np.diff(part) == 1).all() for part in (values[:9], values))


def _combine_probabilities(
    probabilities: Sequence[float], compared_count: int, is_labelled: bool
) -> float:
    """Multiply `probabilities`, with a penalty for selecting among the compared columns."""
    if not probabilities:
        return 1.0
    probability = math.prod(probabilities)
    if is_labelled:
        probability *= 1e-4
    elif len(probabilities) == 1:
        probability *= 3
    return (
        probability
        if len(probabilities) == compared_count
        else probability * 20 * math.comb(compared_count, len(probabilities))
    )
