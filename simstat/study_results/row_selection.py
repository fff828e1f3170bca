"""Selection of result rows, their replication counts, and their distance from target."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from simstat.charts.specs import BOUNDS, TARGET
from simstat.core.cell import Array
from simstat.inference.performance import REJECTION_RATE
from simstat.schema.presentation import matches_any_level
from simstat.study_results.hypothesis import POWER, SIZE, TYPE_I_ERROR, UNKNOWN
from simstat.study_results.model import StudyResults
from simstat.study_results.row_groups import find_match_indices

# The distance from the target, in MCSEs, beyond which an estimate is marked. A table has many
# estimates, so 2 would give false positives.
DEPARTURE_THRESHOLD = 3
_ROUNDING_TOLERANCE = 1e-12


def filter_rows(
    results: StudyResults, frame: pd.DataFrame, where: Mapping[str, Any]
) -> pd.DataFrame:
    """Return the rows of `frame` that match a config's `where`, ignoring absent columns.

    A setting that is not swept has no column. A method without swept settings passes a filter
    such as `lambda: 0.1`, and a row without an estimand passes a filter on `estimand`.
    """
    setting_columns = [column for column in results.method_settings if column in frame]
    for column, requested in where.items():
        if column not in frame:
            continue
        mask = frame[column].isin(
            [v for v in frame[column].unique() if matches_any_level(requested, v)]
        )
        if column in setting_columns:
            mask |= frame[setting_columns].isna().all(axis=1)
        elif column == "estimand":
            mask |= frame[column].isna()
        frame = frame[mask]
    return frame


def find_cell_indices(results: StudyResults, rows: pd.DataFrame) -> Array:
    """Return each row's index in `results.cells`, or 0 if it belongs to no single cell."""
    factors = [column for column in results.factors if column in rows]
    return np.maximum(find_match_indices(rows, results.cell_labels, factors), 0)


def compute_group_mcse(
    results: StudyResults, rows: pd.DataFrame, group_ids: pd.Series
) -> pd.Series:
    """Return the MCSE of the mean of each group of `rows`.

    Variances add across independent cells. Cells that share data sets may be correlated, so
    their MCSEs add, which is an upper bound.
    """
    stream_ids = np.array([cell.stream_id for cell in results.cells])[
        find_cell_indices(results, rows)
    ]
    stream_mcse, grouped = (
        rows["mcse"].groupby([group_ids, stream_ids]).sum(),
        rows["mcse"].groupby(group_ids),
    )
    return ((stream_mcse**2).groupby(level=0).sum() ** 0.5 / grouped.size()).where(
        grouped.count() == grouped.size()
    )


def compute_reduced_counts(results: StudyResults, rows: pd.DataFrame) -> pd.Series:
    """Return each row's replication count if it is below its cell's, and otherwise NaN."""
    counts = rows.reindex(columns=["replications", "failures"])
    cell_counts = np.asarray(results.replications)[find_cell_indices(results, rows)]
    if results.goal:  # the levels of a search have different replication counts
        cell_counts = np.full(len(rows), max(results.replications))
    is_deterministic = (
        (counts["replications"] == 1) & ~(counts["failures"] > 0) & ~(rows["mcse"] > 0)
    )
    return counts["replications"].where(
        (counts["replications"] < cell_counts) & (cell_counts > 1) & ~is_deterministic
    )


def compute_targets(results: StudyResults, rows: pd.DataFrame) -> pd.Series:
    """Return each row's nominal value, or NaN. A target column in `rows` takes precedence."""
    targets = np.full(len(rows), np.nan)
    cell_indices = find_cell_indices(results, rows)
    for name in rows["measure"].unique():
        if (measure := results.get_measure(name)).better == "target":
            is_measure = (rows["measure"] == name).to_numpy()
            cell_targets = np.array(
                [measure.resolve_target(c.settings) for c in results.cells], float
            )
            targets[is_measure] = cell_targets[cell_indices[is_measure]]
    default_targets = pd.Series(targets, rows.index)
    targets = rows[TARGET].fillna(default_targets) if TARGET in rows else default_targets
    return _get_criterion_values(results, rows, "target").fillna(targets)


