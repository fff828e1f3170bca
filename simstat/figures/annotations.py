"""Annotations of a figure's estimates, and the key text that explains them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from simstat.charts.specs import BOUNDS, DEPARTURE, TARGET
from simstat.figures.selection import select_figure_rows
from simstat.study_results import design_text
from simstat.study_results.model import StudyResults
from simstat.study_results.row_selection import (
    DEPARTURE_THRESHOLD,
    compute_bounds,
    compute_departure_signs,
    compute_targets,
    mask_inflated_rows,
)

IS_PROPORTION_COLUMN = "(proportion)"  # proportions are displayed in percent
SUBSET_PREFIX = "Drawn for"
_MAX_LISTED_COUNTS = 4


def annotate_rows(results: StudyResults, rows: pd.DataFrame) -> pd.DataFrame:
    """Add the target, bound, departure and proportion columns, unless `rows` already have them.

    A target column in `rows`, such as the nominal size, takes precedence.
    """
    if DEPARTURE in rows:
        return rows
    proportion_measures = [
        name for name in rows["measure"].unique() if results.get_measure(name).unit == "share"
    ]
    rows = rows.reset_index(drop=True)
    annotations = {
        TARGET: compute_targets(results, rows),
        **compute_bounds(results, rows),
        DEPARTURE: compute_departure_signs(results, rows) != 0,
    }
    return rows.assign(
        **annotations, **{IS_PROPORTION_COLUMN: rows["measure"].isin(proportion_measures)}
    )


def describe_constant_levels(results: StudyResults, rows: pd.DataFrame) -> str:
    """Describe the levels that vary in the study but are constant in `rows`.

    No axis or legend of a figure of `rows` would show them.
    """
    rows = select_figure_rows(results, rows)
    columns = [
        c
        for c in results.find_varying_columns([*results.factors, "method", "estimand"])
        if c in rows and not (c == "estimand" and results.are_across_estimands(rows))
    ]
    constant_columns = [c for c in columns if rows[c].nunique(dropna=False) == 1]
    return (
        results.display_labels.format_row(rows.iloc[0], constant_columns)
        if constant_columns
        else ""
    )


def build_subset_note(results: StudyResults, rows: pd.DataFrame) -> str:
    return (
        f"{SUBSET_PREFIX} {constant_levels}."
        if (constant_levels := describe_constant_levels(results, rows))
        else ""
    )


def build_figure_key(
    results: StudyResults, rows: pd.DataFrame, has_intervals: bool, has_asterisks: bool = True
) -> str:
    """Return the text that explains a figure's subset, intervals, asterisks and counts."""
    sentences = [build_subset_note(results, rows)]
    rows = rows[np.isfinite(rows["estimate"])]
    if has_intervals and (rows["high"] > rows["low"]).any():
        sentences.append("Bars and bands are 95% Monte Carlo intervals.")
    if has_asterisks and rows[DEPARTURE].any():
        is_bounded = rows[rows[DEPARTURE]].reindex(columns=BOUNDS).notna().any(axis=1)
        positions = ("beyond its bound" if flag else "from its target" for flag in is_bounded)
        sentences.append(
            f"An asterisk marks an estimate more than {DEPARTURE_THRESHOLD} MCSEs "
            f"{design_text.join_items(positions, 'or')}."
        )
    sentences += describe_wrong_sizes(results, rows)
    return " ".join([*sentences, *describe_replication_counts(results, rows)]).strip()


def describe_wrong_sizes(results: StudyResults, rows: pd.DataFrame) -> Iterator[str]:
    """Yield a sentence that names the methods whose wrong size inflates some of `rows`."""
    if len(methods := rows.loc[mask_inflated_rows(results, rows)].get("method", ())):
        names = (results.display_labels.format_level("method", name) for name in methods)
        yield (
            f"The size is too large for {design_text.join_items(dict.fromkeys(names))}: rejecting "
            "a true null too often makes a test look more powerful than it is."
        )


def describe_replication_counts(results: StudyResults, rows: pd.DataFrame) -> Iterator[str]:
    """Yield a sentence on the replication counts of `rows`, including any failures."""
    rows = rows[rows["replications"] + rows["failures"] > 1]  # the other rows are deterministic
    if rows.empty:
        return
    has_failures = rows["failures"] > 0
    if not has_failures.any():
        yield f"Each estimate rests on {_format_count_range(rows['replications'])} replications."
        return
    total = _format_count_range(rows["replications"] + rows["failures"])
    counts_text = _describe_reduced_counts(results, rows, has_failures)
    yield f"Not all of the {total} replications gave a value: {counts_text}."


def _describe_reduced_counts(
    results: StudyResults, rows: pd.DataFrame, has_failures: pd.Series
) -> str:
    labels, measures_by_count = results.display_labels, dict[tuple[Any, str], list[str]]()
    for method, measure in (
        rows.loc[has_failures, ["method", "measure"]].drop_duplicates().to_numpy()
    ):
        items = rows.loc[(rows["method"] == method) & (rows["measure"] == measure), "replications"]
        measures_by_count.setdefault((method, _format_count_range(items)), []).append(
            labels.format_measure(measure)
        )
    if len(measures_by_count) > _MAX_LISTED_COUNTS:
        return f"some estimates rest on as few as {rows['replications'].min():,.0f}"
    has_several_measures = rows["measure"].nunique() > 1
    return "; ".join(
        f"{labels.format_level('method', method)} has {count}"
        + (f" for {design_text.join_items(items)}" if has_several_measures else "")
        for (method, count), items in measures_by_count.items()
    )


def _format_count_range(counts: pd.Series) -> str:
    min_count, max_count = counts.min(), counts.max()
    return f"{min_count:,.0f} to {max_count:,.0f}" if min_count < max_count else f"{max_count:,.0f}"
