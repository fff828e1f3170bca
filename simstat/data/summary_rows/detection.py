"""Detection of rows that summarise other rows, from their values and not only their labels."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from simstat.core.cell import Array
from simstat.data.columns import Column
from simstat.data.raw_table import TOTAL_PATTERN
from simstat.data.summary_rows.candidates import (
    LABEL_PATTERNS,
    SUMMARY_PATTERN,
    SummaryMatch,
    SummaryRowCandidates,
    SummaryRows,
    find_closest_indices,
)
from simstat.data.summary_rows.match_probability import compute_rounding_error

MAX_MATCH_PROBABILITY = 1e-3  # a match less probable than this is a summary row
MAX_END_BLOCK_ROWS = 6  # rows of statistics above or below the data

ScoredCandidates = Iterator[tuple[float, SummaryRows]]  # with the probability of a coincidence


@np.errstate(all="ignore")
def find_summary_rows(columns: Sequence[Column], detect_subtotals: bool) -> SummaryRows | None:
    """Return the rows most likely to be totals or means, or None if none is significant."""
    table = SummaryRowCandidates(columns)
    if not table.numeric_columns or table.row_count < 2:
        return None
    searches = [_search_end_blocks, _search_single_rows]
    if detect_subtotals:
        searches += [
            _search_subtotal_chains,
            _search_adjacent_runs,
            _search_row_groups,
            _search_grand_totals,
        ]
    candidates = (candidate for search in searches for candidate in search(table))
    probability, summary = min(candidates, key=lambda candidate: candidate[0], default=(1.0, None))
    return summary if probability < MAX_MATCH_PROBABILITY else _find_labelled_total(table)


def _search_single_rows(table: SummaryRowCandidates) -> ScoredCandidates:
    """Compare one row, at any index, with all other rows."""
    if table.row_count < 4:
        return
    columns = list(
        zip(table.zero_filled, table.sums, table.counts, table.max_magnitudes, strict=True)
    )[:6]
    central_row = np.argmin(
        sum(
            np.abs(v - total / n) / (max_magnitude or 1)
            for v, total, n, max_magnitude in columns
            if n
        )
    )
    for rows in np.union1d(table.find_rows_near_fraction(1 / 2), central_row)[:, None]:
        if _is_possible_summary(table, rows[0], rows):
            yield table.score_candidate(
                rows, table.match_rows(rows, table.list_other_rows(rows)), "the other rows"
            )


def _search_end_blocks(table: SummaryRowCandidates) -> ScoredCandidates:
    """Compare a block of summary rows at either end of the table with the other rows."""
    for count in range(
        1, min(MAX_END_BLOCK_ROWS, table.row_count - 2, table.row_count // 2 + 1) + 1
    ):
        for block, body in (
            (np.arange(count), slice(count, None)),
            (np.arange(table.row_count - count, table.row_count), slice(-count)),
        ):
            if candidates := [
                row for row in block.tolist() if _is_possible_summary(table, row, block)
            ]:
                yield from _score_end_block(table, block, body, candidates)


def _score_end_block(
    table: SummaryRowCandidates, block: Array, body: slice, candidates: Sequence[int]
) -> ScoredCandidates:
    matches = {row: table.match_rows(np.array([row]), body) for row in candidates}
    best, *others = sorted(matches.values())
    unmatched = (
        row for row in block.tolist() if matches.get(row, SummaryMatch()).probability > 0.1
    )
    if best.probability <= 0.1 and all(table.is_statistic_row(row, body) for row in unmatched):
        probability = best.probability * math.prod(
            min(1.0, 100 * match.probability) for match in others
        )
        # A coincidence is more probable with more ways to split the table, or with only two
        # components.
        probability *= (1 if len(block) == 1 else 30) * (
            30 if table.row_count - len(block) < 3 else 1
        )
        yield table.score_candidate(block, best._replace(probability=probability), "the other rows")


def _is_possible_summary(table: SummaryRowCandidates, row: int, block: Array) -> bool:
    """Return whether `row` is near the sum or mean of the rows outside `block`.

    This is a cheap filter before `match_rows`, which reads every row.
    """
    row_values = np.array([column.values[row] for column in table.numeric_columns])
    sums = np.array(table.subtract_from_sums([values[block].sum() for values in table.zero_filled]))
    counts = np.subtract(
        table.counts, [np.isfinite(c.values[block]).sum() for c in table.numeric_columns]
    )
    is_present = np.isfinite(row_values) & (counts > 1)
    row_values, sums, counts = row_values[is_present], sums[is_present], counts[is_present]
    tolerance = (
        np.array([compute_rounding_error(value) for value in row_values])
        + 1 / counts
        + 1e-9 * np.abs(row_values)
    )
    # Any 0 or 1 is a rounded mean of zeros and ones.
    is_at_mean = np.abs(row_values - sums / counts) <= tolerance
    is_near_mean = (
        is_at_mean.sum() >= len(row_values) / 2
        and not np.isin(row_values[is_at_mean], (0, 1)).all()
    )
    is_near_sum = (np.abs(row_values - sums) < 0.1 * np.abs(sums)).any()
    return bool(is_near_mean or is_near_sum) or table.has_label(row, SUMMARY_PATTERN)


def _search_subtotal_chains(table: SummaryRowCandidates) -> ScoredCandidates:
    """Search for subtotals below or above consecutive groups of rows."""
    for order in (np.arange(table.row_count), np.arange(table.row_count)[::-1]):
        subtotals: list[tuple[int, SummaryMatch]] = []
        start = 0
        while subtotal := _find_next_subtotal(table, order[start:]):
            subtotals.append((order[start + subtotal[0]], subtotal[1]))
            start += subtotal[0] + 1
        if len(subtotals) > 1:
            covers_table = start >= table.row_count - 1
            probability = math.prod(match.probability for _, match in subtotals) * (
                3 if covers_table else 300
            )
            match = min(match for _, match in subtotals)._replace(probability=probability)
            yield table.score_candidate(
                np.sort([row for row, _ in subtotals]), match, "groups of rows"
            )


def _find_next_subtotal(
    table: SummaryRowCandidates, rows: Array
) -> tuple[int, SummaryMatch] | None:
    """Return the index and match of the first of `rows` that summarises all before it."""
    for window in (100, 3_000, 100_000):
        values = [filled[rows[:window]] for filled in table.zero_filled]
        sums, counts = [np.cumsum(v)[:-1] for v in values], np.arange(1, len(values[0]))
        close_indices = (
            find_closest_indices((v[1:], s / divisor) for v, s in zip(values, sums, strict=True))
            for divisor in (1, counts)
        )
        for index in np.union1d(*close_indices) + 1:
            match = table.match_rows(rows[index : index + 1], rows[:index])
            if match.probability < (0.25 if match.statistic == "sums" else 0.01):
                return int(index), match
            # The subtotal of a one-row group repeats that row. It is no evidence, but continues the
            # chain.
            is_repeat = index == 1 and all(v[0] == v[1] for v in values)
            if is_repeat and table.has_label(rows[1], LABEL_PATTERNS["sums"], rows[:1]):
                return 1, SummaryMatch()
        if window >= len(rows):
            break
    return None


def _search_adjacent_runs(table: SummaryRowCandidates) -> ScoredCandidates:
    """Compare each of the largest rows with adjacent runs of rows of any length."""
    columns = (np.abs(values) for values in table.zero_filled[:3])
    largest = {row for v in columns for row in np.argpartition(-v, 1)[:2].tolist()}
    for row in sorted(largest):
        for order in (np.arange(row - 1, -1, -1), np.arange(row + 1, table.row_count)):
            run, rows = order[:3_000], np.array([row])
            for last in find_closest_indices(
                (np.cumsum(v[run]), v[row]) for v in table.zero_filled
            ):
                match = table.match_rows(rows, run[: last + 1], is_searched=True)
                probability = (
                    match.probability * 100 * (last + 1) if match.statistic == "sums" else 1.0
                )
                yield table.score_candidate(
                    rows, match._replace(probability=probability), "the rows beside it"
                )


def _search_row_groups(table: SummaryRowCandidates) -> ScoredCandidates:
    """Search for rows that together equal the others: those of one label, or at an end."""
    groups = []
    for column in table.label_columns:
        codes = np.nan_to_num(column.values, nan=len(column.levels)).astype(int)
        partial_sums = [np.bincount(codes, values) for values in table.zero_filled]
        groups += [np.flatnonzero(codes == code) for code in _find_half_sums(table, partial_sums)]
    for order in (np.arange(table.row_count), np.arange(table.row_count)[::-1]):
        partial_sums = [
            np.cumsum(values[order[: min(table.row_count // 3, 1000)]])
            for values in table.zero_filled
        ]
        groups += [np.sort(order[: last + 1]) for last in _find_half_sums(table, partial_sums)]
    for rows in groups:
        if 1 < len(rows) <= table.row_count / 3:
            match = table.match_rows(rows, table.list_other_rows(rows))
            yield table.score_candidate(
                rows, match._replace(probability=30 * match.probability), "the other rows"
            )


def _find_half_sums(table: SummaryRowCandidates, partial_sums: Sequence[Array]) -> Array:
    """Return the indices at which `partial_sums` are closest to half the column sums."""
    return find_closest_indices(
        zip(partial_sums, table.subtract_from_sums(partial_sums), strict=True)
    )


def _search_grand_totals(table: SummaryRowCandidates) -> ScoredCandidates:
    """Search for a total among scattered subtotals: the others sum to 2 or 3 times it."""
    for multiple in (2, 3):
        for rows in table.find_rows_near_fraction(1 / (1 + multiple))[:, None]:
            match = table.match_rows(rows, table.list_other_rows(rows), multiple)
            probability, summary = table.score_candidate(
                rows, match, "rows that have subtotals among them"
            )
            # Rank it below other significant candidates, because it cannot identify the subtotals.
            yield (
                max(50 * probability, MAX_MATCH_PROBABILITY / 2),
                summary._replace(is_certain=False, is_complete=False),
            )


def _find_labelled_total(table: SummaryRowCandidates) -> SummaryRows | None:
    """Return a last row labelled Total. It may be weighted means, or an observation."""
    if table.row_count > 1 and table.has_label(table.row_count - 1, TOTAL_PATTERN, slice(-1)):
        return SummaryRows(
            np.array([table.row_count - 1]), "a total by its label, but not by its numbers"
        )
    return None
