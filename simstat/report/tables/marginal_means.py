"""Marginal means of results over the levels of settings, with their Monte Carlo errors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from simstat.charts.specs import BOUNDS, TARGET, get_label_columns
from simstat.study_results.hypothesis import HAS_WRONG_SIZE
from simstat.study_results.model import StudyResults
from simstat.study_results.row_groups import compute_group_ids, drop_duplicate_rows
from simstat.study_results.row_selection import compute_group_mcse, find_cell_indices
from simstat.study_results.scenarios import find_redundant_factors, list_confounded_factors

# Columns added to result rows. Their names cannot collide with a setting.
FACTOR, LEVEL = "(factor)", "(level)"  # in tables of marginal means
COUNT = "(count)"  # replication count, if some were excluded; for a mean, the minimum
PARTIAL = "(partial)"  # the cell count of a mean that has fewer cells than comparable means
MINIMUM, MAXIMUM = "(minimum)", "(maximum)"
MAX_MARGIN_LEVELS = 24  # per factor


@dataclass(frozen=True)
class FactorLevel:
    """A level's label, distinct from an equal label of another factor."""

    factor: str
    text: str

    def __str__(self) -> str:
        return self.text


def compute_means(results: StudyResults, rows: pd.DataFrame, over: Sequence[str]) -> pd.DataFrame:
    """Average `rows` over the columns `over`, weighting cells equally.

    Cells without an estimate are excluded, and the `PARTIAL` column reports this.
    """
    key_columns = [column for column in get_label_columns(rows) if column not in over] + ["measure"]
    group_ids, has_estimate = compute_group_ids(rows, key_columns), rows["estimate"].notna()
    groups, estimated_groups = rows.groupby(group_ids), rows[has_estimate].groupby(group_ids)
    cell_ids = pd.Series(find_cell_indices(results, rows), rows.index)
    # A robust measure may be missing from some cells, whereas size and power apply to different
    # cells by design.
    derived_measures = rows["measure"].mask(rows["measure"].isin(results.table["measure"].unique()))
    comparison_ids = compute_group_ids(
        rows.assign(measure=derived_measures),
        [c for c in key_columns if c not in results.method_columns],
    )
    cell_counts = cell_ids.where(has_estimate).groupby(group_ids).nunique()
    total_cell_counts = (
        cell_ids.groupby(comparison_ids).transform("nunique").groupby(group_ids).first()
    )
    is_unstable = (rows["verdict"] == "unstable").groupby(group_ids).any()
    columns = {
        "estimate": groups["estimate"].mean(),
        "mcse": compute_group_mcse(results, rows[has_estimate], group_ids[has_estimate]),
        "theory": _compute_strict_mean(estimated_groups["theory"]),
        "verdict": np.where(is_unstable, "unstable", ""),
        "replications": estimated_groups["replications"].sum(),
        **{name: _compute_strict_mean(groups[name]) for name in (TARGET, *BOUNDS)},
        COUNT: groups[COUNT].min(),
        HAS_WRONG_SIZE: groups[HAS_WRONG_SIZE].any(),
        PARTIAL: (
            cell_counts.astype(str) + " of " + total_cell_counts.astype(str) + " cells"
        ).where(cell_counts < total_cell_counts, ""),
        MINIMUM: groups["estimate"].min(),
        MAXIMUM: groups["estimate"].max(),
    }
    return (
        drop_duplicate_rows(rows, key_columns)[key_columns].reset_index(drop=True).assign(**columns)
    )


def compute_marginal_means(
    results: StudyResults, rows: pd.DataFrame, over: Sequence[str]
) -> pd.DataFrame:
    """Return the means at each level of each factor in `over`, concatenated by factor."""
    labels, frames = results.display_labels, []
    # A factor that is not averaged over counts as requested, since it labels the rows.
    redundant = find_redundant_factors(results, [c for c in results.factors if c not in over])
    redundant += [c for c in list_confounded_factors(results) if c in over]
    for factor in labels.sort_columns(
        c for c in over if c in results.factors and c not in redundant
    ):
        levels = labels.sort_levels(factor, rows[factor].unique())
        indices = (
            np.linspace(0, len(levels) - 1, min(len(levels), MAX_MARGIN_LEVELS)).round().astype(int)
        )
        level_rows = rows[rows[factor].isin([levels[i] for i in indices])]
        frame = labels.sort_rows(
            compute_means(results, level_rows, [c for c in over if c != factor]), [factor]
        )
        factor_levels = [
            FactorLevel(factor, labels.format_level(factor, level)) for level in frame.pop(factor)
        ]
        title = labels.format_setting(factor)
        if len(indices) < len(levels):
            title += f" ({len(indices)} of its {len(levels):,} levels)"
        frame.insert(0, LEVEL, factor_levels)
        frame.insert(0, FACTOR, title)
        frames.append(frame)
    return pd.concat(frames, ignore_index=True) if frames else compute_means(results, rows, over)


def _compute_strict_mean(groups: pd.api.typing.SeriesGroupBy) -> pd.Series:
    """Return group means, NaN if any value is missing."""
    return groups.mean().where(groups.count() == groups.size())
