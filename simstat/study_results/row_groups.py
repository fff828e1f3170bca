"""Grouping and matching of table rows, and compact descriptions of subsets of rows."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from simstat.core.number_format import is_number

_MAX_LISTED_LEVELS = 3

Region = Mapping[str, Sequence[Any]]  # the allowed levels, by column


def _factorise_rows(frames: Sequence[pd.DataFrame], columns: Iterable[str]) -> np.ndarray:
    """Number the combinations of `columns` in the concatenated `frames`, by first appearance.

    A column that a frame lacks counts as missing. `groupby` is ten times slower on few rows.
    """
    group_ids = np.zeros(sum(map(len, frames)), np.int64)
    for name in columns:
        arrays = [f[name].to_numpy(object) if name in f else np.full(len(f), None) for f in frames]
        codes, levels = pd.factorize(np.concatenate(arrays))
        group_ids = pd.factorize(group_ids * (len(levels) + 1) + codes)[0]
    return group_ids


def compute_group_ids(rows: pd.DataFrame, columns: Iterable[str]) -> pd.Series:
    """Number the combinations of `columns` in order of appearance; return one id per row."""
    return pd.Series(_factorise_rows([rows], columns), rows.index)


def split_groups(rows: pd.DataFrame, columns: Iterable[str]) -> list[pd.DataFrame]:
    """Split `rows` by the combinations of `columns`. No columns give a single group."""
    return [group for _, group in rows.groupby(_factorise_rows([rows], columns))]


def drop_duplicate_rows(rows: pd.DataFrame, columns: Iterable[str]) -> pd.DataFrame:
    """Return the first row of each combination of `columns`."""
    return rows.iloc[np.unique(_factorise_rows([rows], columns), return_index=True)[1]]


def find_match_indices(
    rows: pd.DataFrame, others: pd.DataFrame, columns: Iterable[str]
) -> np.ndarray:
    """Return each row's first position in `others` with equal `columns`, or else −1."""
    group_ids = _factorise_rows([others, rows], columns)
    index_by_group = np.full(len(group_ids), -1)
    other_ids, first_indices = np.unique(group_ids[: len(others)], return_index=True)
    index_by_group[other_ids] = first_indices
    return index_by_group[group_ids[len(others) :]]


def has_match(rows: pd.DataFrame, others: pd.DataFrame, columns: Iterable[str]) -> np.ndarray:
    """Return a mask of the `rows` that equal some row of `others` in `columns`."""
    return find_match_indices(rows, others, columns) >= 0


def align_rows(
    rows: pd.DataFrame, others: pd.DataFrame, columns: Iterable[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the `rows` that have a match in `others`, and their matches in that order."""
    indices = find_match_indices(rows, others, columns)
    return rows[indices >= 0], others.iloc[indices[indices >= 0]]


def find_region(
    subset: pd.DataFrame, rows: pd.DataFrame, columns: Sequence[str], max_columns: int = 2
) -> Region | None:
    """Find levels of up to `max_columns` columns that select exactly `subset` in `rows`.

    Return None if no short description exists.
    """
    expected_mask = has_match(rows, subset, columns)
    masks = {name: rows[name].isin(subset[name]).to_numpy() for name in columns}
    needed_columns = [name for name in columns if not masks[name].all()]

    def is_exact(names: Sequence[str]) -> bool:
        return bool((np.all([masks[name] for name in names], axis=0) == expected_mask).all())

    if not is_exact(needed_columns):
        return None
    # A parameter that only one distribution has can replace the distribution's column, so try to
    # drop columns with missing values first, and then later columns.
    for name in sorted(
        needed_columns, key=lambda name: (not rows[name].hasnans, -columns.index(name))
    ):
        if is_exact(reduced_columns := [other for other in needed_columns if other != name]):
            needed_columns = reduced_columns
    region = {name: list(subset[name].unique()) for name in needed_columns}
    is_concise = all(
        not subset[name].hasnans and _is_concise(region[name], rows[name])
        for name in needed_columns
    )
    return region if is_concise and len(region) <= max_columns else None


def is_contiguous(levels: Sequence[Any], column: pd.Series) -> bool:
    """Return whether `levels` are numeric, with no other level of `column` between them."""
    all_levels = column.dropna().unique()
    if not all(map(is_number, all_levels)):
        return False
    return sum(min(levels) <= level <= max(levels) for level in all_levels) == len(levels)


def _is_concise(levels: Sequence[Any], column: pd.Series) -> bool:
    return len(levels) <= _MAX_LISTED_LEVELS or is_contiguous(levels, column)