def compute_bounds(results: StudyResults, rows: pd.DataFrame) -> dict[str, pd.Series]:
    """Return the columns `BOUNDS` of `rows`, NaN where there is no bound."""
    return {
        column: rows[column] if column in rows else _get_criterion_values(results, rows, field)
        for column, field in zip(BOUNDS, ("at_least", "at_most"), strict=True)
    }


def _get_criterion_values(results: StudyResults, rows: pd.DataFrame, field: str) -> pd.Series:
    values = {name: getattr(criterion, field) for name, criterion in results.criteria.items()}
    return rows["measure"].map(values).astype(float).where(mask_judged_rows(results, rows))


def mask_judged_rows(results: StudyResults, rows: pd.DataFrame) -> Array:
    """Return the mask of `rows` to which their measure's criterion applies.

    For a rejection rate, a lower bound alone applies to the power, an upper bound alone wherever
    the null holds, and two bounds or a target to the size.
    """
    criterion = results.criteria.get(REJECTION_RATE.name)
    if not (criterion and criterion.limits and results.hypothesis):
        return np.ones(len(rows), bool)
    judged_types = {(-1,): [POWER], (1,): [SIZE, TYPE_I_ERROR], (-1, 1): [SIZE]}
    rate_types = results.hypothesis.classify_rates(rows)
    is_judged = rate_types.isin([*judged_types[tuple(criterion.limits)], UNKNOWN])
    return (is_judged | (rows["measure"] != REJECTION_RATE.name)).to_numpy()


def annotate_sizes(results: StudyResults, rows: pd.DataFrame) -> pd.DataFrame:
    """Return `rows` with their bounds, and a target column with the nominal size for each size."""
    rows = rows.assign(**compute_bounds(results, rows))
    if (hypothesis := results.hypothesis) is None:
        return rows.assign(**{TARGET: np.nan})
    is_size = (rows["measure"] == REJECTION_RATE.name) & (hypothesis.classify_rates(rows) == SIZE)
    rows = rows.assign(**{TARGET: np.where(is_size, hypothesis.nominal_size, np.nan)})
    return rows.assign(**{TARGET: compute_targets(results, rows)})


def mask_inflated_rows(results: StudyResults, rows: pd.DataFrame) -> Array:
    """Return the mask of `rows` that a table or figure must flag for their test's wrong size.

    A size is not among them, because it is marked against its target.
    """
    if results.hypothesis is None or {"reference", "term"} & {*rows.columns}:
        return np.zeros(len(rows), bool)
    is_rate = rows["measure"] == REJECTION_RATE.name
    if results.goal is None or results.goal.measure == REJECTION_RATE.name:
        # Power, and the solutions of `solve`, are displayed under names that no result row has.
        is_rate |= ~rows["measure"].isin(results.table["measure"].unique())
    return is_rate.to_numpy() & results.hypothesis.mask_inflated_rates(rows)


def compute_departure_signs(results: StudyResults, rows: pd.DataFrame) -> pd.Series:
    """Return 1 for an estimate significantly above its target, −1 if below, or else 0.

    Bounds take the place of a target.
    """
    low, high = compute_bounds(results, rows).values()
    target = compute_targets(results, rows).where(
        low.isna() & high.isna(), rows["estimate"].clip(low, high)
    )
    mcse = rows["mcse"]
    proportion_measures = [
        m for m in rows["measure"].unique() if results.get_measure(m).unit == "share"
    ]
    # The MCSE of a rate near 0 or 1 is understated, so use at least the MCSE at the target rate.
    counts = rows.reindex(columns=["replications"])["replications"]
    target_mcse = (target * (1 - target) / counts).where(
        rows["measure"].isin(proportion_measures)
    ) ** 0.5
    deviation = rows["estimate"] - target
    is_significant = (
        deviation.abs()
        > DEPARTURE_THRESHOLD * mcse.mask(target_mcse > mcse, target_mcse) + _ROUNDING_TOLERANCE
    )
    verdict, theory = (rows.reindex(columns=[name])[name] for name in ("verdict", "theory"))
    # If theory equals the target and the verdict is not "disagrees", any deviation is Monte Carlo
    # error.
    is_on_target = np.isclose(theory, target, rtol=1e-9, atol=0) & (verdict != "disagrees")
    is_eligible = (verdict != "unstable") & ~is_on_target
    return deviation.where(is_significant & is_eligible, 0.0).map(np.sign).astype(int)
