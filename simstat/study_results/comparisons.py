"""Differences between any two result rows, paired where they share their replications."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
import scipy  # which loads scipy.special only when it is used

from simstat.core.cell import Array
from simstat.inference.batches import BATCH_COUNT
from simstat.inference.intervals import compute_hall_limits
from simstat.inference.verdicts import classify_differences
from simstat.study_results.model import StudyResults
from simstat.study_results.row_groups import compute_group_ids

# The probability that any pair of equally good methods is separated, for one measure of a study.
RANKING_ERROR_RATE = 0.01
MAX_FULLY_LISTED_ROWS = 8  # a row group of this size has all its pairs in the table of rankings
_IDENTITY_COLUMNS = ["cell", "estimate", "mcse"]
_ROUNDING_TOLERANCE = 1e-9  # relative to the estimates
_MCSE_RESOLUTION = 1e-6  # relative to the MCSEs; batch errors have single precision


def build_batch_error_table(
    table: pd.DataFrame, cell_indices: Sequence[int] | Array, encoded_errors: Collection[bytes]
) -> pd.DataFrame:
    """Return `StudyResults.batch_errors`, from the cell and the errors of each row of `table`."""
    has_errors = np.array([bool(errors) for errors in encoded_errors], dtype=bool)
    errors = np.frombuffer(b"".join(encoded_errors), np.float32).reshape(-1, BATCH_COUNT)
    rows = table.assign(cell=cell_indices).loc[has_errors, _IDENTITY_COLUMNS]
    return rows.join(pd.DataFrame(errors, rows.index))


@np.errstate(all="ignore")
def compare_rows(
    results: StudyResults, rows: pd.DataFrame, baseline_rows: pd.DataFrame
) -> pd.DataFrame:
    """Return each of `rows` minus the row of `baseline_rows` at the same position.

    The result has the index of `rows`, and the columns `estimate`, `mcse`, `low`, `high`,
    `comparison` and `paired`. The intervals hold simultaneously for all pairs of the measure
    in the study, so a decision does not depend on which rows were selected.

    Rows are paired if they belong to one cell and keep their index and MCSE from
    `results.table`; an estimate may be negated. Others are treated as independent.
    """
    first, second = _Operands(results, rows), _Operands(results, baseline_rows)
    estimate, is_paired = first.estimate - second.estimate, first.cell == second.cell
    errors = first.errors - second.errors
    unpaired_mcse = np.hypot(first.mcse, second.mcse)
    mcse = np.where(is_paired, np.linalg.norm(errors, axis=1), unpaired_mcse)
    skew = np.sqrt(BATCH_COUNT) * ((errors / mcse[:, None]) ** 3).sum(axis=1)
    tolerance = _ROUNDING_TOLERANCE * np.maximum(abs(first.estimate), abs(second.estimate))
    is_identical = np.maximum(abs(estimate), mcse) <= tolerance + _MCSE_RESOLUTION * unpaired_mcse
    mcse = np.hypot(mcse, np.hypot(first.resolution, second.resolution))
    estimate, mcse = np.where(is_identical, 0.0, [estimate, mcse])

    count = np.minimum(first.count, second.count)
    df = np.where(is_paired, np.minimum(count, BATCH_COUNT), count) - 1
    pair_counts = rows["measure"].map(results.pair_counts).fillna(len(rows)).to_numpy(float)
    tail_probability = RANKING_ERROR_RATE / (2 * np.maximum(pair_counts, 1))
    t = -scipy.special.stdtrit(np.maximum(df, 1), tail_probability)
    # The skewness of so few batches is imprecise, so it may only widen the interval.
    low, high = compute_hall_limits(estimate, mcse, np.nan_to_num(skew), BATCH_COUNT, t)
    limits = np.minimum(low, estimate - t * mcse), np.maximum(high, estimate + t * mcse)
    low, high = np.where(first.is_unstable | second.is_unstable, np.nan, limits)
    columns = {"estimate": estimate, "mcse": mcse, "low": low, "high": high}
    return pd.DataFrame(
        {**columns, "comparison": classify_differences(low, high), "paired": is_paired}, rows.index
    )


class _Operands:
    """One side of some differences, as arrays. `cell` is NaN for a row that cannot be paired."""

    def __init__(self, results: StudyResults, rows: pd.DataFrame) -> None:
        self.estimate = rows["estimate"].to_numpy(float)
        self.count = rows["replications"].to_numpy(float)
        self.is_unstable = (rows["verdict"] == "unstable").to_numpy()
        self.mcse = rows["mcse"].mask(self.count == 1, 0.0).to_numpy(float)
        stored = results.batch_errors.reindex(rows.index, columns=_IDENTITY_COLUMNS)
        cell, stored_estimate, stored_mcse = stored.to_numpy(float).T
        is_unchanged = (abs(stored_estimate) == abs(self.estimate)) & (stored_mcse == self.mcse)
        self.cell = np.where(is_unchanged, cell, np.nan)
        scale = np.where(stored_estimate == self.estimate, self.mcse, -self.mcse)
        errors = results.batch_errors.reindex(rows.index, columns=range(BATCH_COUNT))
        self.errors = errors.to_numpy(float) * scale[:, None]
        # The influence values of a rate or a median are discrete, and two similar methods may
        # differ in none of them. One more such replication gives about the exact sign test.
        statistic_types = rows["measure"].map(
            {m: results.get_measure(m).statistic.statistic_type for m in rows["measure"].unique()}
        )
        self.resolution = np.select(
            [self.count == 1, statistic_types == "rate", statistic_types == "median"],
            [0.0, 1 / self.count, 2 * self.mcse / np.sqrt(self.count)],
        )


def list_ranking_pairs(results: StudyResults) -> pd.DataFrame:
    """Return the pairs that decide rankings, as the indices `row` and `baseline` in `table`.

    The baseline is the better of the two. A small row group has all its pairs. A large one has
    all pairs of the methods' best levels, and each other level with its method's best level.
    """
    table = results.table
    measures = [results.get_measure(name) for name in table["measure"].unique()]
    signs = {m.name: 1 if m.better == "lower" else -1 for m in measures if m.is_ranked}
    loss = table["estimate"] * table["measure"].map(signs).astype(float)
    rows = table.loc[loss[np.isfinite(loss) & (table["replications"] > 1)].index]
    rows = rows.loc[loss[rows.index].sort_values(kind="stable").index]
    group_ids = compute_group_ids(rows, [*results.group_columns, "measure"])
    ranked = pd.DataFrame({"row": rows.index, "group": group_ids, "rank": np.arange(len(rows))})
    best_level = ranked["row"].groupby([group_ids, rows["method"]]).transform("first")
    is_small_group = group_ids.groupby(group_ids).transform("size") <= MAX_FULLY_LISTED_ROWS
    is_listed = is_small_group | (ranked["row"] == best_level)
    pairs = ranked[is_listed].merge(ranked[is_listed], on="group", suffixes=("", "_baseline"))
    pairs = pairs[pairs["rank"] > pairs["rank_baseline"]]
    parts = [
        pd.DataFrame({"row": pairs["row"], "baseline": pairs["row_baseline"]}),
        pd.DataFrame({"row": ranked["row"], "baseline": best_level})[~is_listed],
    ]
    return pd.concat(parts).sort_values(["row", "baseline"], ignore_index=True)


def find_ranking_rows(
    results: StudyResults, rows: pd.DataFrame, baseline_rows: pd.DataFrame
) -> Array:
    """Return each pair's position in the table `rankings`, in either order, or else −1."""
    if (pairs := results.details.get("ranking_pairs")) is None:
        return np.full(len(rows), -1)
    listed_pairs = pd.MultiIndex.from_frame(pairs)
    orders = ([rows.index, baseline_rows.index], [baseline_rows.index, rows.index])
    return np.max([listed_pairs.get_indexer(pd.MultiIndex.from_arrays(o)) for o in orders], axis=0)
