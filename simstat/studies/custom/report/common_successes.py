"""Method rankings on the common successes, and on each method's own successes."""

from dataclasses import replace

import numpy as np
import pandas as pd

from simstat.studies.custom.report.across_claims import compare_error_rates
from simstat.studies.custom.report.view import ResultsView
from simstat.study_results.comparisons import build_batch_error_table, compare_rows
from simstat.study_results.hypothesis import POWER, SIZE
from simstat.study_results.model import StudyResults
from simstat.study_results.row_groups import align_rows, compute_group_ids, has_match
from simstat.study_results.row_selection import (
    annotate_sizes,
    compute_targets,
    find_cell_indices,
    mask_inflated_rows,
)

COMMON_RANK, PER_METHOD_RANK = "Rank", "Rank on own successes"


def rank_methods(view: ResultsView) -> pd.DataFrame:
    """Return the main measures on the common successes, with both ranks.

    A measure without a preferred direction has no ranks, nor has the power of a test whose
    size or error rate is too large.
    """
    results = view.results
    if "common" not in results.details:
        return pd.DataFrame()
    common = results.details["common"].assign(verdict="")
    keys = [column for column in (*results.display_labels.order, "measure") if column in common]
    rows, per_method_rows = align_rows(
        common[common["measure"].isin(view.main_measures)], results.table, keys
    )
    errors = build_batch_error_table(rows, find_cell_indices(results, rows), rows["batch_errors"])
    ranks = {
        COMMON_RANK: _compute_ranks(replace(results, batch_errors=errors), rows).to_numpy(),
        PER_METHOD_RANK: _compute_ranks(results, per_method_rows).to_numpy(),
    }
    for comparison in compare_error_rates(view)[:1]:
        departing = comparison.select_departing_rows(1)
        is_inflated = has_match(rows, departing, results.method_columns)
        is_inflated &= (rows["measure"] == "average_power").to_numpy()
        ranks = {name: np.where(is_inflated, np.nan, values) for name, values in ranks.items()}
    return rows[[*keys, "estimate", "mcse", "replications"]].reset_index(drop=True).assign(**ranks)


def mask_changed_rankings(view: ResultsView, rows: pd.DataFrame) -> pd.Series:
    """Return the mask of `rows` in a row group and measure whose two rankings differ."""
    is_different = (rows[COMMON_RANK] - rows[PER_METHOD_RANK]).abs() > 0
    return is_different.groupby(_compute_ranking_group_ids(view.results, rows)).transform("any")


def _compute_ranking_group_ids(results: StudyResults, rows: pd.DataFrame) -> pd.Series:
    columns = [column for column in (*results.group_columns, "measure") if column in rows]
    return compute_group_ids(rows, columns)


def _compute_ranks(results: StudyResults, rows: pd.DataFrame) -> pd.Series:
    """Rank the methods within each row group and measure. Ties with the best have rank 1.

    A size ranks by its distance from the nominal size.
    """
    direction = rows["measure"].map(lambda name: results.get_measure(name).better).astype(object)
    if hypothesis := results.hypothesis:
        rate_directions = hypothesis.classify_rates(rows).map({SIZE: "target", POWER: "higher"})
        direction = direction.mask(rows["measure"] == "rejection_rate", rate_directions)
    target = compute_targets(results, annotate_sizes(results, rows))
    deviation = rows["estimate"] - target.where(direction == "target", 0.0)
    loss = deviation.mask(direction == "higher", -deviation)
    loss = loss.mask(direction == "target", deviation.abs())
    loss = loss[direction.notna() & loss.notna() & ~mask_inflated_rows(results, rows)]
    ranked_rows = rows.loc[loss.index].assign(estimate=loss)
    group_ids = _compute_ranking_group_ids(results, ranked_rows)
    best_rows = ranked_rows.loc[loss.groupby(group_ids).transform("idxmin")]
    # A shift leaves an estimate's errors unchanged.
    errors = results.batch_errors.assign(estimate=deviation.reindex(results.batch_errors.index))
    differences = compare_rows(replace(results, batch_errors=errors), ranked_rows, best_rows)
    is_tied = differences["comparison"].isin(["identical", "too close to call"])
    # Methods that differ only by rounding error must tie.
    rounded_loss = loss.map(lambda value: float(f"{value:.10g}")).mask(is_tied, -float("inf"))
    is_best = loss == loss.groupby(group_ids).transform("min")
    ranks = rounded_loss.mask(is_best, -float("inf")).groupby(group_ids).rank(method="min")
    return ranks.reindex(rows.index)
