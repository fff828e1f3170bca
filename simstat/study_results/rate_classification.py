"""Classification of rejection rates by a null hypothesis that is declared or borne out."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import scipy  # which loads scipy.special only when it is used

from simstat.charts.facets import group_indices
from simstat.inference.null_region import NullRegion, is_null_declared, mask_null_estimands
from simstat.inference.performance import REJECTION_RATE
from simstat.study_results.hypothesis import (
    HAS_WRONG_SIZE,
    POWER,
    RATE_TYPE,
    SIZE,
    TYPE_I_ERROR,
    UNKNOWN,
    Basis,
    Hypothesis,
)
from simstat.study_results.model import StudyResults
from simstat.study_results.row_groups import compute_group_ids, find_match_indices, has_match
from simstat.study_results.row_selection import find_cell_indices

FALSE_FLAG_RATE = 0.001  # for each test below, over all rows of a study
_NO_EFFECT_LEVELS = ("0", "0.0", "false", "null", "none", "no", "h0")
_MAX_PLAUSIBLE_SIZE = 0.5


def classify_rejection_rates(results: StudyResults) -> Hypothesis | None:
    """Return the null hypothesis of `results`, or None if it describes no tests.

    The detail table `tests` gives each rate's true value, whether it counts the method's own
    p-values, and the null that a one-sided interval implies.
    """
    rates = results.select_rows(REJECTION_RATE.name)
    if rates.empty or "tests" not in results.details:
        return None
    return _RateClassifier(results, rates).build_hypothesis()


class _RateClassifier:
    def __init__(self, results: StudyResults, rates: pd.DataFrame) -> None:
        self.results, self.rates, self.settings = results, rates, results.cells[0].settings
        tests = results.details["tests"]
        self.tests = tests.iloc[find_match_indices(rates, tests, results.key_columns)]
        self.tests = self.tests.set_axis(rates.index)
        self.null = NullRegion.from_settings(self.settings)
        self.nominal_size = float(REJECTION_RATE.resolve_target(self.settings) or 0)
        self.solved_setting = results.goal.setting if results.goal else None
        self.method_ids = compute_group_ids(rates, results.method_columns)
        self.counts = rates["replications"]
        self.rejections = (rates["estimate"] * self.counts).round().astype(int)

    def build_hypothesis(self) -> Hypothesis:
        is_declared = is_null_declared(self.settings)
        basis, rate_types, inferred_level = self._classify(is_declared)
        columns = {RATE_TYPE: rate_types, HAS_WRONG_SIZE: self._mask_wrong_size(rate_types)}
        key_columns = self.results.key_columns
        return Hypothesis(
            basis, is_declared, self.null, self.nominal_size, inferred_level,
            self.rates[key_columns].assign(**columns), key_columns, self.solved_setting,
        )  # fmt: skip

    def _classify(self, is_declared: bool) -> tuple[Basis, pd.Series, Mapping[str, Any]]:
        """Return the basis, each rate's type, and any factor level that was inferred."""
        unknown = pd.Series(UNKNOWN, self.rates.index)
        if scenarios := self.settings.get("null_scenarios"):
            return "declared", self._classify_by_scenario(scenarios), {}
        if self.tests["(truth)"].isna().all():
            if self.results.facts["truth_varies"] or not (level := self._infer_null_level()):
                return "no truth", unknown, {}
            rate_types = self._classify_by_scenario([level])
            if not self._is_borne_out(rate_types):
                return "no truth", unknown, {}
            return "inferred", rate_types, level
        rate_types = self._classify_by_truth()
        if "null_region" in self.settings:
            return "declared", rate_types, {}
        if is_declared:
            # A one-sided p-value makes the other side of `null_value` part of the null.
            is_suppressed = self._mask_suppressed_rates(self._compute_rise(rate_types))
            return "declared", rate_types.mask(is_suppressed, UNKNOWN), {}
        if not (rate_types == SIZE).any():
            return "never true", unknown, {}
        if not self._is_borne_out(rate_types):
            return "contradicted", unknown, {}
        return "default", rate_types, {}

    def _classify_by_truth(self) -> pd.Series:
        def classify_truth(truth: float, implied_shape: Any) -> str:
            null = self.null
            if null.shape == "equal" and implied_shape:
                null = NullRegion(implied_shape, null.bounds)
            if np.isnan(truth):
                return UNKNOWN
            if null.is_boundary(truth):
                return SIZE
            return TYPE_I_ERROR if null.contains(truth) else POWER

        rate_types = map(
            cache(classify_truth), self.tests["(truth)"], self.tests["(implied null)"], strict=True
        )
        return pd.Series(list(rate_types), self.rates.index)

    def _classify_by_scenario(self, scenarios: list[Mapping[str, Any]]) -> pd.Series:
        estimands = self.rates.reindex(columns=["estimand"])["estimand"].to_numpy()
        is_null = np.zeros(len(estimands), dtype=bool)
        for index, rows in group_indices(find_cell_indices(self.results, self.rates)).items():
            is_null[rows] = mask_null_estimands(
                self.results.cells[index], estimands[rows].tolist(), scenarios
            )
        return pd.Series(np.where(is_null, SIZE, POWER), self.rates.index)

    def _infer_null_level(self) -> dict[str, Any]:
        """Return the unique factor level that denotes no effect, or an empty dict.

        The median rejection rate must be below twice the nominal size at that level, and
        above it at the others.
        """
        rates, candidates = self.rates, []
        for name in self.results.swept_factors:
            for level in rates[name].dropna().unique().tolist():
                if level == self.settings["null_value"] or str(level).lower() in _NO_EFFECT_LEVELS:
                    medians = rates["estimate"].groupby(rates[name] == level).median()
                    if medians.get(True, 1) < 2 * self.nominal_size < medians.get(False, 0):
                        candidates.append({name: level})
        return candidates[0] if len(candidates) == 1 else {}

    def _list_matching_columns(self, rate_types: pd.Series) -> list[str]:
        """Return the columns that match a power to its null scenario.

        These are all but the columns whose level alone can change a rate's type.
        """
        columns = self.results.key_columns

        def changes_rate_type(name: str) -> bool:
            group_ids = compute_group_ids(self.rates, [c for c in columns if c != name])
            return bool(rate_types.groupby(group_ids).nunique().max() > 1)

        effect_columns = {*filter(changes_rate_type, self.results.group_columns)}
        return [name for name in columns if name not in effect_columns]

    def _compute_rise(self, rate_types: pd.Series) -> pd.Series:
        """Return the z-score of each power minus the matching size, or else NaN."""
        sizes = self.rates[rate_types == SIZE]
        indices = find_match_indices(self.rates, sizes, self._list_matching_columns(rate_types))
        matched = sizes.reset_index(drop=True).reindex(indices).set_axis(self.rates.index)
        size, count = matched["estimate"], matched["replications"]
        pooled_rate = (self.rejections + size * count) / (self.counts + count)
        variance = pooled_rate * (1 - pooled_rate) * (1 / self.counts + 1 / count)
        return ((self.rates["estimate"] - size) / variance**0.5).where(rate_types == POWER)

    def _mask_suppressed_rates(self, rise: pd.Series) -> pd.Series:
        """Return the mask of p-value rates that are below both their size and the nominal one."""
        p_values = scipy.special.bdtr(self.rejections, self.counts, self.nominal_size)
        is_below_nominal = p_values * rise.count() < FALSE_FLAG_RATE
        return self.tests["(has p)"] & is_below_nominal & (rise < -2)

    def _is_borne_out(self, rate_types: pd.Series) -> bool:
        """Return whether the methods' own p-values behave as tests of the null would.

        No rate may fall away from the null. For some method the rate must rise away from the
        null, or resemble a size under it. A test derived from an interval needs no check.
        """
        if not (has_p_values := self.tests["(has p)"]).any():
            return True
        rise = self._compute_rise(rate_types).where(has_p_values)
        threshold = -scipy.special.ndtri(FALSE_FLAG_RATE / max(rise.count(), 1))
        if (rise < -threshold).any() or self._mask_suppressed_rates(rise).any():
            return False
        sizes = self.rates[has_p_values & (rate_types == SIZE)].groupby(self.method_ids)
        resembles_size = (sizes["low"].min() <= 2 * self.nominal_size) & (
            sizes["estimate"].max() < _MAX_PLAUSIBLE_SIZE
        )
        return bool((rise > threshold).any() or resembles_size.any())

    def _mask_wrong_size(self, rate_types: pd.Series) -> pd.Series:
        """Return the mask of excessive null rates, and of the powers that match them.

        A power without a matching null scenario is flagged if any null rate of its method is.
        """
        rates, is_null = self.rates, rate_types.isin([SIZE, TYPE_I_ERROR])
        p_values = scipy.special.bdtrc(self.rejections - 1, self.counts, self.nominal_size)
        is_excessive = is_null & (p_values * is_null.sum() < FALSE_FLAG_RATE)
        is_excessive |= self._mask_pooled_excess((rate_types == SIZE) & ~is_excessive)
        columns = [c for c in self._list_matching_columns(rate_types) if c != self.solved_setting]
        has_excessive_match = np.where(
            has_match(rates, rates[is_null], columns),
            has_match(rates, rates[is_excessive], columns),
            self.method_ids.isin(self.method_ids[is_excessive]),
        )
        return is_excessive | ((rate_types == POWER) & has_excessive_match)

    def _mask_pooled_excess(self, is_pooled: pd.Series) -> pd.Series:
        """Return the mask of rates above nominal, of methods whose pooled size is too large."""
        size, cells = self.nominal_size, self.results.cells
        stream_ids = [cells[i].stream_id for i in find_cell_indices(self.results, self.rates)]
        excess = (self.rejections - size * self.counts).where(is_pooled, 0.0)
        sd = np.sqrt(size * (1 - size) * self.counts).where(is_pooled, 0.0)
        # Rates from the same data sets may be perfectly correlated, so their SDs add.
        stream_sd = sd.groupby([self.method_ids, np.array(stream_ids)]).sum()
        pooled_sd = (stream_sd**2).groupby(level=0).sum() ** 0.5
        # Subtracting 1 allows for the discreteness and skewness of a count.
        z = (excess.groupby(self.method_ids).sum() - 1) / pooled_sd
        is_significant = scipy.special.ndtr(-z) * len(z) < FALSE_FLAG_RATE
        return (excess > 0) & self.method_ids.map(is_significant)
