"""Tests of a measure against its target.

A series is one method's rows for one estimand. It departs to one side if any of three tests
rejects: its most extreme row (Bonferroni), the mean of its scores (Stouffer), or the product
of its p-values (Fisher). Individual rows are then significant at a false discovery rate of 1%.
"""

from collections.abc import Iterator
from typing import Literal

import numpy as np
import pandas as pd
import scipy  # which loads scipy.special only when it is used

from simstat.findings.scope import Scope
from simstat.findings.z_scores import compute_stream_ids, compute_z_scores, pool_z_scores
from simstat.inference.performance import REJECTION_RATE
from simstat.study_results.model import StudyResults
from simstat.study_results.row_groups import compute_group_ids, has_match
from simstat.study_results.row_selection import find_cell_indices

Side = Literal[-1, 0, 1]  # below the target, on either side of it, or above it

FALSE_CLAIM_RATE = 0.002  # per test and side, divided among a measure's series
_FALSE_DISCOVERY_RATE = 0.005  # to each side
_POOLED_Z_THRESHOLD = 3.0


class TargetComparison:
    """The rows of `scope` that depart from `target`, individually or pooled."""

    def __init__(self, scope: Scope, target: float, is_too_high: pd.Series | None = None):
        """If given, `is_too_high` marks the rows that are known to exceed `target`."""
        has_interval = scope.rows[["mcse", "low", "high"]].notna().all(axis=1)
        self.scope, self.target = scope.exclude_rows(scope.rows[~has_interval], "few"), target
        results, rows = scope.results, self.scope.rows
        series_columns = [*results.method_columns, *results.find_varying_columns(["estimand"])]
        self._series_ids = compute_group_ids(rows, series_columns)
        self._stream_ids = pd.Series(compute_stream_ids(results, rows), rows.index)
        self._z_scores = self.compute_z_scores(rows)
        self._is_departing = {side: self._mask_departing_series(side) for side in (-1, 1)}
        self._is_significant = {side: self._mask_significant_rows(side) for side in (-1, 1)}
        if is_too_high is not None:
            self._is_significant[1] = is_too_high[rows.index]
            self._is_departing[1] |= (
                self._is_significant[1].groupby(self._series_ids).transform("any")
            )

    def compute_z_scores(self, rows: pd.DataFrame) -> pd.Series:
        """Return the scores of `rows`, or 0 where undisputed theory equals the target."""
        if rows.empty:
            return pd.Series(dtype=float)
        is_on_target = np.isclose(rows["theory"], self.target, rtol=1e-9, atol=0)
        z_scores = compute_z_scores(self.scope.results, rows, self.target)
        return z_scores.mask(is_on_target & (rows["verdict"] != "disagrees"), 0.0)

    def _mask_departing_series(self, side: int) -> pd.Series:
        z, series_ids, special = side * self._z_scores, self._series_ids, scipy.special
        bonferroni_p = special.ndtr(-z.groupby(series_ids).max()) * z.groupby(series_ids).size()
        stream_log_p = special.log_ndtr(-z).groupby([series_ids, self._stream_ids]).mean()
        log_p = stream_log_p.groupby(level=0)
        fisher_p = special.chdtrc(2 * log_p.size(), -2 * log_p.sum())
        stouffer_p = special.ndtr(-pool_z_scores(z, series_ids, self._stream_ids))
        p_values = series_ids.map(np.minimum(bonferroni_p, np.minimum(fisher_p, stouffer_p)))
        return p_values * series_ids.nunique() < FALSE_CLAIM_RATE

    def _mask_significant_rows(self, side: int) -> pd.Series:
        rows, p = self.scope.rows, scipy.special.ndtr(-side * self._z_scores)
        grouped = p.groupby(self._series_ids)
        passes = p <= _FALSE_DISCOVERY_RATE * grouped.rank(method="max") / grouped.transform("size")
        cutoff = p.where(passes).groupby(self._series_ids).transform("max")
        excludes_target = rows["low"] > self.target if side > 0 else rows["high"] < self.target
        return self._is_departing[side] & (p <= cutoff) & excludes_target

    def select_departing_rows(self, side: Side) -> pd.DataFrame:
        """Return all rows of the series that depart to `side`."""
        masks = self._is_departing
        return self.scope.rows[masks[side] if side else masks[-1] | masks[1]]

    def select_significant_rows(self, side: Side) -> pd.DataFrame:
        """Return the rows that individually depart to `side`."""
        masks = self._is_significant
        return self.scope.rows[masks[side] if side else masks[-1] | masks[1]]

    def find_pooled_side(self, rows: pd.DataFrame) -> Side:
        """Return the side to which `rows` depart when pooled, or 0 if they do not."""
        z = self._z_scores[rows.index]
        pooled_z = pool_z_scores(z, pd.Series(0, z.index), self._stream_ids[rows.index]).sum()
        return 0 if abs(pooled_z) < _POOLED_Z_THRESHOLD else 1 if pooled_z > 0 else -1


def compare_error_rates(results: StudyResults) -> list[TargetComparison]:
    """Compare `fdr` and `fwer` with their bounds, or else the nominal size. Bounded rates lead."""
    bounds = {name: criterion.limits.get(1) for name, criterion in results.criteria.items()}
    size = float(REJECTION_RATE.resolve_target(results.cells[0].settings) or 0)
    names = [name for name in ("fdr", "fwer") if len(results.select_rows(name))]
    return [
        TargetComparison(Scope.create(results, name), bounds.get(name) or size)
        for name in sorted(names, key=lambda name: bounds.get(name) is None)
    ]


def exclude_inflated_power(power: Scope) -> Scope:
    """Exclude the average power of the methods that exceed the leading error rate."""
    for comparison in compare_error_rates(power.results)[:1]:
        is_invalid = has_match(
            power.rows, comparison.select_departing_rows(1), power.method_columns
        )
        power = power.exclude_rows(power.rows[is_invalid], comparison.scope.measure)
    return power


def iter_coverage_comparisons(
    results: StudyResults, rows: pd.DataFrame
) -> Iterator[TargetComparison]:
    """Yield the comparison of the coverage `rows` with each of their confidence levels."""
    if rows.empty:
        return
    levels = [results.cells[index].settings["level"] for index in find_cell_indices(results, rows)]
    for level, level_rows in rows.groupby(pd.Series(levels, rows.index)):
        yield TargetComparison(Scope.create(results, "coverage", level_rows), level)
