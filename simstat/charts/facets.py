"""Grouping of rows into series and panels by their label columns."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from simstat.core.cell import Array

# The (column, value) pairs that identify a series or panel: ("method", "ridge"), ("lambda", 0.1).
GroupKey = tuple[tuple[str, Any], ...]

# The level of a factor in a cell that lacks the factor. A missing value would put the cell's rows
# into the panels of other cells, as it does for a method that lacks a setting.
ABSENT = "\ue000"


def find_varying_columns(frames: Iterable[pd.DataFrame], columns: Sequence[str]) -> list[str]:
    """Return the `columns` that have more than one distinct value across `frames`."""
    frames = list(frames)

    def count_distinct(name: str) -> int:
        unique_values = (frame[name].unique() for frame in frames if name in frame)
        return len(
            {None if pd.isna(value) else value for values in unique_values for value in values}
        )

    return [name for name in dict.fromkeys(columns) if count_distinct(name) > 1]


def find_series_columns(frames: Sequence[pd.DataFrame], columns: Sequence[str]) -> list[str]:
    """Return the varying `columns`, or else `method`, so that one method keeps its colour."""
    return find_varying_columns(frames, columns) or [c for c in columns if c == "method"]


def compute_row_keys(frame: pd.DataFrame, columns: Sequence[str]) -> list[GroupKey]:
    """Return each row's (column, value) pairs for `columns`, omitting missing values."""
    names = [name for name in columns if name in frame]
    rows = list(zip(*(frame[n].to_numpy(object, na_value=None) for n in names), strict=True))
    key_by_row = {
        row: tuple((name, v) for name, v in zip(names, row, strict=True) if v is not None)
        for row in set(rows)
    }
    return [key_by_row[row] for row in rows] if names else [()] * len(frame)


def group_indices(labels: Iterable[Any]) -> dict[Any, Array]:
    """Map each distinct label to its indices, in order of first appearance."""
    indices_by_label: dict[Any, list[int]] = {}
    for index, label in enumerate(labels):
        indices_by_label.setdefault(label, []).append(index)
    return {label: np.array(indices) for label, indices in indices_by_label.items()}


def matches_panel(key: GroupKey, panel: GroupKey) -> bool:
    return set(key) <= set(panel)


def find_maximal_keys(keys: Iterable[GroupKey]) -> list[GroupKey]:
    """Return the distinct `keys` that are not a proper subset of another key.

    For example, the key of least squares, which has no λ, is a subset of each key with a λ.
    """
    distinct = list(dict.fromkeys(keys))
    column_sets = {frozenset(name for name, _ in key) for key in distinct}
    subsumed = {
        tuple(pair for pair in key if pair[0] in column_set)
        for key in distinct
        for column_set in column_sets
        if column_set < {name for name, _ in key}
    }
    return [key for key in distinct if key not in subsumed]


def sample_evenly(items: Sequence[Any], count: int) -> list[Any]:
    """Return at most `count` evenly spaced `items`, including the first and the last."""
    indices = np.linspace(0, len(items) - 1, min(count, len(items))).round().astype(int)
    return [items[i] for i in indices]


def subsample_groups(frame: pd.DataFrame, columns: Sequence[str], count: int) -> pd.DataFrame:
    """Return the rows of at most `count` evenly spaced combinations of `columns`."""
    row_keys = compute_row_keys(frame, columns)
    selected_keys = set(sample_evenly(list(dict.fromkeys(row_keys)), count))
    return frame.loc[[key in selected_keys for key in row_keys]]
