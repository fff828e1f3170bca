"""Derived properties of a study's results, which select its measures, claims and figures."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from simstat.inference.performance import MEASURES, REJECTION_RATE
from simstat.studies.custom.across_estimands import REJECT_KEY
from simstat.study_results.model import StudyResults

_MAX_MEASURES = 6
_TEST_MEASURES = ("fdr", "average_power", "fwer")


@dataclass(frozen=True)
class ResultsView:
    """Cached properties of the results of a `custom` or `estimates` study."""

    results: StudyResults

    @property
    def settings(self) -> Any:
        """The settings of the first cell, for those that all cells share."""
        return self.results.cells[0].settings

    @cached_property
    def samples(self) -> pd.DataFrame:
        """One row per cell and estimand, with its `sample` and `truth` (NaN if unknown)."""
        sample_rows = self.results.details["samples"]
        derived = pd.DataFrame(
            {
                "estimand": [
                    sample.keys[0].get("estimand", np.nan) for sample in sample_rows["sample"]
                ],
                "truth": [
                    sample.centre if sample.has_truth else np.nan
                    for sample in sample_rows["sample"]
                ],
            }
        )
        return sample_rows.assign(
            **{name: derived[name] for name in derived if name not in sample_rows}
        )

    @cached_property
    def measures(self) -> list[str]:
        """The measures in the results, the standard ones first."""
        present = list(self.results.table["measure"].unique())
        return list(dict.fromkeys([*(m for m in MEASURES if m in present), *present]))

    @property
    def extra_measures(self) -> list[str]:
        return [
            name
            for name in self.measures
            if name not in MEASURES and not self.results.get_measure(name).is_across_estimands
        ]

    @property
    def user_measures(self) -> list[str]:
        """The measures declared in the config, as opposed to other result keys."""
        return [name for name in self.extra_measures if name in self.results.measures]

    @cached_property
    def has_primary_tests(self) -> bool:
        """Whether rejection rates are a primary result, and not a by-product of intervals."""
        hypothesis = self.results.hypothesis
        is_declared = bool(hypothesis and hypothesis.is_declared)
        has_p_values = any(sample.has_p_values for sample in self.samples["sample"])
        estimation_measures = {"coverage", "variance"} & {*self.measures}
        return "rejection_rate" in self.measures and (
            is_declared or has_p_values or not estimation_measures
        )

    @property
    def nominal_size(self) -> float:
        return float(REJECTION_RATE.resolve_target(self.settings) or 0)

    @cached_property
    def across_measures(self) -> list[str]:
        """The measures across estimands, without those of tests if the null is in doubt."""
        hypothesis, results = self.results.hypothesis, self.results
        has_null = not (hypothesis and hypothesis.basis in ("contradicted", "never true"))
        tests = _TEST_MEASURES if has_null else ()
        names = [*tests, "integrated_mse", "simultaneous_coverage", "total_mse"]
        return [
            n for n in names if n in self.measures and results.get_measure(n).is_across_estimands
        ]

    @cached_property
    def is_multiple_testing(self) -> bool:
        """Whether the estimands are a family of tests, and not a few coefficients with p-values."""
        if not {"fdr", "fwer"} & {*self.across_measures}:
            return False
        has_many_tests = self.results.has_many_estimands and self.has_primary_tests
        is_requested = bool(self.results.criteria.keys() & _TEST_MEASURES)
        return is_requested or REJECT_KEY in self.measures or has_many_tests

    @cached_property
    def leading_across_measures(self) -> list[str]:
        """The measures across estimands that replace those of each estimand as the main ones."""
        results = self.results
        names = [*results.criteria, *(_TEST_MEASURES if self.is_multiple_testing else ())]
        if self.is_multiple_testing or results.has_many_estimands or results.estimand_axis:
            names += ["integrated_mse", "simultaneous_coverage"]
        return [name for name in dict.fromkeys(names) if name in self.across_measures]

    @property
    def main_measures(self) -> list[str]:
        """The measures to display, in order of priority."""
        return self.leading_across_measures or self.estimand_measures

    @cached_property
    def estimand_measures(self) -> list[str]:
        """The measures to display for each estimand, in order of priority."""
        has_unstable_bias = (self.results.select_rows("bias")["verdict"] == "unstable").any()
        has_failures = (self.results.select_rows("failure_rate")["estimate"] > 0).any()
        rates = ["rejection_rate"] if self.has_primary_tests else []
        order = [
            *self.results.criteria, *rates, "coverage", "bias",
            *(["median_error"] if has_unstable_bias else []), "mean", "empirical_se", "mse",
            "width", "model_se_error", *self.extra_measures,
        ]  # fmt: skip
        selected = [
            m
            for m in dict.fromkeys(order)
            if m in self.measures and not self.results.get_measure(m).is_across_estimands
        ]
        max_count = max(_MAX_MEASURES, len(self.results.criteria) + 1)
        if has_failures or not selected:
            return list(dict.fromkeys([*selected[: max_count - 1], "failure_rate"]))
        return selected[:max_count]
