"""Selection of the rows and cells that a kind's figure shows, under a user's `where`.

A figure builder sees all results, so that it can mark the best of all levels. Where it
shows a subset by default, it takes that subset from the rows that these functions select.
"""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from simstat.charts import facets, specs
from simstat.core.cell import Cell
from simstat.study_results.model import StudyResults
from simstat.study_results.row_selection import filter_rows


def select_figure_rows(results: StudyResults, frame: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of `frame` that match `results.figure_filter`."""
    return filter_rows(results, frame, results.figure_filter)


def fill_missing_factors(results: StudyResults, rows: pd.DataFrame) -> pd.DataFrame:
    """Give missing factors their own level, so those cells are not merged with others."""
    incomplete_factors = [c for c in results.factors if c in rows and rows[c].hasnans]
    return rows.assign(
        **{c: rows[c].astype(object).fillna(facets.ABSENT) for c in incomplete_factors}
    )


def select_figure_cells(results: StudyResults) -> list[Cell]:
    """Return the cells that match `results.figure_filter`."""
    return [
        results.cells[index] for index in select_figure_rows(results, results.cell_labels).index
    ]


def list_unfiltered_columns(results: StudyResults, columns: Sequence[str]) -> list[str]:
    """Return the `columns` for which `results.figure_filter` requests no levels."""
    return [column for column in columns if column not in results.figure_filter]


def subsample_figure_rows(
    results: StudyResults, frame: pd.DataFrame, columns: Sequence[str], max_count: int
) -> pd.DataFrame:
    """Return the matching rows of at most `max_count` combinations of `columns`.

    Levels that `results.figure_filter` requests do not count towards `max_count`.
    """
    return facets.subsample_groups(
        select_figure_rows(results, frame), list_unfiltered_columns(results, columns), max_count
    )


def filter_chart(results: StudyResults, chart: specs.Chart) -> specs.Chart:
    """Apply `results.figure_filter` to every data frame of `chart`."""
    if not isinstance(chart, specs.Plot):
        return replace(chart, data=select_figure_rows(results, chart.data))
    layers = [
        replace(layer, data=select_figure_rows(results, layer.data))
        if isinstance(layer, specs.Layer) and not isinstance(layer, specs.VerticalLines)
        else layer
        for layer in chart.layers
    ]
    return replace(chart, layers=layers)


def list_frames(chart: specs.Chart) -> list[pd.DataFrame]:
    if isinstance(chart, specs.Plot):
        return [layer.data for layer in chart.layers if isinstance(layer, specs.Layer)]
    return [chart.data]


def find_subsampled_columns(results: StudyResults, plotted_rows: pd.DataFrame) -> tuple[str, ...]:
    """Return the settings of which `plotted_rows` have only some of their methods' levels."""
    rows = results.table[results.table["method"].isin(plotted_rows["method"])]
    return tuple(
        column
        for column in (*results.method_settings, *results.factors)
        if column in plotted_rows and plotted_rows[column].nunique() < rows[column].nunique()
    )
