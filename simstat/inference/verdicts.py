"""Verdicts: whether an estimate agrees with theory, disagrees, or is inconclusive."""

import math
from statistics import NormalDist

import numpy as np

from simstat.core.cell import Array
from simstat.core.rows import Row

FAMILYWISE_ERROR_RATE = 1e-4  # the probability of any `disagrees` in a correct study
ROUNDING_TOLERANCE = 1e-10  # relative; it matters only where the MCSE is 0
MAX_AGREEMENT_DISTANCE = 6.0  # in MCSEs, regardless of the number of checks


def _compute_discrepancy(row: Row) -> float:
    """Return theory minus the estimate, shrunk towards 0 by the rounding tolerance."""
    difference = float(row.theory) - float(row.estimate)
    if not math.isfinite(difference):
        return math.nan
    return math.copysign(
        max(abs(difference) - row.tolerance - ROUNDING_TOLERANCE * abs(row.theory), 0), difference
    )


def compute_p_value(row: Row) -> float:
    """Return the p-value of `row.theory`, or NaN if it cannot be tested."""
    if math.isnan(discrepancy := _compute_discrepancy(row)):
        return math.nan
    if not discrepancy:
        return 1.0
    if row.p_value is None:
        return 0.0 if not row.mcse > 0 and row.replications <= 1 else math.nan
    return row.p_value(row.estimate + discrepancy / row.mcse_understatement)


def compute_theory_distance(row: Row) -> float:
    """Return the distance from the estimate to theory in MCSEs, or 0 for an exact test."""
    if row.test_type == "exact" or not (discrepancy := _compute_discrepancy(row)):
        return 0.0
    if not row.mcse > 0:
        return math.inf
    if row.test_type == "positive" and discrepancy < 0 < row.estimate:
        # Use the log ratio: four large MCSEs can span down to a tenth of a variance.
        ratio = 1 + discrepancy / row.estimate
        discrepancy = row.estimate * math.log(ratio) if ratio > 0 else math.inf
    return abs(discrepancy) / row.mcse


def assign_verdicts(p_values: Array, distances: Array, is_unstable: Array) -> Array:
    """Return the verdicts of all rows of a study, with a Bonferroni correction over them."""
    is_checked = ~np.isnan(p_values) & ~is_unstable
    alpha = FAMILYWISE_ERROR_RATE / max(1, int(is_checked.sum()))
    is_near = distances <= min(-NormalDist().inv_cdf(alpha / 2), MAX_AGREEMENT_DISTANCE)
    conditions = [is_unstable, is_checked & (p_values < alpha), is_checked & is_near, is_checked]
    return np.select(conditions, ["unstable", "disagrees", "agrees", "inconclusive"], "")


def classify_differences(low: Array, high: Array) -> Array:
    """Classify paired differences from the reference by their intervals `low` to `high`."""
    conditions = [low > 0, high < 0, (low == 0) & (high == 0), low <= high]
    return np.select(conditions, ["higher", "lower", "identical", "too close to call"], "")
